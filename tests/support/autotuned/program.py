"""Launches autotuned kernels, checks their output, and prints what Triton chose."""

import json
import sys

import torch
import triton
import triton.language as tl

import kernels

if "--import" in sys.argv:
    import gputune.engines.autotune
if "--plug-in" in sys.argv:
    import gputune.engines

    gputune.engines.register_sglang()

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def clear(args):
    args["out"].zero_()


@triton.autotune(
    [triton.Config({"BLOCK": block}, pre_hook=clear) for block in (8, 32)],
    key=[],
    do_bench=kernels.do_bench,
)
@triton.jit
def add_up(out, x, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(out, tl.sum(tl.load(x + at)))


def make_local():
    @triton.autotune(
        [triton.Config({"BLOCK": block}) for block in (8, 16)], key=[], do_bench=kernels.do_bench
    )
    @triton.jit
    def local(out, BLOCK: tl.constexpr):
        tl.store(out, 1)

    return local


# No main guard, and globals named as the kernel's arguments: a runner must run none of this.
with open(__file__ + ".runs", "a") as runs:
    print("ran", file=runs)
chosen = {}
for width in (64, 100):
    x = torch.rand(6, 128, device=DEVICE)[:, 8 : 8 + width]
    rows, expected = torch.tensor([4, 1, 3], device=DEVICE), x.clone()
    expected[rows] *= 2
    total = kernels.scale(x, rows)
    torch.testing.assert_close(x, expected)
    torch.testing.assert_close(total[0], expected[rows].sum())
    chosen[width] = kernels.scale_rows.fn.best_config.all_kwargs()
out, x = torch.ones(1, device=DEVICE), torch.ones(64, device=DEVICE)
add_up[lambda meta: (64 // meta["BLOCK"],)](out, x)
assert out.item() == 64
chosen["add_up"] = add_up.best_config.all_kwargs()
benchmarks = len(kernels.BENCHMARKS)
make_local()[(1,)](out)
assert len(kernels.BENCHMARKS) == benchmarks + 2
print(json.dumps({"chosen": chosen, "benchmarks": benchmarks}))
