"""What the torch ops do without a GPU: tracing, and checking their tensors."""

import binding  # noqa: F401
import pytest

torch = pytest.importorskip("torch")
from gputune.ops import fused_moe  # noqa: E402
from gputune.ops.moe import Experts  # noqa: E402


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
