"""Other MoE layers, as launch functions. Their routing sort is done beforehand, untimed."""

import torch
import triton
import triton.language as tl

BLOCK = 1024


@triton.jit
def _activate(gate_up, out, width, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    gate = tl.load(gate_up + 2 * row * width + columns, columns < width).to(tl.float32)
    up = tl.load(gate_up + (2 * row + 1) * width + columns, columns < width).to(tl.float32)
    tl.store(out + row * width + columns, gate * tl.sigmoid(gate) * up, columns < width)


@triton.jit
def _combine(results, rows, weights, out, width, TOPK: tl.constexpr, BLOCK: tl.constexpr):
    token = tl.program_id(0).to(tl.int64)
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK,), tl.float32)
    for choice in tl.static_range(TOPK):
        row = tl.load(rows + token * TOPK + choice)
        result = tl.load(results + row * width + columns, columns < width).to(tl.float32)
        total += tl.load(weights + token * TOPK + choice) * result
    tl.store(out + token * width + columns, total, columns < width)


class PaddedRows:
    """Slots sorted by expert, with each expert's rows padded to whole tiles. All are int32."""

    def __init__(self, ids, experts, tile):
        owners, slots = ids.flatten().long().sort(stable=True)
        counts = owners.bincount(minlength=experts)
        padding = -counts % tile
        shifts = padding.cumsum(0) - padding
        rows = torch.arange(len(slots), device=ids.device) + shifts[owners]
        tile_experts = torch.repeat_interleave((counts + padding) // tile)
        full_ends = tile * torch.arange(1, len(tile_experts) + 1, device=ids.device)
        self.tile, self.tile_experts = tile, tile_experts.int()
        self.tile_ends = full_ends.minimum((counts.cumsum(0) + shifts)[tile_experts]).int()
        self.row_slots = slots.new_zeros(tile * len(tile_experts)).scatter(0, rows, slots).int()
        self.slot_rows = rows[slots.argsort()].int()


def torch_grouped(layer):
    """torch._grouped_mm for both products. One fused kernel does each step around them."""
    (tokens, topk), (experts, hidden, inner) = layer.ids.shape, layer.down.shape
    order = layer.ids.flatten().argsort(stable=True)
    row_tokens, slot_rows = order // topk, order.argsort()
    ends = layer.ids.flatten().bincount(minlength=experts).cumsum(0).int()
    activations, out = layer.x.new_empty(tokens * topk, inner), torch.empty_like(layer.x)

    def launch():
        gathered = layer.x.index_select(0, row_tokens)
        gate_up = torch._grouped_mm(gathered, layer.gate_up.transpose(1, 2), offs=ends)
        _activate[tokens * topk, triton.cdiv(inner, BLOCK)](gate_up, activations, inner, BLOCK)
        results = torch._grouped_mm(activations, layer.down.transpose(1, 2), offs=ends)
        _combine[tokens, triton.cdiv(hidden, BLOCK)](
            results, slot_rows, layer.weights, out, hidden, topk, BLOCK
        )
        return out

    return launch
