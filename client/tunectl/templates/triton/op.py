import torch
import triton
import triton.language as tl

from gputune.author import serve


@triton.jit
def silu(out: tl.tensor, x: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + at, at < n).to(tl.float32)
    tl.store(out + at, value * tl.sigmoid(value), at < n)


def inputs(n: int, dtype: torch.dtype) -> torch.Tensor:
    return torch.randn(n, dtype=dtype, device="cuda")


def run(x: torch.Tensor, **config: int) -> torch.Tensor:
    out = torch.empty_like(x)
    silu[(triton.cdiv(x.numel(), config["BLOCK"]),)](out, x, x.numel(), **config)
    return out


serve(inputs, run, reference=torch.nn.functional.silu)
