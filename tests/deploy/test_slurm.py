"""array-job.sh on a real one-node Slurm, which has its own config, network and munge key."""

import json
import random
import shutil

import pytest
from harness import ROOT, StandinOp, eventually
from sandbox import PYTHON, needs_root

pytestmark = needs_root
SWEEP = ("cpu_gemm", "m=1,4,16,32,48", "n=32", "k=32", "--trials", "8")
SLURM_CONF = """
ClusterName=test
SlurmctldHost=node(127.0.0.2)
SlurmUser=root
AuthInfo=socket=/run/munge/socket
StateSaveLocation=/run/slurm/state
SlurmdSpoolDir=/run/slurm/spool
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
MailProg=/bin/true
MessageTimeout=60
NodeName=node NodeAddr=127.0.0.2 CPUs=16 State=IDLE
PartitionName=all Nodes=node Default=YES
"""


@pytest.fixture
def cluster(box):
    box.add_slurm()
    (box.folder / "slurm.conf").write_text(SLURM_CONF)
    box.env |= {
        "SLURM_CONF": str(box.folder / "slurm.conf"),
        "GPUTUNE_SCRATCH": "/run/scratch",
        "TMPDIR": "/run/scratch",
    }
    box.run("hostname", "node")
    box.run("ip", "link", "set", "lo", "up")
    # Slurm resolves no address on a machine that has only 127.0.0.1.
    box.run("ip", "address", "add", "127.0.0.2/8", "dev", "lo")
    box.run("mkdir", "-p", "/run/munge", "/run/slurm/state", "/run/slurm/spool", "/run/scratch")
    box.run("mungekey", "--create", "--keyfile=/run/munge/key")
    files = [f"--{name}-file=/run/munge/{name}" for name in ("key", "pid", "seed", "log")]
    box.run("munged", "--socket=/run/munge/socket", *files)
    box.start("slurmctld", "-D")
    box.start("slurmd", "-D")
    eventually(lambda: box.attempt("sinfo", "--noheader", "--format=%t").stdout == "idle\n")
    return box


@pytest.fixture
def script(prefix):
    return prefix / "share/gputune/fleet/array-job.sh"


def winners_from(box, state, *paths):
    box.run("tunectl", "--local", state, "import", *paths)
    return json.loads(box.run("tunectl", "--local", state, "--json", "list"))


def output_of(box):
    return "".join(path.read_text() for path in sorted(box.folder.glob("slurm-*.out")))


def sbatch(box, *words, status=0, **variables):
    done = box.attempt("sbatch", "--wait", *words, **variables)
    assert done.returncode == status, done.stderr + output_of(box)


def test_an_array_tunes_each_shape_once_and_its_files_merge_in_any_order(cluster, script):
    sbatch(cluster, "--array=0-2", script, "pool", *SWEEP)
    winners = winners_from(cluster, "server", "pool")
    assert [winner["shape"]["m"] for winner in winners] == [1, 4, 16, 32, 48]
    assert all(winner["origin"] == "imported" and winner["time_us"] > 0 for winner in winners)
    assert cluster.run("ls", "/run/scratch") == ""

    # Repeating one task gives a second opinion on two shapes.
    sbatch(cluster, "--array=2", script, "pool", *SWEEP, status=2)
    assert "GPUTUNE_SHARDS" in output_of(cluster)
    sbatch(cluster, "--array=2", script, "pool", *SWEEP, GPUTUNE_SHARDS="3")
    merged = winners_from(cluster, "server", "pool")
    renewed = [
        new["shape"]["m"]
        for old, new in zip(winners, merged, strict=True)
        if old["time_us"] != new["time_us"]
    ]
    assert renewed and set(renewed) <= {4, 48}

    files = sorted(cluster.folder.glob("pool/*.json"))
    assert len(files) == 4
    rng = random.Random(1)
    for state in "abc":
        order = rng.sample(files * 2, 8)
        # Half of them come by way of another node.
        winners_from(cluster, f"relay-{state}", *order[:4])
        cluster.run(
            "tunectl", "--local", f"relay-{state}", "export", "--format=gputune", f"via-{state}"
        )
        assert winners_from(cluster, state, *order[4:], f"via-{state}") == merged


def test_a_cancelled_task_saves_the_shapes_that_it_has_finished(cluster, script):
    runner = shutil.copy(ROOT / "tests/system/standin/runner.py", cluster.folder)
    op = StandinOp(cluster.folder / "ops", runner=[str(PYTHON), "-S", runner])
    op.script(hold={"do": "prepare", "shape": {"tokens": 60}})
    sweep = ("toy", "tokens=" + ",".join(map(str, range(1, 61))))
    submit = ("sbatch", "--parsable", "--array=0", script, "pool", *sweep)
    job = cluster.run(*submit, GPUTUNE_OPS="ops").strip()
    eventually(lambda: any(r["shape"]["tokens"] == 60 for r in op.requests("prepare")))
    cluster.run("scancel", job)
    eventually(lambda: cluster.run("squeue", "--noheader") == "")
    assert 0 < len(winners_from(cluster, "server", "pool", "--ops", "ops")) < 60
    assert cluster.run("ls", "/run/scratch") == ""
