"""4-bit matrices as checkpoints hold them, and what they stand for."""

from typing import NamedTuple

import binding  # noqa: F401
import torch
from engines.nibbles import AWQ_ORDER, E2M1, from_words, into_words

from gputune.ops.moe_packing import FOUR_BIT, pack


class Stored(NamedTuple):
    """In the form that `pack` calls rows. Global scales are [experts, halves]."""

    codes: torch.Tensor
    scales: torch.Tensor
    zero_points: torch.Tensor | None = None
    global_scales: torch.Tensor | None = None

    def of_experts(self, chosen):
        return Stored(*(None if array is None else array[chosen] for array in self))

    def written_by(self, source):
        """int4 in the form of one of `pack`'s other sources."""
        order = AWQ_ORDER if source == "awq" else range(8)
        codes = into_words(from_words(self.codes, 2).mT, 2 if source == "awq" else 1, order)
        zeros = self.zero_points
        if zeros is not None:
            zeros = into_words(from_words(zeros, 1).mT - int(source == "gptq"), 2, order)
        return Stored(codes, self.scales.mT.contiguous(), zeros)

    def packed(self, matrix, **options):
        return pack(matrix, **self._asdict(), **options)


def random_stored(sizes, deviation, quant, dtype, zero_points=False, halves=1, device="cuda"):
    """Every code is as likely as any other, and neighbours' scales differ grossly."""
    experts, rows, columns = sizes
    codes = torch.randint(256, (experts, rows, columns // 2), dtype=torch.uint8, device=device)
    spread = (0.6 * torch.randn(experts, rows, columns // FOUR_BIT[quant], device=device)).exp2()
    if quant == "mxfp4":
        return Stored(codes, (127.5 + (spread * deviation / 3.5).log2()).to(torch.uint8))
    if quant == "nvfp4":
        overall = (0.5 + torch.rand(experts, halves, device=device)) * deviation / (3.5 * 64)
        return Stored(codes, (64 * spread).clamp(max=448).to(torch.float8_e4m3fn), None, overall)
    zeros = into_words(torch.randint(5, 11, spread.shape, device=device), 1)
    return Stored(codes, (spread * deviation / 5.5).to(dtype), zeros if zero_points else None)


def dequantised(stored, quant, dtype, activation="silu"):
    """In fp32. An int4 weight is rounded to `dtype`, as every engine's kernel does."""
    codes = from_words(stored.codes, 2).int().unflatten(2, (-1, FOUR_BIT[quant]))
    scales = stored.scales[..., None]
    if quant.startswith("int4"):
        zeros = 8 if stored.zero_points is None else from_words(stored.zero_points, 1)[..., None]
        return ((codes - zeros).float() * scales.float()).to(dtype).float().flatten(2)
    values = E2M1.to(codes.device)[codes]
    if quant == "mxfp4":
        return (values * scales.view(torch.float8_e8m0fnu).float()).flatten(2)
    each = codes.shape[1] // stored.global_scales.shape[1]
    overall = stored.global_scales
    overall = (
        overall.repeat(1, each)
        if activation == "swiglu_oai"
        else overall.repeat_interleave(each, 1)
    )
    return (values * scales.float()).flatten(2) * overall[..., None]
