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


def torch_grouped(layer, out):
    """torch._grouped_mm for both products. One fused kernel does each step around them."""
    (tokens, topk), (experts, hidden, inner) = layer.ids.shape, layer.down.shape
    order = layer.ids.flatten().argsort(stable=True)
    row_tokens, slot_rows = order // topk, order.argsort()
    ends = layer.ids.flatten().bincount(minlength=experts).cumsum(0).int()
    activations = layer.x.new_empty(tokens * topk, inner)

    def launch():
        gathered = layer.x.index_select(0, row_tokens)
        gate_up = torch._grouped_mm(gathered, layer.gate_up.transpose(1, 2), offs=ends)
        _activate[tokens * topk, triton.cdiv(inner, BLOCK)](gate_up, activations, inner, BLOCK)
        results = torch._grouped_mm(activations, layer.down.transpose(1, 2), offs=ends)
        _combine[tokens, triton.cdiv(hidden, BLOCK)](
            results, slot_rows, layer.weights, out, hidden, topk, BLOCK
        )

    return launch
