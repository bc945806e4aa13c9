"""What the torch ops do without a GPU: tracing, and checking their tensors."""

import binding  # noqa: F401
import pytest

torch = pytest.importorskip("torch")
from gputune.ops import fused_moe  # noqa: E402
from gputune.ops.moe import Experts  # noqa: E402
from gputune.ops.moe_packing import pack, packed_sizes  # noqa: E402


def tensor(*sizes, dtype=torch.bfloat16, device="meta"):
    return torch.empty(sizes, dtype=dtype, device=device)


def operands(device="meta"):
    return {
        "x": tensor(5, 64, device=device),
        "expert_ids": tensor(5, 2, dtype=torch.int64, device=device),
        "expert_weights": tensor(5, 2, device=device),
        "gate_up": tensor(4, 32, 64, device=device),
        "down": tensor(4, 64, 16, device=device),
    }


def test_it_traces_as_one_op_for_any_number_of_tokens():
    graphs = []

    def keep(graph, _inputs):
        graphs.append(graph)
        return graph

    compiled = torch.compile(fused_moe, backend=keep, fullgraph=True, dynamic=True)
    for tokens in (5, 77):
        given = operands()
        for name in ("x", "expert_ids", "expert_weights"):
            given[name] = given[name].new_empty(tokens, given[name].shape[1])
        output = compiled(**given)
        assert (output.shape, output.dtype) == ((tokens, 64), torch.bfloat16)
    assert len(graphs) == 1
    assert "gputune.fused_moe" in graphs[0].code


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"x": tensor(5, 32)}, r"x must be \[tokens, hidden\] = \[5, 64\]"),
        ({"x": tensor(5, 64, dtype=torch.float16)}, "one dtype"),
        ({"x": tensor(5, 64, device="cpu")}, "x is on cpu"),
        ({"expert_ids": tensor(5, 2)}, "int32 or int64"),
        ({"expert_weights": tensor(5, 3)}, "expert_weights must be"),
        ({"gate_up": tensor(4, 33, 64)}, "gate_up must be"),
        ({"gate_up": tensor(4, 32, 64, dtype=torch.float32)}, "bfloat16 or float16"),
        ({"down": tensor(4, 16, 64)}, "down must be"),
        ({"down": tensor(4, 16, 64).mT}, "contiguous"),
        (operands("cpu"), "needs CUDA tensors"),
    ],
)
def test_bad_tensors_are_refused(change, cause):
    with pytest.raises(ValueError, match=cause):
        fused_moe(**operands() | change)


def fp8_operands():
    given = operands()
    return given | {
        "gate_up": tensor(4, 64, 64, dtype=torch.float8_e4m3fn),
        "down": tensor(4, 64, 32, dtype=torch.float8_e4m3fn),
        "quant": "fp8_block32",
        "gate_up_scales": tensor(4, 2, 2, dtype=torch.float32),
        "down_scales": tensor(4, 2, 1, dtype=torch.float32),
    }


def test_options_become_axes_and_defaults_stay_out():
    given = fp8_operands()
    sizes = dict(experts=4, topk=2, hidden=64, intermediate=32, dtype="bf16")
    assert fused_moe(**given).shape == (5, 64)
    options = {name: given[name] for name in ("quant", "gate_up_scales", "down_scales")}
    options |= dict(activation="gelu", expert_map=tensor(16, dtype=torch.int32))
    layer = Experts(given["gate_up"], given["down"], 2, **options)
    assert layer.axes == sizes | dict(quant="fp8_block32", activation="gelu", global_experts=16)
    assert Experts(tensor(4, 64, 64), tensor(4, 64, 32), 2).axes == sizes


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"quant": "none"}, "bfloat16 or float16"),
        ({"quant": "int4"}, "quant must be one of"),
        ({"quant": "fp8_block64"}, "multiples of 64"),
        ({"quant": "fp8_channel"}, r"gate_up_scales must be \[4, 64\]"),
        ({"down_scales": None}, "needs down_scales"),
        ({"down_scales": tensor(4, 2, 1)}, "in torch.float32"),
        ({"gate_up_scales": tensor(4, 2, 2, dtype=torch.float32).mT}, "contiguous"),
        ({"input_scale": tensor(1, dtype=torch.float32)}, "no use for input_scale"),
        ({"gate_up_bias": tensor(4, 64)}, "needs down_bias"),
        ({"activation": "relu2"}, "down must be"),
        ({"limit": 0.0}, "limit must be positive"),
        ({"expert_map": tensor(16, dtype=torch.int64)}, "in torch.int32"),
    ],
)
def test_bad_options_are_refused(change, cause):
    with pytest.raises(ValueError, match=cause):
        fused_moe(**fp8_operands() | change)


def packed_operands(quant="int4_group32"):
    sizes = {"gate_up": (256, 64), "down": (64, 128)}
    packed = {
        k: tensor(*packed_sizes(4, *v, quant, True), dtype=torch.uint8) for k, v in sizes.items()
    }
    return packed | {"quant": quant, "zero_points": True}


def test_packed_weights_give_the_axes():
    assert fused_moe(**operands() | packed_operands()).shape == (5, 64)
    layer = Experts(topk=2, dtype=torch.float16, **packed_operands())
    sizes = dict(experts=4, topk=2, hidden=64, intermediate=128, dtype="fp16")
    assert layer.axes == sizes | dict(quant="int4_group32", zero_points=1)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"dtype": None}, "int4 weights need dtype"),
        ({"zero_points": False}, "with the same quant, activation and zero points"),
        ({"activation": "relu2"}, "with the same quant"),
        ({"quant": "int4_group64"}, "with the same quant"),
        ({"quant": "mxfp4"}, "only to int4"),
        ({"down": tensor(4, 64, 64, dtype=torch.uint8)}, "must come from .*pack"),
        ({"down_scales": tensor(4, 64, 4)}, "no use for down_scales"),
    ],
)
def test_weights_that_were_not_packed_alike_are_refused(change, cause):
    with pytest.raises(ValueError, match=cause):
        Experts(**{"topk": 2, "dtype": torch.bfloat16} | packed_operands() | change)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"matrix": "up"}, "matrix must be one of gate_up, down"),
        ({"quant": "fp8_tensor"}, "quant must be one of mxfp4"),
        ({"source": "awq"}, "source must be one of rows, not"),
        ({"codes": tensor(4, 128, 64)}, "codes must be contiguous, in uint8"),
        ({"codes": tensor(4, 128, 48, dtype=torch.uint8)}, "multiples of 64.* 128 x 96"),
        ({"scales": tensor(4, 128, 4, dtype=torch.uint8)}, r"scales must be \[4, 128, 8\]"),
        ({"global_scales": None}, "needs global_scales"),
        ({"quant": "int4_group64", "scales": tensor(4, 128, 2).half()}, "in torch.bfloat16"),
        ({}, "needs CUDA tensors"),
    ],
)
def test_what_cannot_be_packed_is_refused(change, cause):
    given = {
        "matrix": "gate_up",
        "quant": "nvfp4",
        "codes": tensor(4, 128, 64, dtype=torch.uint8),
        "scales": tensor(4, 128, 8, dtype=torch.float8_e4m3fn),
        "global_scales": tensor(4, dtype=torch.float32),
    }
    with pytest.raises(ValueError, match=cause):
        pack(**given | change)
