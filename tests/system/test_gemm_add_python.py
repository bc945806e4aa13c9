"""What the torch op for gemm_add does without a GPU: tracing, and checking its tensors."""

import binding  # noqa: F401
import pytest

torch = pytest.importorskip("torch")
from gputune.ops import gemm_add  # noqa: E402


def tensor(*sizes, dtype=torch.bfloat16, device="meta"):
    return torch.empty(sizes, dtype=dtype, device=device)


def operands(m=5, factors=torch.bfloat16, sums=torch.float32, device="meta"):
    return {
        "a": tensor(2, m, 32, dtype=factors, device=device),
        "b": tensor(2, 12, 32, dtype=factors, device=device),
        "c": tensor(2, m, 12, dtype=sums, device=device),
    }


def test_it_traces_as_one_op_for_any_m():
    graphs = []

    def keep(graph, _inputs):
        graphs.append(graph)
        return graph

    compiled = torch.compile(gemm_add, backend=keep, fullgraph=True, dynamic=True)
    for m in (9, 77):
        assert compiled(**operands(m)).shape == (2, m, 12)
    assert len(graphs) == 1
    assert "gputune.gemm_add" in graphs[0].code


def test_int8_gives_int32_and_the_batch_is_optional():
    d = gemm_add(*(matrices[0] for matrices in operands(5, torch.int8, torch.int32).values()))
    assert (d.shape, d.dtype) == ((5, 12), torch.int32)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"b": tensor(32)}, r"b must be \[n, k\] or \[batch, n, k\]"),
        (operands(factors=torch.float32), "bfloat16, float16 or int8"),
        ({"a": tensor(5, 32)}, r"a must be \[batch, m, k\]"),
        ({"a": tensor(2, 5, 16)}, r"a must be .* = \[2, 5, 32\]"),
        ({"c": tensor(2, 6, 12, dtype=torch.float32)}, r"c must be .* = \[2, 5, 12\]"),
        ({"a": tensor(2, 5, 32, dtype=torch.float16)}, "one dtype"),
        (operands(factors=torch.int8), "c must be torch.int32"),
        ({"b": tensor(2, 32, 12).mT}, "b must be contiguous"),
        ({"a": tensor(2, 5, 32, device="cpu")}, "a is on cpu"),
        (operands(device="cpu"), "needs CUDA tensors"),
    ],
)
def test_bad_arguments_are_refused(change, cause):
    with pytest.raises(ValueError, match=cause):
        gemm_add(**operands() | change)
