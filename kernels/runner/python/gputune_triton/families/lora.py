"""vLLM's LoRA kernels: shrink multiplies by an adapter's A, and expand by its B."""

from collections.abc import Callable
from typing import Any, ClassVar

import torch

from gputune_triton.families.family import DTYPES, Family, FamilyProblem, compare, random
from gputune_triton.protocol import Fields

UTILS = "lora.ops.triton_ops.utils"
SCALING = 0.5
TOLERANCE = 2**-6


def _to_device(values: list[int], dtype: Any, device: Any, **more: Any) -> Any:
    return torch.tensor(values, dtype=dtype).to(device)


def _batch(shape: Fields, device: str) -> Fields:
    """The launchers' description of a step in which the adapters share the tokens evenly."""
    adapters, tokens = shape["max_loras"], shape["tokens"]
    mapping = torch.randperm(tokens) % adapters
    counts = mapping.bincount(minlength=adapters + 1)
    tables = {
        "token_lora_mapping": mapping,
        "token_indices_sorted_by_lora_ids": mapping.argsort(stable=True),
        "num_tokens_per_lora": counts,
        "lora_token_start_loc": torch.cat([counts.new_zeros(1), counts.cumsum(0)]),
        "lora_ids": torch.arange(adapters + 1).where(counts > 0, -1),
    }
    return {name: table.int().to(device) for name, table in tables.items()} | {
        "no_lora_flag_cpu": torch.tensor([False]),
        "num_active_loras": torch.tensor([adapters + 1]),
    }


def _product(rows: Any, weights: Any, batch: Fields) -> Any:
    """Each row times its own adapter's weights, in fp32."""
    result = rows.new_empty(len(rows), weights.shape[2], dtype=torch.float32)
    for adapter, matrix in enumerate(weights[:, 0]):
        own = batch["token_lora_mapping"] == adapter
        result[own] = rows[own].float() @ matrix.float().T
    return result


def _work(shape: Fields, rows: Any, out: Any) -> dict[str, int]:
    weights = shape["slices"] * shape["hidden"] * shape["rank"]
    used = min(shape["max_loras"], shape["tokens"])
    return {
        "flops": 2 * weights * shape["tokens"],
        "bytes": 2 * weights * used + rows.nbytes + out.nbytes,
    }


class _Lora(Family):
    kind: ClassVar[str]
    chooser = "get_lora_op_configs"
    replaced = {"async_tensor_h2d": _to_device}
    smallest = {
        "tokens": 1,
        "hidden": 256,
        "rank": 16,
        "slices": 1,
        "max_loras": 1,
        "dtype": "bf16",
        "add_inputs": True,
    }

    def ask(self, choose: Callable[..., Any], shape: Fields) -> Fields:
        for cached in (self.chooser, "load_lora_op_config"):
            self.function([UTILS], cached).cache_clear()
        row = {"group_size_m": 8} | choose(
            op_type=self.kind,
            max_loras=shape["max_loras"] + 1,  # it counts the base model
            batch=shape["tokens"],
            hidden_size=shape["hidden"],
            rank=shape["rank"],
            num_slices=shape["slices"],
            add_inputs=shape["add_inputs"] if self.kind == "expand" else None,
        )
        return {name: row[name] for name in self.parameters}

    def answer(self, config: Fields) -> Any:
        return {"num_ctas": 1} | config

    def _weights(self, shape: Fields, rows: int, width: int, device: str) -> list[Any]:
        # vLLM remembers the sizes of weights by their address, and addresses get reused.
        for remembered in ("_LORA_A_PTR_DICT", "_LORA_B_PTR_DICT"):
            self.function([UTILS], remembered).clear()
        sizes, dtype = (shape["max_loras"], 1, rows, width), DTYPES[shape["dtype"]]
        return [random(sizes, dtype, device, width**-0.5) for _ in range(shape["slices"])]


class Shrink(_Lora):
    kind = "shrink"
    module = "lora.ops.triton_ops.lora_shrink_op"
    launcher = "_lora_shrink"
    kernel = "_lora_shrink_kernel"
    parameters = (
        "block_m",
        "block_n",
        "block_k",
        "split_k",
        "group_size_m",
        "num_warps",
        "num_stages",
    )

    def starting_points(self, shape: Fields) -> list[Fields]:
        rows = (16, 16, 128, 32, 8, 4, 3), (32, 16, 128, 8, 8, 4, 4), (64, 32, 128, 2, 8, 4, 4)
        return [dict(zip(self.parameters, row, strict=True)) for row in rows]

    def problem(self, shape: Fields, device: str) -> FamilyProblem:
        batch = _batch(shape, device)
        weights = self._weights(shape, shape["rank"], shape["hidden"], device)
        x = random((shape["tokens"], shape["hidden"]), DTYPES[shape["dtype"]], device)
        out = random((shape["slices"], shape["tokens"], shape["rank"]), torch.float32, device)

        def verify() -> None:
            expected = torch.stack([SCALING * _product(x, matrix, batch) for matrix in weights])
            compare("the output", out, expected, TOLERANCE)

        arguments = {
            "inputs": x,
            "lora_a_weights": weights,
            "output_tensor": out,
            "scaling": SCALING,
        }
        # The splits add into the output, so the launcher clears it first.
        return FamilyProblem(batch | arguments, out.zero_, verify, **_work(shape, x, out))


class Expand(_Lora):
    kind = "expand"
    module = "lora.ops.triton_ops.lora_expand_op"
    launcher = "_lora_expand"
    kernel = "_lora_expand_kernel"
    parameters = ("block_m", "block_n", "block_k", "num_warps", "num_stages")

    def starting_points(self, shape: Fields) -> list[Fields]:
        rows = (16, 64, 16, 4, 2), (32, 128, 16, 4, 2), (64, 128, 16, 8, 2)
        return [dict(zip(self.parameters, row, strict=True)) for row in rows]

    def problem(self, shape: Fields, device: str) -> FamilyProblem:
        batch, adds = _batch(shape, device), shape["add_inputs"]
        weights = self._weights(shape, shape["hidden"], shape["rank"], device)
        x = random((shape["slices"], shape["tokens"], shape["rank"]), torch.float32, device)
        sizes = shape["tokens"], shape["slices"] * shape["hidden"]
        base, out = (random(sizes, DTYPES[shape["dtype"]], device) for _ in range(2))

        def verify() -> None:
            parts = [_product(rows, matrix, batch) for rows, matrix in zip(x, weights, strict=True)]
            compare("the output", out, torch.cat(parts, 1) + (base if adds else 0), TOLERANCE)

        arguments = {
            "inputs": x,
            "lora_b_weights": weights,
            "output_tensor": out,
            "add_inputs": adds,
        }
        return FamilyProblem(
            batch | arguments, lambda: out.copy_(base), verify, **_work(shape, x, out)
        )
