/* From a lookup to a plan. It joins libgputune and libgputune-kernels, neither of which needs the
 * other; link both. */
#ifndef GPUTUNE_TUNED_H
#define GPUTUNE_TUNED_H

#include <gputune.h>
#include <gputune_kernels.h>

/* As gputune_plan_create, for what gputune_lookup wrote, and from the compiled kernels of the
 * handle's daemon. After a miss that is the op's default. Returns a GPUTUNE_KERNELS_ code. */
static inline int gputune_plan_tuned(const gputune *gt, const char *op, const char *shape,
                                     const gputune_config *config, gputune_plan **plan)
{
    char text[sizeof config->packed + 1];
    gputune_format(config, text, sizeof text);
    return gputune_plan_create(op, shape, text, gputune_cache_dir(gt), plan);
}

#endif
