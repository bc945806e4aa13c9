"""What the torch op for attention does without a GPU: tracing, and checking its tensors."""

import binding  # noqa: F401
import pytest

torch = pytest.importorskip("torch")
from gputune.ops import attention  # noqa: E402


def tensor(*sizes, dtype=torch.bfloat16, device="meta"):
    return torch.empty(sizes, dtype=dtype, device=device)


def operands(seq=5, device="meta"):
    keys = tensor(2, 3, seq + 2, 64, device=device)
    return {"query": tensor(2, 6, seq, 64, device=device), "key": keys, "value": keys.clone()}


def test_it_traces_as_one_op_for_any_length():
    graphs = []

    def keep(graph, _inputs):
        graphs.append(graph)
        return graph

    compiled = torch.compile(attention, backend=keep, fullgraph=True, dynamic=True)
    for seq in (9, 77):
        assert compiled(**operands(seq), causal=True).shape == (2, 6, seq, 64)
    assert len(graphs) == 1
    assert "gputune.attention" in graphs[0].code


def test_the_output_has_the_querys_order_of_heads_and_rows():
    assert attention(**operands()).is_contiguous()
    by_token = tensor(2, 5, 18, 64)[:, :, :6].transpose(1, 2)
    assert attention(**operands() | {"query": by_token}).transpose(1, 2).is_contiguous()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"query": tensor(6, 5, 64)}, r"query must be \[batch, heads, rows, head_dim\]"),
        ({"query": tensor(2, 6, 5, 64, dtype=torch.float32)}, "bfloat16 or float16"),
        ({"query": tensor(2, 6, 5, 64, dtype=torch.float16)}, "one dtype"),
        ({"query": tensor(2, 6, 5, 96)}, "64 or 128, not 96"),
        ({"query": tensor(2, 4, 5, 64)}, "3 heads must divide query's 4"),
        ({"key": tensor(1, 3, 7, 64)}, r"key must be .* = \[2, 3, 7, 64\]"),
        ({"value": tensor(2, 3, 8, 64)}, "value must be"),
        ({"value": tensor(2, 3, 7, 64, device="cpu")}, "value is on cpu"),
        ({"scale": 0.0}, "scale must be"),
        ({"scale": float("nan")}, "scale must be"),
        (operands(device="cpu"), "needs CUDA tensors"),
    ],
)
def test_bad_arguments_are_refused(change, cause):
    with pytest.raises(ValueError, match=cause):
        attention(**operands() | change)
