"""tunectl doctor finds each fault that we put into a node, and says how to fix it."""

import shutil
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, Gpu, RpcError, eventually
from tunectl_harness import Tunectl

CUDA_RUNNER = BUILD / "bin/gputune-cuda-runner"
needs_toolkit = pytest.mark.skipif(not CUDA_RUNNER.exists(), reason="no CUDA toolkit")


def examine(node, *words, status=0):
    """The checks by name, and the runners' by op."""
    checks = Tunectl(node).json("doctor", *words, status=status)["checks"]
    for check in checks:
        assert check["status"] in ("ok", "skipped") or check["fix"], check
    return {check.get("op", check["check"]): check for check in checks}


def verdict(node, **params):
    (check,) = node.call("doctor", **params)["checks"]
    return check["status"], check["message"]


def ruin(node, library):
    """Puts a broken file of that name first on the daemon's library path."""
    (node.folder / library).write_text("not a library\n" * 100)
    node.env["LD_LIBRARY_PATH"] = f"{node.folder}:{node.env['LD_LIBRARY_PATH']}"


def linked_nvrtc():
    lines = subprocess.check_output(["ldd", CUDA_RUNNER], text=True).splitlines()
    return Path(next(line.split()[2] for line in lines if "libnvrtc" in line))


def test_a_sound_node_passes(node, toy):
    node.start("--gpus", "none")
    checks = examine(node)
    for name in ("daemon", "lookups", "permissions", "toy", "cpu_gemm"):
        assert checks[name]["status"] == "ok"
    assert checks["driver"]["status"] == checks["fused_moe"]["status"] == "skipped"
    assert checks["nvrtc"]["status"] == ("ok" if CUDA_RUNNER.exists() else "warning")
    assert [request["do"] for request in toy.requests()] == ["hello"]
    assert not toy.live_pids()
    assert "cpu_gemm" not in examine(node, "toy")
    assert "did you mean" in Tunectl(node).error("doctor", "toi")


def test_a_missing_driver_and_a_driver_without_gpus_have_different_fixes(node):
    node.set_gpus()
    assert "nvidia-smi" in examine(node.start(), "cpu_gemm", status=1)["driver"]["fix"]
    node.stop()
    ruin(node, "libnvidia-ml.so.1")
    text = " ".join(Tunectl(node.start()).text("doctor", status=1).split())
    assert "failed driver no NVIDIA driver" in text
    assert "Fix: install the NVIDIA driver" in text


@needs_toolkit
@pytest.mark.parametrize(
    ("library", "check", "cause"),
    [
        ("libnvrtc.so", "nvrtc", "libnvrtc.so"),
        ("libnvrtc-builtins.so", "nvrtc", "BUILTIN"),
        ("libcuda.so.1", "cuda", "libcuda.so.1"),
    ],
)
def test_broken_cuda_libraries_are_named(node, library, check, cause):
    for name in {library, *(path.name for path in linked_nvrtc().parent.glob(f"{library}*"))}:
        ruin(node, name)
    node.set_gpus(Gpu("GPU-0"))
    checks = examine(node.start(), "cpu_gemm", status=1)
    assert checks["driver"]["status"] == "ok"
    assert checks[check]["status"] == "failed"
    assert cause in checks[check]["message"]


def test_lost_folders_and_snapshots_are_found(node):
    node.start("--gpus", "none")
    shutil.rmtree(node.state / "cache")
    checks = examine(node, "cpu_gemm", status=1)
    assert checks["permissions"]["status"] == "failed"
    assert str(node.state / "cache") in checks["permissions"]["message"]
    assert checks["lookups"]["status"] == "warning"

    # As in a container that was given the socket without its folder.
    (node.folder / "alone").symlink_to(node.socket)
    checks = examine(node, "cpu_gemm", "--socket", "alone", status=1)
    assert checks["lookups"]["status"] == "failed"


def test_each_runner_is_tried(node, toy):
    node.add_op("absent", runner=["./absent"])
    node.add_op("dies", runner=["sh", "-c", "echo 'No module named torch' >&2; exit 1"])
    node.add_op("nameless", runner=["sh", "-c", "read x; echo '{\"ok\": true}'"])
    node.add_op("broken", shape=7)
    checks = examine(node.start("--gpus", "none"), status=1)
    failed = {name: c["message"] for name, c in checks.items() if c["status"] == "failed"}
    assert set(failed) == {"absent", "dies", "nameless", "manifest"}
    assert "No module named torch" in failed["dies"]
    assert "broken/op.json" in failed["manifest"]


def test_engines_that_are_not_installed_fail_nothing(node):
    node.env["GPUTUNE_VLLM_SOURCE"] = "/nowhere"
    node.set_gpus(Gpu("GPU-0"))
    status, message = verdict(node.start(), op="vllm_moe")
    assert status == "warning" and "GPUTUNE_VLLM_SOURCE" in message
    assert verdict(node, op="mori_combine")[0] == "skipped"


def test_runners_keep_off_gpus_that_are_in_use(node):
    op = node.add_op(device="gpu")
    node.set_gpus(Gpu("GPU-0", pids=(1,)), Gpu("GPU-1"))
    node.start()
    assert verdict(node, op="toy")[0] == "ok"
    node.set_gpus(Gpu("GPU-0", pids=(1,)), Gpu("GPU-1", pids=(1,)))
    assert verdict(node, op="toy") == ("skipped", "no GPU is free")
    assert verdict(node, op="toy", share=True)[0] == "ok"
    node.call("pause")
    assert verdict(node, op="toy", share=True) == ("skipped", "the daemon is paused")
    assert [request["gpus"] for request in op.requests()] == ["GPU-1", "GPU-0"]


def test_runners_that_hang_are_limited_and_end_with_the_daemon(daemon, toy):
    toy.script(hold={"do": "hello"})
    for _ in range(4):
        with daemon.connect() as client:
            client.send("doctor", op="toy")
    eventually(lambda: len(toy.live_pids()) == 4)
    with pytest.raises(RpcError, match="under way"):
        daemon.call("doctor", op="toy")
    daemon.stop()
    eventually(lambda: not toy.live_pids())


def test_without_a_daemon_a_private_one_makes_the_checks(node):
    scratch = node.folder / "tmp"
    scratch.mkdir()
    node.env |= {"TMPDIR": str(scratch), "CUDA_VISIBLE_DEVICES": ""}
    checks = examine(node, status=4)
    assert checks["daemon"]["status"] == "failed"
    assert checks["cpu_gemm"]["status"] == "ok"
    assert not list(scratch.iterdir())
    assert "daemon" not in examine(node, "--local", "state")
