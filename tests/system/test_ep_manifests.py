"""What the daemon makes of the expert-parallel manifests, with stand-in GPUs and runners."""

import json

import pytest
from harness import ROOT, Gpu
from tunectl_harness import Tunectl

AXES = ("tokens=64", "hidden=7168", "experts=256", "topk=8")


@pytest.fixture(params=["ep_dispatch", "ep_combine"])
def op(request, node):
    """The op's axes and needs, before a runner that needs no GPU."""
    manifest = json.loads((ROOT / "kernels/ops" / request.param / "op.json").read_text())
    kept = {name: manifest[name] for name in ("device", "gpus", "shape", "memory_bytes")}
    return node.add_op("ep", **kept)


@pytest.fixture
def ctl(node, op):
    node.set_gpus(*(Gpu(f"GPU-{index}") for index in range(4)))
    return Tunectl(node.start())


def test_loopback_takes_one_gpu_and_is_never_served_for_p2p(ctl, op):
    ctl.run("tune", "ep", *AXES, "ep_size=8", "topology=loopback", "--wait")
    assert {entry["gpus"].count("GPU-") for entry in op.requests("measure")} == {1}
    ctl.run("get", "ep", *AXES, "ep_size=8", "topology=loopback")
    ctl.run("get", "ep", *AXES, "ep_size=8", "topology=p2p", status=3)
    ctl.run("get", "ep", *AXES, "ep_size=8", status=3)


def test_p2p_takes_a_gpu_for_each_rank(ctl, op):
    ctl.run("tune", "ep", *AXES, "ep_size=4", "--wait")
    assert {entry["gpus"].count("GPU-") for entry in op.requests("measure")} == {4}
    assert "8 GPUs" in ctl.run("tune", "ep", *AXES, "ep_size=8", status=1).stderr
