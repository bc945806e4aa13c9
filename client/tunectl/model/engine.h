/* Each engine's own rules for a model, from vLLM 0.35 and SGLang 1.0. */
#pragma once

#include "client/tunectl/model/model.h"

/* `ep` is 1 without expert parallelism. The GPUs of `tp` include those of `ep`. */
typedef struct {
    int64_t tp, ep;
} gt_split;

/* An architecture whose shared expert runs as one more routed expert. */
typedef struct {
    const char *architecture;
    int64_t experts; /* only with this many, unless 0 */
    bool under_ep;   /* also under expert parallelism */
} gt_fusion;

typedef struct {
    const char *name; /* of its Python package, and of its format */
    const char *title;
    const char *op;
    const char *pair_op;         /* tunes a table together with its _down table */
    const char *folder_variable; /* names a folder of the user's tables */
    const char *triton_flag;     /* makes it run the kernel that reads them */
    const char *python_variable, *source_variable;
    const char
        *shipped_folders[3]; /* of its own tables, in its package; the newest release's first */
    bool sglang;
    bool uneven_experts; /* ep need not divide the experts */
    bool tp_within_ep;   /* tp may exceed ep, and then divides each expert too */
    bool (*refine)(gt_layer *layer, int64_t ways); /* makes blocks fit a share, if it can */
    const gt_fusion *fusions;                      /* ends with a NULL architecture */
} gt_engine;

enum { GT_VLLM, GT_SGLANG, GT_ENGINE_COUNT };
enum { GT_MAX_SHARES = 2 };

extern const gt_engine gt_engines[GT_ENGINE_COUNT];
extern const gt_engine *const gt_vllm, *const gt_sglang;

/* The engine whose kernel the op is, or NULL. */
const gt_engine *gt_engine_of(const char *op);

/* Fails if the engine's kernels for the layer's format read no table. `engine` may be NULL. */
bool gt_engine_reads_tables(const gt_engine *engine, const gt_layer *layer, gt_error *why);

/* The layers that the GPUs run when `whole` is split: two where the experts divide unevenly. Sizes
 * that are 0 stay so. With no engine, any split that one of them has is allowed. Returns how many;
 * if none, `why` says why. Adds to the model's notes. */
int gt_engine_split(const gt_engine *engine, const gt_model *model, const gt_layer *whole,
                    gt_split split, gt_layer shares[GT_MAX_SHARES], gt_error *why);

/* Why the engine may not run its Triton kernel for the layer, or NULL. `device` may be "". */
const char *gt_engine_other_backend(const gt_engine *engine, const gt_layer *layer,
                                    const char *device);
