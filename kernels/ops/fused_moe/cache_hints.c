#include "kernels/ops/fused_moe/cache_hints.h"

#include "kernels/ops/fused_moe/packing.h"
#include "schema/util/integers.h"

enum { KIB = 1024, MIB = 1024 * KIB, MOST_ROWS_BOUND_BY_WEIGHTS = 100 };

/* Which experts are busy is not known yet, so it is a guess, made only where many are. L2 delivers
 * little faster than HBM, so pieces gain time only if they lie thinly among weights still in HBM.
 * Small pieces do that best, but take longer to ask for than a block's own sort. */
moe_prefetch gt_moe_prefetch(const gt_moe_shape *shape, bool after_route)
{
    double rows = gt_moe_mean_rows(shape);
    if (rows < 0.25 || rows > MOST_ROWS_BOUND_BY_WEIGHTS)
        return (moe_prefetch){0};
    bool fine = after_route && rows >= 1;
    int piece = fine ? 4 * KIB : 64 * KIB;
    int64_t all = shape->experts * (int64_t)gt_moe_matrix_bytes(shape, true) / piece;
    int64_t pieces = gt_smaller((fine ? 24 : 16) * MIB / piece, all / 8);
    int64_t spacing = gt_smaller(all / gt_larger(pieces, 1), 16);
    return (moe_prefetch){(int)pieces, piece, (int)spacing * piece};
}

/* That leaves L2 to the results. It costs time if they are several times as large as L2. */
bool gt_moe_evicts_down_weights(const gt_moe_shape *shape)
{
    return 2LL * shape->tokens * shape->topk * shape->hidden < 100LL * MIB;
}
