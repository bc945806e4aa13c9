"""The axes of vllm_moe and sglang_moe."""

import dataclasses
import math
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
    global_experts: int = 0  # with expert parallelism, where `experts` are this GPU's
    gated: bool = True
    per_channel_quant: bool = False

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
        if self.routed_experts < self.experts:
            raise Failure("invalid", "global_experts must be 0, or at least experts")
        if self.topk > self.routed_experts:
            raise Failure("invalid", "topk must not exceed experts")
        if self.per_channel_quant and (not self.is_fp8 or self.block_k):
            raise Failure("invalid", "per_channel_quant needs dtype=fp8_e4m3, without blocks")
        if not (self.block_n or self.block_k):
            return
        if not self.is_fp8:
            raise Failure("invalid", "block_n and block_k need dtype=fp8_e4m3")
        if any(size < 32 or size & (size - 1) for size in (self.block_n, self.block_k)):
            raise Failure("invalid", "block_n and block_k must be powers of two, from 32")
        if self.hidden % self.block_k or self.intermediate % min(self.block_n, self.block_k):
            raise Failure("invalid", "hidden and intermediate must be multiples of block_k")

    def with_tokens(self, tokens: int) -> "Shape":
        return dataclasses.replace(self, tokens=tokens)

    @property
    def slots(self) -> int:
        """A slot is one token's choice of one expert, and one row of each product."""
        return self.tokens * self.topk

    @property
    def routed_experts(self) -> int:
        """Those among which a token chooses."""
        return self.global_experts or self.experts

    @property
    def is_split(self) -> bool:
        return self.routed_experts > self.experts

    @property
    def up_rows(self) -> int:
        return self.intermediate * (2 if self.gated else 1)

    @property
    def is_fp8(self) -> bool:
        return self.dtype == "fp8_e4m3"

    @property
    def block_shape(self) -> list[int] | None:
        return [self.block_n, self.block_k] if self.block_k else None

    @property
    def down_block_shape(self) -> list[int] | None:
        """Where a shard ends inside a block, SGLang narrows the blocks along that axis alone."""
        if self.block_k and self.intermediate % self.block_k:
            return [self.block_k, math.gcd(self.block_k, self.intermediate)]
        return self.block_shape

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
