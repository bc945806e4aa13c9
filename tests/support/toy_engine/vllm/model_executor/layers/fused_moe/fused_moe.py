"""GROUP_SIZE_M changes no tile here: the values below make the kernel misbehave instead."""

import functools
import json
import os

from vllm.platforms import current_platform
from vllm.triton_utils import tl, triton

SKIPS_A_ROW = tl.constexpr(101)
DROPS_A_STEP = tl.constexpr(102)
DOES_NOT_COMPILE = tl.constexpr(103)
CRASHES_THE_COMPILER = tl.constexpr(104)
WRITES_FAR_OUTSIDE = tl.constexpr(105)


@triton.constexpr_function
def crash():
    __import__("os").abort()


@triton.jit
def fused_moe_kernel(
    rows,
    experts,
    out,
    weights,
    sorted_slots,
    tile_experts,
    padded_count,
    num_valid_tokens,
    N: tl.constexpr,
    K: tl.constexpr,
    TOPK: tl.constexpr,
    WEIGHTED: tl.constexpr,
    BLOCK_SIZE_M: tl.constexpr,
    BLOCK_SIZE_N: tl.constexpr,
    BLOCK_SIZE_K: tl.constexpr,
    GROUP_SIZE_M: tl.constexpr,
):
    tl.static_assert(GROUP_SIZE_M != DOES_NOT_COMPILE, "this group size is not supported")
    if GROUP_SIZE_M == CRASHES_THE_COMPILER:
        crash()
    if GROUP_SIZE_M == WRITES_FAR_OUTSIDE:
        out += 1 << 44
    tile = tl.program_id(0)
    if tile * BLOCK_SIZE_M < tl.load(padded_count):
        slots = tl.load(sorted_slots + tile * BLOCK_SIZE_M + tl.arange(0, BLOCK_SIZE_M))[:, None]
        real = slots < num_valid_tokens - (GROUP_SIZE_M == SKIPS_A_ROW)
        columns = (tl.program_id(1) * BLOCK_SIZE_N + tl.arange(0, BLOCK_SIZE_N))[None, :]
        expert = experts + tl.load(tile_experts + tile) * N * K
        total = tl.zeros((BLOCK_SIZE_M, BLOCK_SIZE_N), tl.float32)
        for start in range(BLOCK_SIZE_K * (GROUP_SIZE_M == DROPS_A_STEP), K, BLOCK_SIZE_K):
            steps = start + tl.arange(0, BLOCK_SIZE_K)
            left = tl.load(rows + slots // TOPK * K + steps[None, :], real & (steps < K), 0.0)
            inside = (columns < N) & (steps[:, None] < K)
            total += tl.dot(left, tl.load(expert + columns * K + steps[:, None], inside, 0.0))
        if WEIGHTED:
            total *= tl.load(weights + slots, real, 0.0)
        tl.store(out + slots * N + columns, total, real & (columns < N))


def invoke_fused_moe_kernel(
    config,
    top_k,
    C,
    B,
    A,
    mul_routed_weight,
    topk_weights,
    num_tokens_post_padded,
    expert_ids,
    sorted_token_ids,
    some_option=None,
):
    grid = (expert_ids.size(0), triton.cdiv(B.size(1), config["BLOCK_SIZE_N"]))
    tensors = (A, B, C, topk_weights, sorted_token_ids, expert_ids, num_tokens_post_padded)
    sizes = (A.size(0) * top_k, B.size(1), B.size(2), top_k)
    fused_moe_kernel[grid](*tensors, *sizes, mul_routed_weight, **config)


@functools.lru_cache
def get_moe_configs(E, N):
    name = f"E={E},N={N},device_name={current_platform.get_device_name().replace(' ', '_')}.json"
    packaged = os.path.join(os.path.dirname(__file__), "configs")
    for folder in (os.environ.get("VLLM_TUNED_CONFIG_FOLDER", packaged), packaged):
        if os.path.exists(path := os.path.join(folder, name)):
            with open(path) as file:
                return {int(tokens): row for tokens, row in json.load(file).items()}
    return None


def get_default_config(M):
    block_m = 16 if M <= 64 else 64
    return {"BLOCK_SIZE_M": block_m, "BLOCK_SIZE_N": 64, "BLOCK_SIZE_K": 32, "GROUP_SIZE_M": 1}


def try_get_optimal_moe_config(w2_shape, M):
    table = get_moe_configs(w2_shape[0], w2_shape[2])
    return table[min(table, key=lambda tokens: abs(tokens - M))] if table else get_default_config(M)
