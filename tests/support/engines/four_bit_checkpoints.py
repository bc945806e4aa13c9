"""Random 4-bit matrices, as values and as each kind of checkpoint writes them."""

import dataclasses

import torch
from nibbles import AWQ_ORDER, E2M1, from_words, into_words

GROUPS = {"mxfp4": 32, "nvfp4": 16, "int4_group32": 32, "int4_group64": 64, "int4_group128": 128}


@dataclasses.dataclass
class Matrix:
    """[rows, columns], with a code or zero point in each element."""

    quant: str
    codes: torch.Tensor
    scales: torch.Tensor
    zero_points: torch.Tensor | None = None
    global_scale: torch.Tensor | float = 1.0

    @classmethod
    def random(cls, quant, rows, columns, dtype, has_zero_points):
        """Its outputs are about as large as its inputs."""
        groups = rows, columns // GROUPS[quant]
        codes, scales = torch.randint(16, (rows, columns)), (0.5 + torch.rand(groups)) / 4
        scales *= columns**-0.5
        if quant == "mxfp4":
            return cls(quant, codes, (127.5 + scales.log2()).byte())
        if quant == "nvfp4":
            whole = (1 + torch.rand(())) * scales.mean() / 100
            return cls(quant, codes, (scales / whole).to(torch.float8_e4m3fn), None, whole)
        zero_points = torch.randint(3, 13, groups) if has_zero_points else None
        return cls(quant, codes, scales.to(dtype), zero_points)

    def values(self):
        def spread(groups):
            return groups.repeat_interleave(GROUPS[self.quant], -1)

        if self.quant == "mxfp4":
            return E2M1[self.codes] * spread(2.0 ** (self.scales.double() - 127)).float()
        scales = spread(self.scales.float())
        if self.quant == "nvfp4":
            return E2M1[self.codes] * scales * self.global_scale
        return (self.codes - (8 if self.zero_points is None else spread(self.zero_points))) * scales

    def written(self, writer):
        """By the ends of their names."""
        codes, scales, zeros = self.codes, self.scales, self.zero_points
        if writer in ("gpt_oss", "mxfp4"):
            return {"weight": into_words(codes).view(torch.uint8), "weight_scale": scales}
        if writer == "modelopt":
            return self.written("mxfp4") | {"weight_scale_2": self.global_scale}
        if writer == "gptq":
            sevens = into_words(torch.full(scales.T.shape, 7))
            return {"qweight": into_words(codes).T, "scales": scales.T, "qzeros": sevens}
        if writer == "awq":
            codes, zeros = (into_words(tensor.T, order=AWQ_ORDER) for tensor in (codes, zeros))
            return {"qweight": codes, "scales": scales.T, "qzeros": zeros}
        dtype = torch.int32 if self.quant.startswith("int4") else torch.uint8
        tensors = {"weight_packed": into_words(codes).view(dtype), "weight_scale": scales}
        if self.quant == "nvfp4":
            tensors["weight_global_scale"] = 1 / self.global_scale
        if zeros is not None:
            tensors["weight_zero_point"] = into_words(zeros.T).T
        return tensors

    @classmethod
    def given_to_pack(cls, quant, source, codes, scales, zero_points, global_scales):
        """One expert of `pack`'s arguments. Two global scales are for halves of the rows."""
        order = AWQ_ORDER if source == "awq" else range(8)
        codes = from_words(codes.T if source == "gptq" else codes, order=order).long()
        codes = codes.T if source == "awq" else codes
        if source != "rows":
            scales = scales.T
        if zero_points is not None:
            zero_points = from_words(
                zero_points.T if source == "rows" else zero_points, order=order
            ).T
        whole = torch.ones(1) if global_scales is None else global_scales.reshape(-1)
        whole = whole.repeat_interleave(len(codes) // len(whole))[:, None]
        return cls(quant, codes, scales, zero_points, whole)
