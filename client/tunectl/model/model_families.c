#include "client/tunectl/model/model_families.h"

#include <inttypes.h>
#include <string.h>

#include "client/tunectl/model/model_fields.h"
#include "schema/dtype.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

/* The first of `names` that is not 0, or 0. */
static bool read_size(const gt_model_reader *reader, const char *const *names, int64_t *size)
{
    for (*size = 0; *names && !*size; names++) {
        const cJSON *item = gt_model_field(reader, *names);
        if (item && (!gt_model_count(item, size) || *size > INT32_MAX))
            return gt_fail_at(&reader->file, item, reader->error,
                              "%s must be one positive integer below 2^31 for all layers; or give "
                              "the op's axes in place of --model",
                              *names);
    }
    return true;
}

static bool is_dtype(const char *spelling, const char *name)
{
    return gt_dtype_find(spelling) == gt_dtype_find(name);
}

static cJSON *add_shape(cJSON *shapes)
{
    cJSON *shape = gt_must(cJSON_CreateObject());
    cJSON_AddItemToArray(shapes, shape);
    return shape;
}

static const char *const *head_fields(const gt_model_reader *reader)
{
    static const char *const pure[] = {"head_dim", NULL};
    static const char *const hybrid[] = {"mamba_head_dim", "mamba_d_head", "mamba_headdim", NULL};
    return strcmp(gt_model_text(reader, "model_type"), "mamba2") == 0 ? pure : hybrid;
}

bool gt_model_has_mamba(const gt_model_reader *reader)
{
    const char *const *name = head_fields(reader);
    while (*name && !gt_model_field(reader, *name))
        name++;
    return *name;
}

/* Splitting a layer divides its heads, which the table's rows count. */
static bool read_mamba(const gt_model_reader *reader, cJSON *shapes)
{
    const char *type = gt_model_text(reader, "model_type");
    int64_t width = 0, depth = 0;
    if (!read_size(reader, head_fields(reader), &width) ||
        !read_size(reader, WORDS("ssm_state_size", "mamba_d_state", "state_size"), &depth))
        return false;
    if (!width || !depth)
        return gt_fail(reader->error,
                       "%s: found no Mamba-2 layers, which have sizes such as mamba_head_dim and "
                       "ssm_state_size; if it has some, give headdim=N dstate=N cache_dtype=T in "
                       "place of --model",
                       reader->path);
    /* vLLM keeps the state in the model's 16 bits, but for Nemotron-H. */
    const char *stated = gt_model_text(reader, "mamba_ssm_cache_dtype");
    bool wide = strncmp(type, "nemotron_h", 10) == 0 && (!*stated || is_dtype(stated, "fp32"));
    cJSON *shape = add_shape(shapes);
    gt_json_set(shape, "headdim", gt_json_from_int(width));
    gt_json_set(shape, "dstate", gt_json_from_int(depth));
    cJSON_AddStringToObject(shape, "cache_dtype", wide ? "fp32" : "fp16");
    return true;
}

/* A linear layer on one GPU. Fused layers have a slice for each part, and go by the widest. */
typedef struct {
    int64_t inputs, outputs;
    int slices;
} linear_layer;

static bool read_lora(const gt_model_reader *reader, bool shrink, int64_t tp, cJSON *shapes)
{
    int64_t hidden = 0, heads = 0, head = 0, experts = 0, inner = 0;
    if (!read_size(reader, WORDS("hidden_size"), &hidden) ||
        !read_size(reader, WORDS("num_attention_heads"), &heads) ||
        !read_size(reader, WORDS("head_dim"), &head) ||
        !read_size(reader, gt_model_expert_counts, &experts))
        return false;
    if (!hidden || !heads || gt_model_field(reader, "kv_lora_rank"))
        return gt_fail(reader->error,
                       "%s: only plain attention, with hidden_size and num_attention_heads, is "
                       "understood; give hidden=N slices=N in place of --model",
                       reader->path);
    int64_t queries = heads * (head ? head : hidden / heads);
    /* Adapters on experts run another kernel. */
    if (!experts && !read_size(reader, WORDS("intermediate_size"), &inner))
        return false;
    if (heads % tp != 0 || inner % tp != 0)
        return gt_fail(reader->error,
                       "%s: its heads or its intermediate_size do not divide by tp %" PRId64,
                       reader->path, tp);
    const linear_layer layers[] = {{hidden, queries / tp, 3},
                                   {queries / tp, hidden, 1},
                                   {hidden, inner / tp, 2},
                                   {inner / tp, hidden, 1}};
    bool half = is_dtype(gt_model_text(reader, "dtype"), "fp16") ||
                is_dtype(gt_model_text(reader, "torch_dtype"), "fp16");
    for (const linear_layer *layer = layers; layer < layers + GT_COUNT(layers); layer++) {
        if (!layer->inputs || !layer->outputs)
            continue;
        cJSON *shape = add_shape(shapes);
        gt_json_set(shape, "hidden", gt_json_from_int(shrink ? layer->inputs : layer->outputs));
        gt_json_set(shape, "slices", gt_json_from_int(layer->slices));
        cJSON_AddStringToObject(shape, "dtype", half ? "fp16" : "bf16");
    }
    return true;
}

cJSON *gt_model_family_shapes(const char *model, const char *op, int64_t tp, gt_error *error)
{
    gt_model_reader reader = {.error = error};
    cJSON *shapes = gt_must(cJSON_CreateArray());
    bool ok = gt_model_reader_open(&reader, model) &&
              (strcmp(op, "vllm_ssu") == 0
                   ? read_mamba(&reader, shapes)
                   : read_lora(&reader, strcmp(op, "vllm_lora_shrink") == 0, tp, shapes));
    gt_model_reader_close(&reader);
    if (ok)
        return shapes;
    cJSON_Delete(shapes);
    return NULL;
}
