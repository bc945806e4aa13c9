// How a product's tiles are dealt to the blocks of its persistent grid.
//
// The up product deals them in turn. Its blocks end at different times, so those of the down
// product claim theirs from a counter where they can: one warp of each cluster claims, and lists
// the numbers in shared memory for the others.
#pragma once

#include "kernels/ops/fused_moe/tiles.cuh"

// A span is the tokens of one cluster's tile. Neighbouring tiles cover a band of this many spans
// before they move on to the next weights, which keeps both operands in L2.
constexpr int BAND_SPANS = 8 / CLUSTER;

struct Tile {
    int expert;
    int first_feature;
    int first_row;
    int rows;            // may be 0 in a cluster
    bool evicts_weights; // the product asks for it, and no other tile needs them
};

// One warp's walk over the tiles of its block.
class Schedule
{
    const moe_product &product;
    const Tables &tables;
    int expert = 0;
    int number = blockIdx.x / CLUSTER;
    int taken = 0; // claims
    int stride = gridDim.x / CLUSTER;
    int end;

    DEVICE int feature_tiles() const
    {
        return ON_CHIP ? 1 : ceil_div(product.features, TILE_FEATURES);
    }

    DEVICE void seek_expert()
    {
        for (int passed = 32; passed == 32; expert += passed) {
            int next = min(expert + 1 + lane_index(), product.routing.experts);
            passed = __popc(
                __ballot_sync(ALL_LANES, tables.span_starts[next] * feature_tiles() <= number));
        }
    }

    // Numbers only grow, so what an earlier lap left in the list is never taken for a new claim.
    DEVICE int await_claim()
    {
        for (u32 polls = 0; polls < POLL_LIMIT; polls++)
            if (int next = uniform(*next_claim()); next > number) {
                taken++;
                return next;
            }
        __trap();
        return end;
    }

  public:
    DEVICE Schedule(const moe_product &product, const Tables &tables)
        : product(product), tables(tables)
    {
        end = uniform(tables.span_starts[product.routing.experts]) * feature_tiles();
        if (product.balance && end > stride)
            stride = ceil_div(end, ceil_div(end, stride));
        if (number >= stride)
            number = end;
    }

    DEVICE bool claims() const
    {
        return !UP && product.claims;
    }

    // The tile that goes with a value of the counter. Each block's first is not claimed.
    DEVICE int claimed(int count) const
    {
        return stride + count;
    }

    // Where the number of the tile after this one is listed.
    DEVICE volatile int *next_claim() const
    {
        return tables.claims() + taken % LISTED_CLAIMS;
    }

    DEVICE bool done() const
    {
        return number >= end;
    }

    // Whether at most `count` tiles are left, where they are dealt in turn.
    DEVICE bool ends_within(int count) const
    {
        return number + count * stride >= end;
    }

    DEVICE void advance()
    {
        number = claims() ? await_claim() : number + stride;
    }

    DEVICE Tile tile()
    {
        seek_expert();
        int rows = uniform(tables.expert_rows[expert]);
        u32 spans = ceil_div(rows, BLOCK_M * CLUSTER);
        u32 within = number - uniform(tables.span_starts[expert]) * feature_tiles();
        u32 span = 0;
        if (spans > 1) {
            u32 band_start = within / (BAND_SPANS * feature_tiles()) * BAND_SPANS;
            u32 band_spans = min(u32(BAND_SPANS), spans - band_start);
            within -= band_start * feature_tiles();
            span = band_start + within % band_spans;
            within /= band_spans;
        }
        // The expert's rows are shared out evenly, in units of the instruction's.
        constexpr int UNIT = SPLIT ? 64 : 16;
        u32 units = ceil_div(rows, UNIT);
        u32 parts = spans * CLUSTER;
        u32 part = span * CLUSTER + blockIdx.x % CLUSTER;
        u32 each = units / parts;
        u32 longer = units % parts;
        int begin = min(int(part * each + min(part, longer)) * UNIT, rows);
        int count = min(int(each + (part < longer)) * UNIT, rows - begin);
        return {expert, int(within) * TILE_FEATURES, uniform(tables.row_starts[expert]) + begin,
                count, spans == 1 && product.evicts_weights};
    }
};
