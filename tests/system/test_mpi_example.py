"""The Open MPI example, with two local ranks."""

import contextlib
import json
import shutil
import signal
from pathlib import Path

import pytest
from harness import BUILD, eventually, process_state

EXAMPLE = BUILD / "examples/mpi_allreduce"
SHAPE = {"values": 20000}

pytestmark = pytest.mark.skipif(
    not (EXAMPLE / "runner").exists() or not shutil.which("mpirun"), reason="no Open MPI"
)


def install(node, rank_signal=None):
    """With a signal, rank 1 raises it at chunk=16384."""
    folder = Path(shutil.copytree(EXAMPLE, node.ops_dir / EXAMPLE.name))
    node.env |= {
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_pml": "ob1",
        "OMPI_MCA_btl": "self,vader",
        "OMPI_MCA_mpi_yield_when_idle": "1",
        "TMPDIR": str(node.folder),
    }
    if rank_signal:
        manifest = json.loads((folder / "op.json").read_text())
        preload = f"LD_PRELOAD={BUILD / 'tests/standin/libstandin_rank.so'}"
        manifest["runner"][1:1] = ["-x", preload, "-x", f"STANDIN_SIGNAL={int(rank_signal)}"]
        manifest["params"] = {
            "chunk": {"values": [4096, 16384, 65536]},
            "in_flight": {"values": [1]},
        }
        (folder / "op.json").write_text(json.dumps(manifest))
    return folder


def states_of_processes_in(folder):
    states = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "cwd").readlink() == folder:
                states.append(process_state(process.name))
    return [state for state in states if state]


def test_the_example_is_tuned(node):
    folder = install(node)
    job = node.start().tune("mpi_allreduce", SHAPE, trials=4)
    assert (job["state"], job["target"], job["results"][0]["failures"]) == (
        "done",
        "2 MPI ranks",
        {},
    )
    assert node.get("mpi_allreduce", **SHAPE)["time_us"] > 0
    eventually(lambda: not states_of_processes_in(folder), "the ranks to end")


def test_a_dying_rank_fails_the_trial_and_not_the_job(node):
    install(node, signal.SIGKILL)
    job = node.start().tune("mpi_allreduce", SHAPE)
    (result,) = job["results"]
    assert (job["state"], result["trials"], result["failures"]) == ("done", 3, {"crash": 1})
    assert result["config"]["chunk"] != 16384


def test_a_stuck_rank_does_not_outlive_a_killed_daemon(node):
    folder = install(node, signal.SIGSTOP)
    node.start().submit("mpi_allreduce", SHAPE)
    eventually(lambda: "T" in states_of_processes_in(folder), "rank 1 to stop")
    node.stop(signal.SIGKILL)
    eventually(lambda: not states_of_processes_in(folder), "the ranks to end")
