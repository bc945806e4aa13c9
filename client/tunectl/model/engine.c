#include "client/tunectl/model/engine.h"

#include <inttypes.h>
#include <string.h>

#include "schema/util/integers.h"

enum { LEAST_BLOCK = 32 }; /* the depth of an fp8 MMA */

static int64_t gcd(int64_t a, int64_t b)
{
    return b ? gcd(b, a % b) : a;
}

/* refine_fp8_moe_block_shape: one square block for both products. */
static bool refine_as_vllm(gt_layer *layer, int64_t ways)
{
    (void)ways;
    int64_t side =
        gcd(gcd(layer->block_n, layer->block_k), gcd(layer->intermediate, layer->hidden));
    if (side < LEAST_BLOCK)
        return false;
    layer->block_n = layer->block_k = side;
    return true;
}

/* _tp_refined_moe_block_sizes: each product's block shrinks along the split alone. A table is
 * named after the first product's. */
static bool refine_as_sglang(gt_layer *layer, int64_t ways)
{
    int64_t common = gcd(layer->intermediate * ways, layer->hidden);
    if (common % layer->block_n != 0 || common % layer->block_k != 0 ||
        gcd(layer->block_k, layer->intermediate) < LEAST_BLOCK)
        return false;
    layer->block_n = gcd(layer->block_n, layer->intermediate);
    return true;
}

/* Each model's shared_experts_fusion_disable_reason, on NVIDIA GPUs. */
static const gt_fusion SGLANG_FUSIONS[] = {
    {"DeepseekV3ForCausalLM", .experts = 256},
    {"GlmMoeDsaForCausalLM", .experts = 256},
    {"Dots3NoteForCausalLM", .experts = 256},
    {.architecture = "Glm4MoeForCausalLM"},
    {.architecture = "Glm4MoeLiteForCausalLM"},
    {.architecture = "Glm4vMoeForConditionalGeneration"},
    {.architecture = "Glm5NextForConditionalGeneration"},
    {.architecture = "MiniCPM5ForCausalLM"},
    {.architecture = "MiniMaxM3SparseForCausalLM"},
    {.architecture = "MiniMaxM3SparseForConditionalGeneration"},
    {"BailingMoeV3ForCausalLM", .under_ep = true},
    {"BailingMoeV3VLForConditionalGeneration", .under_ep = true},
    {"Qwen3NextForCausalLM", .under_ep = true},
    {0},
};

const gt_engine gt_engines[GT_ENGINE_COUNT] = {
    {.name = "vllm",
     .title = "vLLM",
     .op = "vllm_moe",
     .pair_op = "vllm_moe_pair",
     .folder_variable = "VLLM_TUNED_CONFIG_FOLDER",
     .triton_flag = "--moe-backend triton",
     .python_variable = "GPUTUNE_VLLM_PYTHON",
     .source_variable = "GPUTUNE_VLLM_SOURCE",
     .shipped_folders = {"model_executor/layers/fused_moe/configs"},
     .uneven_experts = true,
     .refine = refine_as_vllm},
    {.name = "sglang",
     .title = "SGLang",
     .op = "sglang_moe",
     .pair_op = "sglang_moe_pair",
     .folder_variable = "SGLANG_MOE_CONFIG_DIR",
     .triton_flag = "--moe-runner-backend triton",
     .python_variable = "GPUTUNE_SGLANG_PYTHON",
     .source_variable = "GPUTUNE_SGLANG_SOURCE",
     .shipped_folders = {"srt/layers/moe/moe_runner/triton_utils/configs",
                         "srt/layers/moe/fused_moe_triton/configs"},
     .sglang = true,
     .tp_within_ep = true,
     .refine = refine_as_sglang,
     .fusions = SGLANG_FUSIONS},
};
const gt_engine *const gt_vllm = &gt_engines[GT_VLLM], *const gt_sglang = &gt_engines[GT_SGLANG];

static const gt_engine ANY_ENGINE = {
    .title = "The engine", .uneven_experts = true, .tp_within_ep = true, .refine = refine_as_vllm};

bool gt_engine_reads_tables(const gt_engine *engine, const gt_layer *layer, gt_error *why)
{
    return !engine || !gt_quant_group(layer->quant) ||
           gt_fail(why,
                   "the model's experts are stored in 4 bits (%s), for which %s reads no table",
                   gt_layer_weights(layer), engine->title);
}

const gt_engine *gt_engine_of(const char *op)
{
    for (int i = 0; i < GT_ENGINE_COUNT; i++)
        if (strcmp(gt_engines[i].op, op) == 0 || strcmp(gt_engines[i].pair_op, op) == 0)
            return &gt_engines[i];
    return NULL;
}

static bool fuses(const gt_engine *engine, const gt_model *model, gt_split split)
{
    if (model->shared_experts != 1 || (model->shared_width && model->layer.intermediate &&
                                       model->shared_width != model->layer.intermediate))
        return false;
    for (const gt_fusion *rule = engine->fusions; rule && rule->architecture; rule++)
        if (strcmp(rule->architecture, model->architecture) == 0 ||
            strcmp(rule->architecture, model->text_architecture) == 0)
            return (!rule->experts || rule->experts == model->layer.experts) &&
                   (split.ep == 1 || rule->under_ep);
    return false;
}

static bool check_split(const gt_engine *engine, const gt_layer *whole, gt_split split,
                        gt_error *why)
{
    if (split.ep > 1 && split.tp > split.ep && !engine->tp_within_ep)
        return gt_fail(why,
                       "under expert parallelism %s spreads whole experts over all %" PRId64
                       " GPUs of tp; give --ep %" PRId64,
                       engine->title, split.tp, split.tp);
    if (split.tp % split.ep != 0 && (engine->sglang || split.ep % split.tp != 0))
        return gt_fail(why, "tp %" PRId64 " does not divide by ep %" PRId64, split.tp, split.ep);
    if (whole->experts % split.ep != 0 && !(engine->uneven_experts && whole->experts > split.ep))
        return gt_fail(why, "the number of experts %" PRId64 " does not divide by ep %" PRId64,
                       whole->experts, split.ep);
    return true;
}

static bool fit_blocks(const gt_engine *engine, const gt_model *model, gt_layer *layer,
                       int64_t ways, gt_error *why)
{
    const gt_layer before = *layer;
    if (layer->quant != GT_QUANT_BLOCK ||
        (layer->intermediate % layer->block_n == 0 && layer->intermediate % layer->block_k == 0))
        return true;
    if (!model->refinable || !engine->refine(layer, ways))
        return gt_fail(why,
                       "each GPU's intermediate size %" PRId64
                       " does not divide by the block shape [%" PRId64 ", %" PRId64
                       "] (weight_block_size), and the engine cannot refine it",
                       layer->intermediate, layer->block_n, layer->block_k);
    gt_model_note(
        model,
        "for an intermediate size of %" PRId64 " the engine refines the blocks of [%" PRId64
        ", %" PRId64 "] to [%" PRId64 ", %" PRId64 "]",
        layer->intermediate, before.block_n, before.block_k, layer->block_n, layer->block_k);
    return true;
}

/* A group of the down product's weights cannot lie on two GPUs. */
static bool fit_groups(const gt_model *model, gt_layer *layer, gt_error *why)
{
    int64_t group = gt_quant_group(layer->quant), share = layer->intermediate;
    if (!group || !model->layer.intermediate)
        return true;
    if (share % group != 0 && !model->splits_by_groups)
        return gt_fail(why,
                       "each GPU's intermediate size %" PRId64
                       " does not divide into the groups of %" PRId64
                       " that share a scale in %s; try a smaller --tp, or --ep",
                       share, group, gt_layer_weights(layer));
    int64_t multiple = gt_quant_multiple(layer->quant);
    layer->intermediate = gt_ceil_div(share, multiple) * multiple;
    if (layer->intermediate != share)
        gt_model_note(model,
                      "each GPU's intermediate size %" PRId64
                      " is padded with zero weights to %" PRId64,
                      share, layer->intermediate);
    return true;
}

int gt_engine_split(const gt_engine *engine, const gt_model *model, const gt_layer *whole,
                    gt_split split, gt_layer shares[GT_MAX_SHARES], gt_error *why)
{
    engine = engine ? engine : &ANY_ENGINE;
    gt_layer share = *whole;
    int64_t ways = split.tp > split.ep ? split.tp / split.ep : 1;
    if (!check_split(engine, whole, split, why))
        return 0;
    if (model->layer.intermediate % ways != 0)
        return gt_fail(why, "the intermediate size %" PRId64 " does not divide by tp %" PRId64 "%s",
                       whole->intermediate, ways, split.ep > 1 ? " (tp over ep)" : "");
    if (model->layer.intermediate)
        share.intermediate /= ways;
    if (!fit_blocks(engine, model, &share, ways, why) || !fit_groups(model, &share, why))
        return 0;
    int fused = whole->experts && fuses(engine, model, split);
    if (fused)
        gt_model_note(model, "SGLang fuses this model's shared expert, which adds 1 to experts and "
                             "topk; if you disable that, give experts=N topk=N");
    share.experts = whole->experts / split.ep + fused;
    share.topk += share.topk ? fused : 0;
    share.global_experts = split.ep > 1 ? whole->experts + fused : 0;
    bool uneven = whole->experts % split.ep != 0;
    shares[0] = shares[1] = share;
    shares[0].experts += uneven;
    return 1 + uneven;
}

static bool names_any(const char *device, const char *const *names)
{
    while (*names && !strstr(device, *names))
        names++;
    return *names;
}

static const char *other_backend_of_vllm(const gt_layer *layer, const char *device)
{
    bool hopper = names_any(device, (const char *const[]){"H100", "H20", "H800", NULL});
    if (!layer->quant)
        return hopper || !*device ? "on Hopper GPUs it prefers FlashInfer for bf16 and fp16" : NULL;
    if (layer->quant == GT_QUANT_CHANNEL)
        return "for fp8 with a scale per channel it prefers CUTLASS";
    if (!hopper && *device)
        return "for fp8 on this GPU it may prefer Marlin or FlashInfer";
    if (layer->quant != GT_QUANT_BLOCK)
        return "for fp8 with static activation scales it prefers FlashInfer";
    /* Only Triton takes refined blocks. */
    return layer->global_experts && layer->block_n == 128
               ? "for fp8 under expert parallelism it prefers FlashInfer"
               : NULL;
}

const char *gt_engine_other_backend(const gt_engine *engine, const gt_layer *layer,
                                    const char *device)
{
    if (names_any(device, (const char *const[]){"B100", "B200", "B300", NULL}))
        return "on Blackwell GPUs it prefers FlashInfer";
    if (strstr(device, "AMD"))
        return "on AMD GPUs it prefers AITER where that is enabled";
    if (!engine->sglang)
        return other_backend_of_vllm(layer, device);
    if (layer->ungated)
        return "for Nemotron-H it prefers FlashInfer";
    return layer->global_experts && layer->quant ? "with DeepEP it prefers DeepGEMM" : NULL;
}
