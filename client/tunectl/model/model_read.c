/* The sizes of the expert layer. Models keep inventing spellings, so a field that might matter and
 * is not known here stops the reading, and whatever is assumed goes into the notes. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "client/tunectl/model/model_activation.h"
#include "client/tunectl/model/model_dtype.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

static const char *const TOPK[] = {"num_experts_per_tok",
                                   "num_experts_per_token",
                                   "experts_per_token",
                                   "top_k_experts",
                                   "moe_topk",
                                   "moe_top_k",
                                   "moe_k",
                                   "num_selected_experts",
                                   "n_activated_experts",
                                   "moe_num_active_primary_experts",
                                   NULL};
static const char *const SHARED[] = {"n_shared_experts", "num_shared_experts",
                                     "moe_num_shared_experts", NULL};
static const char *const SHARED_SIZE[] = {"shared_expert_intermediate_size",
                                          "moe_shared_expert_intermediate_size", NULL};
static const char *const EXPERT_INPUT[] = {"moe_latent_size", "routed_expert_hidden_size", NULL};
static const char *const HIDDEN[] = {"hidden_size", "d_model", "dim", NULL};
static const char *const EXPERT_SIZE[] = {"moe_intermediate_size",
                                          "expert_intermediate_size",
                                          "expert_ffn_hidden_size",
                                          "moe_ffn_hidden_size",
                                          "expert_hidden_dim",
                                          "moe_inter_dim",
                                          NULL};
static const char *const LAYER_SIZE[] = {"intermediate_size", "ffn_hidden_size", NULL};

/* Model types whose experts are known to have the size of the plain feed-forward layer. */
static const char *const ONE_SIZE[] = {"mixtral", "llama4",     "llama4_text", "gpt_oss",
                                       "phimoe",  "olmoe",      "granitemoe",  "jamba",
                                       "dbrx",    "minimax_m2", NULL};

static bool is_any(const char *name, const char *const *words)
{
    while (*words && strcmp(name, *words) != 0)
        words++;
    return *words;
}

static bool has_any(const char *name, const char *const *words)
{
    while (*words && !strcasestr(name, *words))
        words++;
    return *words;
}

/* How to give an axis on the command line, where it is not divided. */
static const char *advice_for(const char *axis)
{
    static const char *const advice[][2] = {
        {"experts", "experts=N, the number on each GPU (divided by ep)"},
        {"intermediate", "intermediate=N, the width on each GPU (divided by tp)"},
        {"topk", "topk=N"}};
    for (size_t i = 0; i < GT_COUNT(advice); i++)
        if (strcmp(axis, advice[i][0]) == 0)
            return advice[i][1];
    return "hidden=N";
}

typedef struct {
    int64_t value;     /* 0 if no spelling is there */
    const cJSON *item; /* the field behind it */
} size_field;

/* Within the innermost scope that has any of `names`, all of them must agree. */
static bool find_size(const gt_model_reader *reader, const char *const *names, const char *axis,
                      size_field *found)
{
    for (int i = 0; i < reader->scope_count && !found->value; i++) {
        for (const char *const *name = names; *name; name++) {
            const cJSON *item = gt_model_stated(reader->scopes[i], *name);
            int64_t value = 0;
            if (item && (!gt_model_count(item, &value) || value > INT32_MAX))
                return gt_fail_at(&reader->file, item, reader->error,
                                  "%s must be one positive integer below 2^31 for all layers; or "
                                  "add %s",
                                  *name, advice_for(axis));
            if (value && found->value && value != found->value)
                return gt_fail_at(&reader->file, item, reader->error,
                                  "%s is %" PRId64 " but %s is %" PRId64 "; choose with %s", *name,
                                  value, found->item->string, found->value, advice_for(axis));
            if (value)
                *found = (size_field){value, item};
        }
    }
    return true;
}

static bool is_unknown_expert_field(const cJSON *item)
{
    const char *name = item->string;
    bool numeric = cJSON_IsNumber(item) || (cJSON_IsArray(item) && cJSON_IsNumber(item->child));
    bool known = is_any(name, gt_model_expert_counts) || is_any(name, TOPK) ||
                 is_any(name, EXPERT_INPUT) || is_any(name, EXPERT_SIZE);
    bool harmless = has_any(name, WORDS("share", "dense", "group", "layer", "loss", "scal", "coef",
                                        "capacity", "norm", "drop", "jitter", "parallel", "period",
                                        "offset", "freq", "interval", "limit", "router_hidden"));
    return numeric && !known && !harmless && has_any(name, WORDS("expert", "moe"));
}

/* A size that repeats one that was read changes nothing, whichever of the two it means. */
static bool repeats_size(const gt_layer *layer, const cJSON *item)
{
    int64_t value = 0;
    return gt_model_count(item, &value) && value > 0 &&
           (value == layer->hidden ||
            (value == layer->intermediate && !has_any(item->string, WORDS("input", "latent"))));
}

/* The names of such fields that contain one of `words`, which the caller frees. */
static char *unknown_fields(const gt_model_reader *reader, const char *const *words)
{
    char *names = gt_format("%s", "");
    int count = 0;
    for (int i = 0; i < reader->scope_count; i++)
        for (const cJSON *item = reader->scopes[i]->child; item; item = item->next)
            if (is_unknown_expert_field(item) && has_any(item->string, words) &&
                !repeats_size(&reader->model->layer, item) && count++ < 8)
                gt_extend(&names, ", ", "%.60s", item->string);
    return names;
}

static bool explain_missing(const gt_model_reader *reader, const char *const *names,
                            const char *axis)
{
    char *unknown = unknown_fields(reader, WORDS(""));
    char *tried = gt_format("%s", "");
    for (const char *const *name = names; *name; name++)
        gt_extend(&tried, ", ", "%s", *name);
    if (*unknown)
        gt_error_set(reader->error,
                     "%s: none of %s is set, and these expert fields are not understood: %s; add "
                     "%s",
                     reader->file.path, tried, unknown, advice_for(axis));
    else if (names == gt_model_expert_counts)
        gt_error_set(reader->error,
                     "%s: this is a dense model, with no experts to tune: none of %s is set. If it "
                     "has experts, add experts=N topk=N",
                     reader->file.path, tried);
    else
        gt_error_set(reader->error, "%s: none of %s is set; add %s", reader->file.path, tried,
                     advice_for(axis));
    free(tried);
    free(unknown);
    return false;
}

static void note_fallback(const gt_model_reader *reader, const char *const *names,
                          const size_field *found)
{
    bool certain = names == LAYER_SIZE && is_any(gt_model_text(reader, "model_type"), ONE_SIZE);
    if (names != HIDDEN && !certain)
        gt_model_note(reader->model,
                      "taking %s=%" PRId64 " for the experts, as the config has no field "
                      "of their own",
                      found->item->string, found->value);
}

/* `fallback` holds the spellings that count only if none of `names` is set. */
static bool read_axis(const gt_model_reader *reader, const cJSON *given, const char *axis,
                      const char *const *names, const char *const *fallback, int64_t *value)
{
    if (cJSON_GetObjectItem(given, axis))
        return true;
    size_field found = {0};
    if (!find_size(reader, names, axis, &found))
        return false;
    if (found.value && names == EXPERT_INPUT)
        gt_model_note(reader->model, "the experts' input is %s=%" PRId64 ", not hidden_size",
                      found.item->string, found.value);
    if (!found.value && fallback) {
        if (!find_size(reader, fallback, axis, &found))
            return false;
        if (found.value)
            note_fallback(reader, fallback, &found);
    }
    *value = found.value;
    return found.value || explain_missing(reader, fallback == HIDDEN ? HIDDEN : names, axis);
}

/* An unknown size could be the experts' input or their width: only the user can tell. */
static bool check_unknown(const gt_model_reader *reader, const cJSON *given)
{
    char *sizes = unknown_fields(reader, WORDS("size", "dim", "width", "latent", "hidden", "ffn"));
    char *all = unknown_fields(reader, WORDS(""));
    bool ok = !*sizes || cJSON_GetObjectItem(given, "hidden") ||
              cJSON_GetObjectItem(given, "intermediate");
    if (!ok)
        gt_error_set(reader->error,
                     "%s: these expert fields are not understood, and may change the experts' "
                     "sizes: %s; say what holds with hidden=N or %s",
                     reader->file.path, sizes, advice_for("intermediate"));
    else if (*all)
        gt_model_note(reader->model, "ignoring expert fields that are not understood: %s", all);
    free(all);
    free(sizes);
    return ok;
}

static void copy_architecture(const cJSON *list, char out[GT_ARCHITECTURE_SIZE])
{
    const char *name = cJSON_GetStringValue(cJSON_GetArrayItem(list, 0));
    gt_copy(out, GT_ARCHITECTURE_SIZE, name ? name : "");
}

static void read_traits(const gt_model_reader *reader)
{
    gt_model *model = reader->model;
    copy_architecture(gt_json_get(reader->file.root, "architectures"), model->architecture);
    copy_architecture(gt_model_field(reader, "architectures"), model->text_architecture);
    for (const char *const *name = SHARED_SIZE; *name; name++)
        gt_json_int(gt_model_field(reader, *name), &model->shared_width);
    model->shared_experts = model->shared_width > 0;
    for (const char *const *name = SHARED; *name; name++)
        gt_json_int(gt_model_field(reader, *name), &model->shared_experts);
    gt_model_read_activation(reader);
}

/* Some dense models carry the expert fields of their family. */
static bool check_enabled(const gt_model_reader *reader, const cJSON *given)
{
    for (const char *const *name = WORDS("enable_moe_block", "is_moe"); *name; name++) {
        const cJSON *flag = gt_model_field(reader, *name);
        if (cJSON_IsFalse(flag) && !cJSON_GetObjectItem(given, "experts"))
            return gt_fail_at(&reader->file, flag, reader->error,
                              "this is a dense model, with no experts to tune: %s is false. If it "
                              "has experts, add experts=N",
                              *name);
    }
    return true;
}

static bool read_layer(gt_model_reader *reader, const cJSON *given, bool need_dtype)
{
    gt_model *model = reader->model;
    read_traits(reader);
    if (!check_enabled(reader, given) ||
        !read_axis(reader, given, "experts", gt_model_expert_counts, NULL, &model->layer.experts) ||
        !read_axis(reader, given, "topk", TOPK, NULL, &model->layer.topk) ||
        !read_axis(reader, given, "hidden", EXPERT_INPUT, HIDDEN, &model->layer.hidden) ||
        !read_axis(reader, given, "intermediate", EXPERT_SIZE, LAYER_SIZE,
                   &model->layer.intermediate) ||
        !check_unknown(reader, given))
        return false;
    if (gt_model_read_dtype(reader))
        return true;
    model->layer.quant = GT_QUANT_NONE;
    model->layer.zero_points = false;
    model->layer.block_n = model->layer.block_k = 0;
    return !need_dtype || cJSON_GetObjectItem(given, "dtype");
}

bool gt_model_read(const char *name, const cJSON *given, bool need_dtype, gt_model *model,
                   gt_error *error)
{
    *model = (gt_model){.notes = gt_must(cJSON_CreateArray())};
    gt_error cause = {""};
    gt_model_reader reader = {.model = model, .error = &cause};
    bool ok = gt_model_reader_open(&reader, name) && read_layer(&reader, given, need_dtype);
    gt_model_reader_close(&reader);
    return ok || gt_fail(error, "%s", cause.message);
}
