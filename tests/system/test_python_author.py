"""Ops written in Python: their checks, on CPU tensors, and compiling ahead without a GPU."""

import os
import sys

import pytest
from cuda_runner import ROOT
from library_harness import run
from user_ops import PythonRunner

torch = pytest.importorskip("torch")

from gputune.author.definition import Definition  # noqa: E402
from gputune.author.problem import Problem  # noqa: E402
from gputune_triton.protocol import Failure  # noqa: E402

TEMPLATE = ROOT / "client/tunectl/templates/triton"


def beyond(tensor, index):
    return tensor.as_strided((1,), (1,), tensor.storage_offset() + index)


def inputs(n, dtype):
    return torch.randn(n, dtype=dtype), torch.zeros(2, dtype=torch.int64), 2


def double_and_count(x, counts, factor, mode):
    out = torch.empty_like(x)
    end = len(x) - (mode == "skip")
    out[:end] = x[:end] * (factor + 0.1 * (mode == "inexact"))
    counts += 1 + (mode == "miscount")
    if mode == "overrun":
        beyond(out, len(x)).copy_(beyond(x, len(x)))
    if mode == "underrun":
        beyond(x, -1).zero_()
    if mode == "scribble":
        x[3] = 9
    return None if mode == "nothing" else out


def reference(x, counts, factor):
    counts.add_(1)
    return x.float() * factor


@pytest.mark.parametrize("reference", [reference, None], ids=["callable", "default"])
@pytest.mark.parametrize(
    "mode, words",
    [
        ("skip", "result 0 is nan at element 99"),
        ("inexact", "rtol 0.0156"),
        ("miscount", "tensor argument 1 is 2 at element 0, not 1"),
        ("overrun", "past the end of a tensor of shape (100,) from empty_like()"),
        ("underrun", "before the start of the argument"),
        ("scribble", "which the reference leaves alone"),
        ("nothing", "returns 0 tensors"),
    ],
)
def test_each_fault_is_wrong_and_harms_no_later_check(reference, mode, words):
    definition = Definition(inputs, double_and_count, reference)
    problem = Problem(definition, {"n": 100, "dtype": "bf16"}, {"mode": "right"})
    problem.check({"mode": "right"})
    with pytest.raises(Failure) as caught:
        problem.check({"mode": mode})
    assert caught.value.why == "wrong"
    assert words in str(caught.value)
    problem.check({"mode": "right"})
    problem.check({"mode": "right"})


def test_an_output_among_the_arguments_is_poisoned_and_views_keep_their_layout():
    def views():
        whole = torch.randn(4, 6)
        return whole[:, 1::2], whole.T, torch.empty(4, 3)

    def copy(part, transposed, out, rows):
        assert part.stride() == (6, 2)
        assert part.data_ptr() == transposed.data_ptr() + 4
        out[:rows] = part[:rows]

    problem = Problem(Definition(views, copy), {}, {"rows": 4})
    problem.check({"rows": 4})
    with pytest.raises(Failure, match="tensor argument 2 is nan at element 9"):
        problem.check({"rows": 3})


@pytest.mark.parametrize("leftover", [1e30, 1e-30])
def test_what_an_output_held_before_does_not_set_the_tolerance(leftover):
    def write(out, error):
        out[:3] = torch.tensor([1, 1, error])

    problem = Problem(Definition(lambda: torch.full((99,), leftover), write), {}, {"error": 0})
    problem.check({"error": 1e-6})
    with pytest.raises(Failure, match="element 2"):
        problem.check({"error": 0.1})


def test_the_hash_follows_the_script_and_what_it_uses(tmp_path):
    script = """if True:
        import near
        from far import kernel
        from gputune.author.definition import Definition
        print(Definition(None, lambda: kernel(), sources=["extra.cu"]).kernel_hash())
    """
    files = {
        "op/op.py": script,
        "op/near.py": "",
        "op/extra.cu": "",
        "far.py": "def kernel(): pass",
    }
    (tmp_path / "op").mkdir()
    path = {"PYTHONPATH": f"{ROOT}/client/python:{ROOT}/kernels/runner/python:{tmp_path}"}

    def hash_with(edited):
        for name, text in (files | {"op/unused.py": ""}).items():
            (tmp_path / name).write_text(text + "\n# edited" * (name == edited))
        return run(
            sys.executable, "op.py", cwd=tmp_path / "op", env=os.environ | path, check=True
        ).stdout

    assert hash_with(None) == hash_with("op/unused.py")
    assert len({hash_with(name) for name in [None, *files]}) == 5


def test_the_template_compiles_ahead_without_a_gpu(tmp_path):
    pytest.importorskip("triton")
    request = {"arch": "sm_90", "shape": {"n": 4096, "dtype": "bf16"}}
    with PythonRunner(tmp_path, TEMPLATE) as runner:
        runner.must("compile", **request, config={"BLOCK": 256, "num_warps": 2})
        assert len(list(tmp_path.rglob("silu.cubin"))) == 1
        reply = runner.ask("compile", **request, config={"BLOCK": 100, "num_warps": 2})
    assert reply["why"] == "compile"
    assert "power of 2" in reply["message"]


def test_the_docs_show_the_template():
    assert (TEMPLATE / "op.py").read_text() in (ROOT / "docs/authors/triton.md").read_text()
