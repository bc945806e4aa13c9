"""What can be said of a config before compiling it."""

from gputune_triton.device import Device
from gputune_triton.moe import pair
from gputune_triton.moe.shape import Shape
from gputune_triton.protocol import Failure, Fields

TILE = ("BLOCK_SIZE_M", "BLOCK_SIZE_N", "BLOCK_SIZE_K")
PARAMETERS = (*TILE, "GROUP_SIZE_M", "num_warps", "num_stages")
WARP_GROUP_ROWS = 64

# Starting points by the most rows per expert that they suit. The token counts of a table share
# them, so they cost few compiles.
STARTS = (
    (12, [(16, 64, 64, 1, 4, 4), (16, 128, 128, 1, 8, 3), (16, 32, 128, 1, 4, 5)]),
    (32, [(32, 64, 128, 1, 4, 3), (64, 64, 64, 16, 4, 3), (64, 128, 64, 1, 8, 3)]),
    (96, [(64, 128, 64, 1, 8, 3), (128, 128, 64, 1, 8, 3)]),
    (1 << 62, [(128, 256, 64, 1, 8, 4), (128, 256, 64, 16, 8, 4), (128, 128, 64, 1, 8, 3)]),
)


def least_shared_bytes(device: Device, shape: Shape, config: Fields) -> int:
    """Triton buffers both operands for every stage but one; for Hopper's warp groups, for all."""
    block_m, block_n, block_k = (int(config[name]) for name in TILE)
    if shape.block_k:
        block_k = min(block_k, shape.block_n, shape.block_k)
    warp_groups = block_m >= WARP_GROUP_ROWS and config["num_warps"] % 4 == 0
    buffers = int(config["num_stages"]) - (0 if device.capability == 90 and warp_groups else 1)
    # Rows that are not aligned cannot be copied asynchronously, and get no pipeline.
    if shape.hidden % 16 and shape.intermediate % 16:
        buffers = 0
    return buffers * (block_m + block_n) * block_k * shape.operand_bytes


def refuse_unfit(device: Device, shape: Shape, config: Fields) -> None:
    for row in pair.split(config):
        if row is not None:
            _refuse_row(device, shape, row)


def _refuse_row(device: Device, shape: Shape, config: Fields) -> None:
    for name in PARAMETERS:
        value = config.get(name)
        if type(value) is not int or value < (0 if name == "num_stages" else 1):
            raise Failure("invalid", f"{name} must be a positive integer")
        if name in (*TILE, "num_warps") and value & (value - 1):
            raise Failure("invalid", f"{name} must be a power of two")
    needed = least_shared_bytes(device, shape, config)
    if needed > device.shared_bytes:
        raise Failure(
            "invalid",
            f"needs at least {needed} bytes of shared memory, "
            f"and {device.arch} has {device.shared_bytes}",
        )


def starting_points(shape: Shape) -> list[Fields]:
    points = next(points for most, points in STARTS if shape.slots <= most * shape.routed_experts)
    configs = [dict(zip(PARAMETERS, point, strict=True)) for point in points]
    for config in configs:
        # The same bytes in each stage, within one block of scales.
        block_k = config["BLOCK_SIZE_K"] * 2 // shape.operand_bytes
        config["BLOCK_SIZE_K"] = min(block_k, shape.block_k or block_k)
    return configs


def token_counts_suited(shape: Shape, config: Fields) -> list[int]:
    """The shape's own count, and others at which the search may well try this tile. A launcher
    can pick other code for those."""
    block_m = config["BLOCK_SIZE_M"]
    counts = [shape.tokens]
    for tokens in (1 << power for power in range(13)):
        rows = tokens * shape.topk / shape.routed_experts
        if rows / 8 <= block_m <= max(16, 8 * rows):
            counts.append(tokens)
    return counts
