// Gets the layer's output ready for a down product that adds into it.
#pragma once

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
