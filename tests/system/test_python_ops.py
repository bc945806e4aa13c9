"""What the torch ops do without a GPU: tracing, and checking their tensors."""

import binding  # noqa: F401
import pytest

torch = pytest.importorskip("torch")
from gputune.ops import fused_moe  # noqa: E402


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
