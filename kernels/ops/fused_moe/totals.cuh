// The layer's output, where the down product adds into it.
#pragma once

#include "kernels/device/stream.cuh"
#include "kernels/ops/fused_moe/layer.cuh"

// Warp `warp` of `warps` zeroes its tokens. A token's only result is stored, not added.
DEVICE void clear_totals(const moe_routing &routing, int warp, int warps)
{
    int pieces = routing.hidden / 8;
#pragma unroll 1
    for (int token = warp; token < routing.tokens; token += warps) {
        if (routing.topk == 1 && uniform(local_expert(routing, routing.expert_ids[token])) >= 0)
            continue;
        uint4 *row = static_cast<uint4 *>(routing.totals) + u64(token) * pieces;
#pragma unroll 4
        for (int first = 0; first < pieces; first += 32)
            if (first + lane_index() < pieces)
                row[first + lane_index()] = {};
    }
}

DEVICE void add_to_total(const moe_routing &routing, element *target, uint4 piece, bool inside)
{
    store_piece(target, piece, inside && routing.topk == 1);
    asm volatile("{ .reg .pred adds; setp.ne.b32 adds, %5, 0;"
                 "@adds red.global.add.noftz.v4." DTYPE_PTX "x2 [%0], {%1, %2, %3, %4}; }"
                 :
                 : "l"(target), "r"(piece.x), "r"(piece.y), "r"(piece.z), "r"(piece.w),
                   "r"(int(inside && routing.topk > 1))
                 : "memory");
}
