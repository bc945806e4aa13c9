#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "client/tunectl/io/text_map.h"
#include "client/tunectl/tables/moe_name.h"
#include "client/tunectl/tables/moe_table.h"
#include "schema/choices.h"
#include "schema/dtype.h"
#include "schema/fields_json.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

enum { TILE_KEYS = 4 };

const char *const gt_moe_keys[] = {"BLOCK_SIZE_M",
                                   "BLOCK_SIZE_N",
                                   "BLOCK_SIZE_K",
                                   "GROUP_SIZE_M",
                                   "num_warps",
                                   "num_stages",
                                   NULL};

typedef struct {
    const gt_json_file *file;
    const gt_import_options *options;
    gt_import *import;
    gt_error *error;
    const char *op;
    bool sglang;
    gt_moe_name name;
    char target[2 * GT_DEVICE_NAME_SIZE];
    gt_shape axes; /* all but tokens */
    int64_t triton;
    const cJSON *stamp; /* the file's "triton_version", or NULL */
    gt_text_map sizes;  /* the token counts so far */
} moe_reader;

static bool any_row_has(const gt_json_file *file, const char *key)
{
    for (const cJSON *row = file->root->child; row; row = row->next)
        if (gt_json_get(row, key))
            return true;
    return false;
}

bool gt_is_other_kernels_table(const char *path)
{
    const char *name = gt_base_name(path);
    gt_moe_name parsed;
    gt_moe_name_parse(name, &parsed, NULL);
    char *inside = gt_moe_name_find(name);
    bool ours = parsed.experts || inside || strncasecmp(name, "E=", 2) == 0;
    free(inside);
    /* Most are named by keys too, but not by E and N. vLLM's LoRA tables are named by their op. */
    return !ours && (strstr(name, "K=") || strcasestr(name, "device_name") ||
                     strstr(name, "device=") || strstr(name, "_SHRINK") || strstr(name, "_EXPAND"));
}

bool gt_moe_recognises(const gt_json_file *file)
{
    const char *name = gt_base_name(file->path);
    return strcasestr(name, "device_name") || strncmp(name, "E=", 2) == 0 ||
           any_row_has(file, "BLOCK_SIZE_M");
}

bool gt_moe_recognises_sglang(const gt_json_file *file)
{
    const char *text = gt_base_name(file->path);
    if (!gt_moe_recognises(file))
        return false;
    if (gt_triton_folder_version(file->path))
        return true;
    gt_moe_name name;
    gt_moe_name_parse(text, &name, NULL);
    if (gt_json_get(file->root, "triton_version") || *name.backend)
        return false;
    if (name.block_n)
        return strstr(text, ", ") || strstr(text, "%20");
    return name.per_channel || name.down || any_row_has(file, "USE_TMA");
}

/* A local GPU's own name where the engine would spell it so, as with the H200 NVL. */
static void choose_target(moe_reader *self)
{
    gt_copy(self->target, sizeof self->target, self->name.device);
    for (char *at = self->target; (at = strchr(at, '_'));)
        *at = ' ';
    const cJSON *gpu = NULL;
    cJSON_ArrayForEach(gpu, self->options->gpus)
    {
        char device[GT_DEVICE_NAME_SIZE];
        if (gt_moe_device(gpu->valuestring, self->sglang, device) &&
            strcmp(device, self->name.device) == 0)
            gt_copy(self->target, sizeof self->target, gpu->valuestring);
    }
}

static bool read_name(moe_reader *self)
{
    const char *path = self->file->path;
    const char *target = self->options->target;
    gt_error *error = self->error;
    if (!gt_moe_name_parse(gt_base_name(path), &self->name, error))
        return gt_fail(error,
                       "%s: the file's name does not say what the table is for: %s; rename it "
                       "like E=8,N=1792,device_name=NVIDIA_H200.json",
                       path, error->message);
    if (target && !gt_moe_device(target, self->sglang, self->name.device))
        return gt_fail(error, "%s: a table's name cannot hold the target '%.80s'", path, target);
    if (!*self->name.device)
        return gt_fail(error,
                       "%s: the device_name in the file's name is empty, so the table belongs to "
                       "no GPU; name one with --target, or rename the file",
                       path);
    if (target)
        gt_copy(self->target, sizeof self->target, target);
    else
        choose_target(self);
    return true;
}

static void set_int(moe_reader *self, const char *axis, int64_t value)
{
    gt_fields_set(&self->axes, axis, gt_value_int(value), NULL);
}

static void set_bool(moe_reader *self, const char *axis, bool value)
{
    gt_fields_set(&self->axes, axis, gt_value_bool(value), NULL);
}

static void set_text(moe_reader *self, const char *axis, const char *text)
{
    gt_value value;
    if (gt_value_text(text, &value, NULL))
        gt_fields_set(&self->axes, axis, value, NULL);
}

static void axes_from_name(moe_reader *self)
{
    const gt_moe_name *name = &self->name;
    set_int(self, "experts", name->experts);
    set_int(self, "intermediate", name->intermediate);
    set_int(self, "block_n", name->block_n);
    set_int(self, "block_k", name->block_k);
    if (*name->dtype)
        set_text(self, "dtype", strcmp(name->dtype, "fp8_w8a8") == 0 ? "fp8_e4m3" : name->dtype);
    if (name->per_channel)
        set_bool(self, "per_channel_quant", true);
    if (*name->backend)
        set_text(self, "backend", name->backend);
    if (name->down)
        set_text(self, "product", "down");
}

static bool is_half(const char *dtype)
{
    return dtype && (strcmp(dtype, "bf16") == 0 || strcmp(dtype, "fp16") == 0);
}

static bool axes_from_model(moe_reader *self, const gt_model *model)
{
    gt_layer layer;
    if (!gt_moe_name_layer(&self->name, self->sglang, model, &layer, self->error)) {
        self->import->other_model = true;
        return gt_fail(self->error, "%s: %s", self->file->path, self->error->message);
    }
    if (layer.topk)
        set_int(self, "topk", layer.topk);
    if (layer.global_experts)
        set_int(self, "global_experts", layer.global_experts);
    if (layer.ungated)
        set_bool(self, "gated", false);
    if (layer.quant == GT_QUANT_CHANNEL)
        set_bool(self, "per_channel_quant", true);
    if (layer.hidden)
        set_int(self, "hidden", layer.hidden);
    if (!*self->name.dtype && layer.dtype)
        set_text(self, "dtype", layer.dtype);
    return true;
}

static bool disagree(moe_reader *self, const char *axis, const char *text)
{
    self->import->other_model = true;
    return gt_fail(self->error, "%s: the file's name rules out %s=%.40s", self->file->path, axis,
                   text);
}

static bool give_dtype(moe_reader *self, const char *text)
{
    const gt_dtype *dtype = gt_dtype_find(text);
    const char *name = dtype ? dtype->name : text;
    if (!*self->name.dtype && is_half(name))
        set_text(self, "dtype", name);
    return strcmp(gt_fields_text(&self->axes, "dtype", ""), name) == 0 ||
           strcmp(self->name.dtype, name) == 0 || disagree(self, "dtype", text);
}

static bool give_switch(moe_reader *self, const char *axis, const char *text)
{
    gt_value value;
    if (!gt_value_parse(text, &value, NULL) || value.kind == GT_TEXT)
        return gt_fail(self->error, "%s: %s=%.40s is not true or false", self->file->path, axis,
                       text);
    /* vLLM's names do not tell a scale per channel from one per tensor. */
    bool on = value.number != 0;
    bool open = !self->sglang && *self->name.dtype && !self->name.block_n;
    if (strcmp(axis, "per_channel_quant") == 0 && !open && on != self->name.per_channel)
        return disagree(self, axis, text);
    set_bool(self, axis, on);
    return true;
}

static bool give_axis(moe_reader *self, const char *typed, const char *text)
{
    static const char *const sizes[] = {"hidden",       "topk",    "global_experts", "experts",
                                        "intermediate", "block_n", "block_k"};
    if (gt_equal_nocase(typed, "dtype"))
        return give_dtype(self, text);
    static const char *const switches[] = {"gated", "per_channel_quant"};
    gt_choices choices = {.typed = typed};
    for (size_t i = 0; i < GT_COUNT(switches); i++) {
        gt_choices_offer(&choices, switches[i]);
        if (gt_equal_nocase(typed, switches[i]))
            return give_switch(self, switches[i], text);
    }
    for (size_t i = 0; i < GT_COUNT(sizes); i++) {
        gt_choices_offer(&choices, sizes[i]);
        if (!gt_equal_nocase(typed, sizes[i]))
            continue;
        bool in_name = i >= 3;
        int64_t value = 0;
        if (!gt_parse_int(text, &value) || (!in_name && value <= 0))
            return gt_fail(self->error, "%s: %s=%.40s is not a positive integer", self->file->path,
                           sizes[i], text);
        if (in_name && value != gt_fields_int(&self->axes, sizes[i], 0))
            return disagree(self, sizes[i], text);
        set_int(self, sizes[i], value);
        return true;
    }
    gt_choices_offer(&choices, "dtype");
    return gt_fail(self->error, "%s: unknown axis '%.60s' for a table; %s", self->file->path, typed,
                   gt_choices_advice(&choices));
}

static bool read_axes(moe_reader *self)
{
    const gt_moe_name *name = &self->name;
    axes_from_name(self);
    if (self->options->model && !axes_from_model(self, self->options->model))
        return false;
    for (const cJSON *axis = self->options->given->child; axis; axis = axis->next)
        if (!give_axis(self, axis->string, axis->valuestring))
            return false;
    self->import->warning = gt_moe_name_unread(name);
    bool tunable = *name->dtype && !is_half(name->dtype) ? strcmp(name->dtype, "fp8_w8a8") == 0
                                                         : !name->block_n;
    if (!tunable || (name->per_channel && (name->block_n || !*name->dtype)) || *name->backend ||
        name->down)
        self->import->hint = "they are for a variant of the kernel that is not tuned here";
    else if (!gt_fields_get(&self->axes, "hidden") || !gt_fields_get(&self->axes, "topk"))
        self->import->hint = "their names lack the hidden size and top-k; add --model PATH, or "
                             "hidden=N topk=N";
    return true;
}

/* How many of gt_moe_keys a row needs. Variants of the kernel choose some tiles themselves. */
static int required_keys(const gt_moe_name *name)
{
    if (*name->backend || name->down)
        return 0;
    return strstr(name->dtype, "int4") || strstr(name->device, "Intel") ? 1 : TILE_KEYS;
}

static bool check_config(const moe_reader *self, const cJSON *item)
{
    if (!cJSON_IsObject(item) || !item->child)
        return gt_fail_at(self->file, item, self->error,
                          "the row for %s tokens must be an object of settings", item->string);
    int required = required_keys(&self->name);
    for (int i = 0; gt_moe_keys[i]; i++) {
        const char *key = gt_moe_keys[i];
        int least = strcmp(key, "num_stages") != 0;
        if (!gt_json_get(item, key) && i < required)
            return gt_fail_at(self->file, item, self->error, "the row for %s tokens lacks %s",
                              item->string, key);
        if (gt_json_get(item, key) && gt_json_whole(item, key, -1) < least)
            return gt_fail_at(self->file, gt_json_get(item, key), self->error,
                              "%s must be an integer from %d, without quotes", key, least);
    }
    return true;
}

static bool read_tokens(moe_reader *self, const cJSON *item, int64_t *tokens)
{
    char word[32];
    bool fits = gt_copy(word, sizeof word, item->string + strspn(item->string, " "));
    for (size_t end = strlen(word); end > 0 && word[end - 1] == ' ';)
        word[--end] = '\0';
    if (!fits || !gt_parse_int(word, tokens) || *tokens <= 0)
        return gt_fail_at(self->file, item, self->error,
                          "the key \"%.60s\" is not a token count, a positive integer",
                          item->string);
    void **seen = gt_text_map_slot(&self->sizes, gt_format("%" PRId64, *tokens));
    if (*seen)
        return gt_fail_at(self->file, item, self->error, "%" PRId64 " tokens are given twice",
                          *tokens);
    *seen = self;
    return true;
}

static bool read_row(moe_reader *self, const cJSON *item)
{
    gt_import *import = self->import;
    int64_t tokens = 0;
    if (!read_tokens(self, item, &tokens) || !check_config(self, item))
        return false;
    cJSON *row = gt_import_add(import, self->file, item, self->op, self->target, self->error);
    if (!row)
        return false;
    set_int(self, "tokens", tokens);
    gt_json_set(row, "shape", gt_json_from_fields(&self->axes));
    gt_copy_flat_members(item, cJSON_GetObjectItem(row, "config"));
    cJSON_AddBoolToObject(row, "partial", import->hint != NULL);
    cJSON_AddNumberToObject(row, "rank", (double)self->triton);
    cJSON *provenance = cJSON_GetObjectItem(row, "provenance");
    cJSON_AddNumberToObject(provenance, "position", (double)import->count);
    gt_json_set(provenance, "row", gt_json_copy(item));
    gt_json_set(provenance, "triton_version", gt_json_copy(self->stamp));
    return true;
}

bool gt_moe_read(const gt_file_format *format, const gt_json_file *file,
                 const gt_import_options *options, gt_import *import, gt_error *error)
{
    moe_reader self = {.file = file,
                       .options = options,
                       .import = import,
                       .error = error,
                       .op = format->op,
                       .sglang = format->engine->sglang,
                       .stamp = gt_json_get(file->root, "triton_version")};
    if (self.sglang)
        self.triton = gt_triton_folder_version(file->path);
    if (self.sglang && !self.triton)
        self.triton = gt_triton_version(gt_json_text(file->root, "triton_version", ""));
    if (!read_name(&self) || !read_axes(&self))
        return false;
    import->merge = "replace";
    import->source = gt_moe_source_print(&self.name, self.sglang, self.triton);
    bool ok = true;
    for (const cJSON *item = file->root->child; ok && item; item = item->next)
        ok = item == self.stamp || read_row(&self, item);
    gt_text_map_free(&self.sizes);
    return ok &&
           (import->count > 0 || gt_fail_at(file, file->root, error, "the table has no rows"));
}
