"""Applications that hold the GPU get tuned by a real daemon: the mini-server and the torch op."""

import os
import re
import subprocess
import tempfile
import threading
from pathlib import Path

import binding  # noqa: F401
import pytest
from cuda_runner import BUILD, moe_shape
from harness import Daemon

import gputune

torch = pytest.importorskip("torch")
from plans import is_close, random_layer, random_routing, reference  # noqa: E402

from gputune import ops  # noqa: E402

SHAPE = moe_shape(300, 16, 2, 512, 384)
FIGURES = r"prompt [\d.]+ ms \((\w+)\), [\d.]+ ms per token \((\w+)\)\n(.*\n.*\n)"


@pytest.fixture(scope="module")
def daemon():
    with tempfile.TemporaryDirectory(prefix="gt-") as folder:
        daemon = Daemon(Path(folder))
        daemon.env = dict(os.environ)
        # This process is on the GPU too while the mini-server asks.
        daemon.config = {"request_budget": 1, "request_share": "always"}
        daemon.start()
        ops.use(gputune.Client(daemon.socket))
        yield daemon
        daemon.stop()


def run_op(layer, op=ops.fused_moe):
    return op(layer.x, layer.ids, layer.weights, layer.gate_up, layer.down)


@pytest.mark.parametrize("dtype", ["bf16", "fp16"])
def test_the_op_matches_a_plain_layer(daemon, dtype):
    for tokens in (300, 1, 0, 257):
        layer = random_layer(SHAPE | {"tokens": tokens, "dtype": dtype}, skew=1)
        assert is_close(run_op(layer), reference(layer))


def test_the_op_takes_what_a_router_gives_on_any_thread_and_compiled(daemon):
    layer = random_layer(SHAPE | {"tokens": 200})
    layer.weights, layer.ids = torch.randn(200, 16, device="cuda").bfloat16().softmax(1).topk(2)
    layer.x = layer.x.T.contiguous().T
    outputs = []
    thread = threading.Thread(target=lambda: outputs.append(run_op(layer)))
    thread.start()
    thread.join()
    assert is_close(outputs[0], reference(layer))
    compiled = torch.compile(ops.fused_moe, backend="aot_eager", fullgraph=True)
    assert torch.equal(run_op(layer, compiled), outputs[0])


def test_the_op_can_be_captured_on_first_use(daemon):
    layer, graph = random_layer(SHAPE | {"tokens": 100}), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = run_op(layer)
    for skew in (0, 3):
        ids, weights = random_routing(100, 16, 2, skew)
        layer.ids.copy_(ids)
        layer.weights.copy_(weights)
        graph.replay()
        assert is_close(out, reference(layer))


def test_the_op_takes_up_a_winner_from_the_daemons_cubins(daemon):
    layer = random_layer(SHAPE | {"tokens": 40})
    table = ops.fused_moe_table(layer.gate_up, topk=2)
    assert table.lookup(40) is None
    table.tune([48]).wait(120)
    built = set((daemon.state / "cache").iterdir())
    assert is_close(run_op(layer), reference(layer))
    assert set((daemon.state / "cache").iterdir()) == built
    axes = {name: value for name, value in SHAPE.items() if name != "tokens"}
    plan = ops.runtime.tuned_op("fused_moe", "tokens", layer.x.device, **axes).plan(40)
    assert plan.config == " ".join(f"{k}={str(v).lower()}" for k, v in table.lookup(40).items())


def test_a_plan_finds_the_cache_beside_the_socket(daemon, monkeypatch):
    monkeypatch.setenv("GPUTUNE_SOCKET", str(daemon.socket))
    monkeypatch.delenv("GPUTUNE_CACHE_DIR", raising=False)
    before = set((daemon.state / "cache").iterdir())
    shape = SHAPE | {"topk": 7, "kernel": gputune.kernel_hash("fused_moe")}
    ops.runtime.make_plan("fused_moe", shape, None, torch.device("cuda", 0)).close()
    assert set((daemon.state / "cache").iterdir()) > before


def test_the_mini_server_gets_tuned_and_starts_tuned_the_next_time(daemon):
    def start():
        env = os.environ | {"GPUTUNE_SOCKET": str(daemon.socket)}
        command = [BUILD / "bin/gputune-mini-server", "2", "4"]
        return subprocess.check_output(command, env=env, text=True, timeout=300)

    before, after = re.findall(FIGURES, start())
    assert (before[:2], after[:2]) == (("default", "default"), ("tuned", "tuned"))
    jobs = daemon.call("jobs")
    assert re.findall(FIGURES, start()) == [after]
    assert daemon.call("jobs") == jobs
