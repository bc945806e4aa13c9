#include "client/tunectl/tables/family.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "client/tunectl/io/text_file.h"
#include "schema/fields.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

enum { MAX_SLICES = 16 };

/* What lies between the two ends, which the caller frees; or NULL. */
static char *between(const char *text, const char *start, const char *end)
{
    size_t length = strlen(text), ends = strlen(start) + strlen(end);
    if (length <= ends || strncmp(text, start, strlen(start)) != 0 ||
        strcmp(text + length - strlen(end), end) != 0)
        return NULL;
    return gt_format("%.*s", (int)(length - ends), text + strlen(start));
}

static char *print_ssu(const cJSON *shape, const char *device)
{
    return gt_format("headdim=%" PRId64 ",dstate=%" PRId64 ",device_name=%s,cache_dtype=%s.json",
                     gt_json_whole(shape, "headdim", 0), gt_json_whole(shape, "dstate", 0), device,
                     gt_text_is(shape, "cache_dtype", "fp32") ? "float32" : "float16");
}

/* Moves past "NAME=NUMBER,". */
static bool take_number(const char **text, const char *name, cJSON *shape)
{
    size_t length = strlen(name);
    if (strncmp(*text, name, length) != 0 || (*text)[length] != '=')
        return false;
    char *end;
    long long number = strtoll(*text + length + 1, &end, 10);
    gt_json_set(shape, name, gt_json_from_int(number));
    *text = end + (*end == ',');
    return *end == ',';
}

static char *parse_ssu(const char *name, cJSON *shape)
{
    if (!take_number(&name, "headdim", shape) || !take_number(&name, "dstate", shape))
        return NULL;
    char *device = between(name, "device_name=", ",cache_dtype=float32.json");
    cJSON_AddStringToObject(shape, "cache_dtype", device ? "fp32" : "fp16");
    return device ? device : between(name, "device_name=", ",cache_dtype=float16.json");
}

static char *print_shrink(const cJSON *shape, const char *device)
{
    (void)shape;
    return gt_format("%s_SHRINK.json", device);
}

static char *parse_shrink(const char *name, cJSON *shape)
{
    (void)shape;
    /* The expert layer's adapters have tables of their own, for another kernel. */
    return strstr(name, "_FUSED_MOE_LORA_") ? NULL : between(name, "", "_SHRINK.json");
}

static char *print_expand(const cJSON *shape, const char *device)
{
    bool adds = !cJSON_IsFalse(gt_json_get(shape, "add_inputs"));
    return gt_format("%s_EXPAND_%s.json", device, adds ? "TRUE" : "FALSE");
}

static char *parse_expand(const char *name, cJSON *shape)
{
    char *device = between(name, "", "_EXPAND_TRUE.json");
    cJSON_AddBoolToObject(shape, "add_inputs", device != NULL);
    return device ? device : between(name, "", "_EXPAND_FALSE.json");
}

static void add_num_ctas(cJSON *node)
{
    if (gt_json_get(node, "num_warps") && !gt_json_get(node, "num_ctas"))
        cJSON_AddNumberToObject(node, "num_ctas", 1);
    for (cJSON *child = node->child; child; child = child->next)
        add_num_ctas(child);
}

/* vLLM takes the nearest key at every level but that of the slices, where a missing one is an
 * error. Those get its own defaults, under sizes of 0, which no import takes for a shape. */
static void complete_lora(cJSON *table, char *(*defaults)(int slices))
{
    for (cJSON *by_slices = table->child; by_slices; by_slices = by_slices->next) {
        for (int slices = 1; slices <= MAX_SLICES; slices++) {
            char *key = gt_format("%d", slices), *rows = defaults(slices);
            if (!gt_json_get(by_slices, key))
                gt_json_set(by_slices, key, gt_must(cJSON_Parse(rows)));
            free(rows);
            free(key);
        }
    }
    add_num_ctas(table);
}

#define ANY_SIZE(row) "{\"0\": {\"0\": {" row ", \"num_warps\": 4, \"num_stages\": 2}}}"
#define SHRINK_ROW ANY_SIZE("\"block_m\": 32, \"block_n\": 16, \"block_k\": %d, \"split_k\": %d")

static char *shrink_defaults(int slices)
{
    (void)slices;
    return gt_format("{\"127\": " SHRINK_ROW ", \"128\": " SHRINK_ROW "}", 256, 64, 32, 8);
}

static char *expand_defaults(int slices)
{
    return gt_format("{\"1\": " ANY_SIZE("\"block_m\": 64, \"block_n\": %d, \"block_k\": 32") "}",
                     slices > 1 ? 64 : 128);
}

static void complete_shrink(cJSON *table)
{
    complete_lora(table, shrink_defaults);
}

static void complete_expand(cJSON *table)
{
    complete_lora(table, expand_defaults);
}

/* vLLM counts the base model among the adapters. */
const gt_family gt_families[] = {
    {.op = "vllm_ssu",
     .levels = {{"effective_batch", 0}},
     .keys = {"BLOCK_SIZE_M", "num_warps"},
     .bucket = "effective_batch",
     .least = 8,
     .most = 32768,
     .separators = " /",
     .shipped = "../../mamba/ops/configs/selective_state_update",
     .print_name = print_ssu,
     .parse_name = parse_ssu},
    {.op = "vllm_lora_shrink",
     .levels = {{"max_loras", 1}, {"slices", 0}, {"tokens", 0}, {"hidden", 0}, {"rank", 0}},
     .keys = {"block_m", "block_n", "block_k", "split_k", "num_warps", "num_stages"},
     .bucket = "tokens",
     .least = 1,
     .most = 8192,
     .separators = " -",
     .print_name = print_shrink,
     .parse_name = parse_shrink,
     .complete = complete_shrink},
    {.op = "vllm_lora_expand",
     .levels = {{"max_loras", 1}, {"slices", 0}, {"tokens", 0}, {"rank", 0}, {"hidden", 0}},
     .keys = {"block_m", "block_n", "block_k", "num_warps", "num_stages"},
     .bucket = "tokens",
     .least = 1,
     .most = 8192,
     .separators = " -",
     .print_name = print_expand,
     .parse_name = parse_expand,
     .complete = complete_expand},
    {0},
};

const gt_family *gt_family_of_op(const char *op)
{
    const gt_family *family = gt_families;
    while (family->op && !gt_equal_nocase(family->op, op))
        family++;
    return family->op ? family : NULL;
}

const gt_family *gt_family_of_file(const char *path)
{
    for (const gt_family *family = gt_families; family->op; family++) {
        cJSON *shape = gt_must(cJSON_CreateObject());
        char *device = family->parse_name(gt_base_name(path), shape);
        bool found = device != NULL;
        free(device);
        cJSON_Delete(shape);
        if (found)
            return family;
    }
    return NULL;
}

char *gt_family_device(const gt_family *family, const char *target)
{
    /* vLLM asks NVML, which names the whole GPU. */
    const char *slice = strstr(target, " MIG ");
    char *device =
        gt_format("%.*s", (int)(slice ? (size_t)(slice - target) : strlen(target)), target);
    bool fits = *device;
    for (char *at = device; *at; at++) {
        if (strchr(family->separators, *at))
            *at = '_';
        fits &= isalnum((unsigned char)*at) || strchr("_-.()", *at);
    }
    if (fits)
        return device;
    free(device);
    return NULL;
}

char *gt_family_file_name(const gt_family *family, const cJSON *shape, const char *target)
{
    char *device = gt_family_device(family, target);
    char *name = device ? family->print_name(shape, device) : NULL;
    free(device);
    return name;
}
