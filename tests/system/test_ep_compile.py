"""The expert-parallel kernels through NVRTC, which needs the toolkit but no GPU."""

import pytest
from cuda_runner import PROGRAM, compile_all, opcodes
from ep_cases import ep_config, ep_shape

pytestmark = pytest.mark.skipif(not PROGRAM.exists(), reason="no CUDA toolkit")

SHAPE = ep_shape(4096, 7168, 256, 8, 8)
LOCAL_STORE_OPCODE = 0x387
PULL, PUSH = ep_config(64, 8, 2, "pull"), ep_config(64, 8, 2, "push")


def compile_one(cache, op, config, arch="sm_90a", **axes):
    return compile_all(cache, arch, [(SHAPE | axes, config)], op)[0]


@pytest.mark.parametrize("arch", ["sm_80", "sm_90a"])
@pytest.mark.parametrize(
    "op, axes, unroll",
    [
        ("ep_dispatch", {}, 8),
        ("ep_dispatch", {"ep_size": 2}, 1),
        ("ep_combine", {}, 2),
        ("ep_combine", {"ep_size": 4}, 4),
        ("ep_combine", {"quant": "fp8"}, 4),
    ],
)
def test_the_longest_pieces_spill_nothing(tmp_path, arch, op, axes, unroll):
    if (arch, axes.get("quant")) == ("sm_80", "fp8"):
        unroll = 2  # the default's; decoding fp8 in software spills at 4
    assert compile_one(tmp_path, op, PUSH | {"unroll": unroll}, arch, **axes) == {"ok": True}
    (cubin,) = tmp_path.iterdir()
    assert LOCAL_STORE_OPCODE not in set(opcodes(cubin))


@pytest.mark.parametrize("op, axes", [("ep_dispatch", {"dtype": "fp4"}), ("ep_combine", {})])
def test_both_topologies_and_all_launch_parameters_share_one_kernel(tmp_path, op, axes):
    assert compile_one(tmp_path, op, PULL)["ok"]
    other = dict(tokens=3, hidden=64, experts=8, topk=1, topology="p2p", **axes)
    assert compile_one(tmp_path, op, ep_config(1, 1, 2, "push", False, True), **other)["ok"]
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize(
    "op, axes, config, cause",
    [
        ("ep_dispatch", {"ep_size": 3}, PULL, "2, 4 or 8"),
        ("ep_dispatch", {"experts": 60}, PULL, "a multiple of ep_size"),
        ("ep_dispatch", {"experts": 8, "topk": 9}, PULL, "at most experts"),
        ("ep_dispatch", {"topk": 33}, PULL, "from 1 to 32"),
        ("ep_dispatch", {"tokens": 262145}, PULL, "from 1 to 262144"),
        ("ep_dispatch", {"hidden": 48, "dtype": "fp4"}, PULL, "a multiple of 32 in fp4"),
        ("ep_dispatch", {"dtype": "fp16"}, PULL, "bf16, fp8_e4m3 or fp4"),
        ("ep_dispatch", {"quant": "fp8"}, PULL, "quant must be none"),
        ("ep_dispatch", {"topology": "ring"}, PULL, "p2p or loopback"),
        ("ep_dispatch", {"ranks": 8}, PULL, "no axis 'ranks'"),
        ("ep_dispatch", {}, PULL | {"warps": 17}, "from 1 to 16"),
        ("ep_dispatch", {}, {}, "blocks is missing"),
        ("ep_combine", {"dtype": "fp4"}, PULL, "dtype must be bf16"),
        ("ep_combine", {"quant": "fp8"}, PULL, "needs transfer=push"),
        ("ep_combine", {}, PULL | {"unroll": 4}, "at most 2"),
        ("ep_combine", {}, ep_config(64, 8, 2), "pull or push"),
    ],
)
def test_what_cannot_run_is_refused_before_compiling(tmp_path, op, axes, config, cause):
    reply = compile_one(tmp_path, op, config, **axes)
    assert reply["why"] == "invalid"
    assert cause in reply["message"]
    assert not list(tmp_path.iterdir())
