"""The axes of vllm_moe and sglang_moe."""

import dataclasses
from dataclasses import dataclass

from gputune_triton.protocol import Failure, Fields

OPERAND_DTYPES = {"bf16": "bfloat16", "fp16": "float16", "fp8_e4m3": "float8_e4m3fn"}


@dataclass(frozen=True)
class Shape:
    tokens: int
    experts: int
    topk: int
    hidden: int
    intermediate: int
    dtype: str = "bf16"
    block_n: int = 0
    block_k: int = 0

    @staticmethod
    def parse(fields: Fields) -> "Shape":
        known = {axis.name for axis in dataclasses.fields(Shape)}
        for name in ("tokens", "experts", "topk", "hidden", "intermediate"):
            if not isinstance(fields.get(name), int) or fields[name] < 1:
                raise Failure("invalid", f"tuning needs {name}, a positive integer")
        shape = Shape(**{name: value for name, value in fields.items() if name in known})
        shape._validate()
        return shape

    def _validate(self) -> None:
        if self.dtype not in OPERAND_DTYPES:
            accepted = ", ".join(OPERAND_DTYPES)
            raise Failure("invalid", f"cannot tune dtype={self.dtype}; expected {accepted}")
        if self.topk > self.experts:
            raise Failure("invalid", "topk must not exceed experts")
        if not (self.block_n or self.block_k):
            return
        if not self.is_fp8:
            raise Failure("invalid", "block_n and block_k need dtype=fp8_e4m3")
        if any(size < 32 or size & (size - 1) for size in (self.block_n, self.block_k)):
            raise Failure("invalid", "block_n and block_k must be powers of two, from 32")
        if self.hidden % self.block_k or self.intermediate % self.block_k:
            raise Failure("invalid", "hidden and intermediate must be multiples of block_k")

    def with_tokens(self, tokens: int) -> "Shape":
        return dataclasses.replace(self, tokens=tokens)

    @property
    def slots(self) -> int:
        """A slot is one token's choice of one expert, and one row of each product."""
        return self.tokens * self.topk

    @property
    def is_fp8(self) -> bool:
        return self.dtype == "fp8_e4m3"

    @property
    def block_shape(self) -> list[int] | None:
        return [self.block_n, self.block_k] if self.block_k else None

    @property
    def operand_dtype(self) -> str:
        """As torch and Triton spell it."""
        return OPERAND_DTYPES[self.dtype]

    @property
    def result_dtype(self) -> str:
        return "bfloat16" if self.is_fp8 else self.operand_dtype

    @property
    def operand_bytes(self) -> int:
        return 1 if self.is_fp8 else 2
