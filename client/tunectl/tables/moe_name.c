#include "client/tunectl/tables/moe_name.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "client/tunectl/io/text_file.h"
#include "client/tunectl/io/values.h"
#include "schema/dtype.h"
#include "schema/util/integers.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

enum { MAX_UNEVEN_EP = 16 };

static const char digits[] = "0123456789";

static void decode_percents(char *text)
{
    char *out = text;
    for (; *text; text++) {
        bool coded = text[0] == '%' && isxdigit((unsigned char)text[1]) &&
                     isxdigit((unsigned char)text[2]) && text[1] >= '2' && text[1] <= '7';
        if (coded) {
            *out++ = (char)strtol((char[]){text[1], text[2], '\0'}, NULL, 16);
            text += 2;
        } else {
            *out++ = *text;
        }
    }
    *out = '\0';
}

static bool cut_suffix(char *text, const char *suffix)
{
    size_t length = strlen(text);
    if (length < strlen(suffix) || !gt_equal_nocase(text + length - strlen(suffix), suffix))
        return false;
    text[length - strlen(suffix)] = '\0';
    return true;
}

static bool read_size(const char *key, const char *text, int64_t *size, gt_error *error)
{
    return (gt_parse_int(text + strspn(text, " "), size) && *size > 0) ||
           gt_fail(error, "%s is '%.40s', not a positive integer", key, text);
}

static bool is_word(const char *text)
{
    for (const char *at = text; *at; at++)
        if ((unsigned char)*at <= ' ' || strchr(",=/\x7f", *at))
            return false;
    return true;
}

static bool read_word(const char *key, const char *text, char *out, size_t size, gt_error *error)
{
    return (is_word(text) && gt_copy(out, size, text)) ||
           gt_fail(error, "%s is '%.80s', not one word of at most %zu bytes", key, text, size - 1);
}

/* `first` is "[128", and the next part "128]". */
static bool read_blocks(const char *first, char **rest, gt_moe_name *name, gt_error *error)
{
    char *second = strsep(rest, ",");
    if (*first != '[' || !second || !cut_suffix(second, "]"))
        return gt_fail(error, "block_shape is not of the form [128,128], or text follows it");
    return read_size("block_shape", first + 1, &name->block_n, error) &&
           read_size("block_shape", second, &name->block_k, error);
}

static bool read_part(char **rest, gt_moe_name *name, gt_error *error)
{
    char *value = strsep(rest, ",");
    const char *key = strsep(&value, "=");
    if (!value)
        return gt_fail(error, "'%.60s' is not of the form KEY=VALUE", key);
    if (gt_equal_nocase(key, "E") && !name->experts)
        return read_size("E", value, &name->experts, error);
    if (gt_equal_nocase(key, "N") && !name->intermediate)
        return read_size("N", value, &name->intermediate, error);
    if (gt_equal_nocase(key, "device_name") && !*name->device)
        return read_word(key, value, name->device, sizeof name->device, error);
    if (gt_equal_nocase(key, "dtype") && !*name->dtype)
        return read_word(key, value, name->dtype, sizeof name->dtype, error);
    if (gt_equal_nocase(key, "backend") && !*name->backend)
        return read_word(key, value, name->backend, sizeof name->backend, error);
    if (gt_equal_nocase(key, "block_shape") && !name->block_n)
        return read_blocks(value, rest, name, error);
    if (!gt_equal_nocase(key, "per_channel_quant") || !gt_equal_nocase(value, "True"))
        return gt_fail(error, "'%.60s=%.60s' is unknown or repeated", key, value);
    name->per_channel = true;
    return true;
}

bool gt_moe_name_parse(const char *text, gt_moe_name *name, gt_error *error)
{
    *name = (gt_moe_name){0};
    char *copy = gt_format("%s", text);
    decode_percents(copy);
    bool ok = cut_suffix(copy, ".json") || cut_suffix(copy, ".json.txt") ||
              gt_fail(error, "it does not end in .json");
    name->down = cut_suffix(copy, "_down");
    for (char *rest = copy; ok && rest;)
        ok = read_part(&rest, name, error);
    free(copy);
    return ok && ((name->experts && name->intermediate) ||
                  gt_fail(error, "it lacks %s", name->experts ? "N" : "E"));
}

char *gt_moe_name_print(const gt_moe_name *name, bool sglang)
{
    char *text = gt_format("E=%" PRId64 ",N=%" PRId64 ",device_name=%s", name->experts,
                           name->intermediate, name->device);
    if (*name->dtype)
        gt_extend(&text, ",", "dtype=%s", name->dtype);
    if (name->block_n)
        gt_extend(&text, ",", "block_shape=[%" PRId64 ",%s%" PRId64 "]", name->block_n,
                  sglang ? " " : "", name->block_k);
    if (name->per_channel)
        gt_extend(&text, ",", "per_channel_quant=True");
    if (*name->backend)
        gt_extend(&text, ",", "backend=%s", name->backend);
    gt_extend(&text, "", "%s.json", name->down ? "_down" : "");
    return text;
}

char *gt_moe_name_find(const char *text)
{
    for (const char *start = text; (start = strstr(start, "E=")); start++) {
        size_t length = strspn(start + 2, digits);
        if (length == 0 || strncmp(start + 2 + length, ",N=", 3) != 0)
            continue;
        const char *end = strcasestr(start, ".json");
        if (!end && strstr(start, ",device_name=")) {
            const char *last = strchr(start, ']') ? strchr(start, ']') : start;
            end = last + strcspn(last, " ");
        }
        if (end)
            return gt_format("%.*s.json", (int)(end - start), start);
    }
    return NULL;
}

bool gt_moe_name_of(const cJSON *shape, const char *target, bool sglang, gt_moe_name *name)
{
    *name = (gt_moe_name){.experts = gt_json_whole(shape, "experts", 0),
                          .intermediate = gt_json_whole(shape, "intermediate", 0),
                          .block_n = gt_json_whole(shape, "block_n", 0),
                          .block_k = gt_json_whole(shape, "block_k", 0),
                          .per_channel = sglang && gt_flag(shape, "per_channel_quant")};
    if (gt_text_is(shape, "dtype", "fp8_e4m3"))
        gt_copy(name->dtype, sizeof name->dtype, "fp8_w8a8");
    return gt_moe_device(target, sglang, name->device);
}

/* Whether some GPU holds `share` of the experts. Uneven shares come with the whole width. */
static bool is_share(int64_t share, int64_t experts, bool uneven)
{
    for (int64_t ep = 2; uneven && ep <= MAX_UNEVEN_EP; ep++)
        if (share == experts / ep || share == gt_ceil_div(experts, ep))
            return true;
    return share > 0 && experts % share == 0;
}

bool gt_moe_name_layer(const gt_moe_name *name, bool sglang, const gt_model *model, gt_layer *layer,
                       gt_error *error)
{
    *layer = model->layer;
    int64_t shared = model->shared_experts;
    bool fused = shared > 0 && !is_share(name->experts, layer->experts, false) &&
                 is_share(name->experts - shared, layer->experts, false);
    bool whole_width = layer->intermediate == name->intermediate;
    if ((!fused && !is_share(name->experts, layer->experts, whole_width)) ||
        layer->intermediate % name->intermediate != 0)
        return gt_fail(error,
                       "E=%" PRId64 ",N=%" PRId64 " is no share of the model's %" PRId64
                       " experts of size %" PRId64,
                       name->experts, name->intermediate, layer->experts, layer->intermediate);
    int64_t all = layer->experts + (fused ? shared : 0);
    layer->topk += fused && layer->topk ? shared : 0;
    layer->global_experts = name->experts < all ? all : 0;
    layer->experts = name->experts;
    layer->intermediate = name->intermediate;
    layer->block_n = name->block_n;
    layer->block_k = name->block_k;
    if (!*name->dtype || name->block_n)
        layer->quant = name->block_n ? GT_QUANT_BLOCK : GT_QUANT_NONE;
    else if (name->per_channel)
        layer->quant = GT_QUANT_CHANNEL;
    else if (sglang || layer->quant != GT_QUANT_CHANNEL) /* vLLM has one name for both */
        layer->quant = GT_QUANT_TENSOR;
    return true;
}

const char *gt_moe_name_unread(const gt_moe_name *name)
{
    static const char *const read[] = {"",           "fp8_w8a8",   "fp8_w8a16", "int8_w8a8",
                                       "int8_w8a16", "int4_w4a16", "float32",   "mxfp4_w4a4"};
    for (size_t i = 0; i < GT_COUNT(read); i++)
        if (strcmp(name->dtype, read[i]) == 0)
            return NULL;
    const gt_dtype *dtype = gt_dtype_find(name->dtype);
    if (dtype && dtype->bits == 16)
        return "the engine never opens this name: for bf16 and fp16 it has no dtype part";
    return "the engine never opens this name: it spells types such as dtype=fp8_w8a8";
}

bool gt_moe_device(const char *target, bool sglang, char device[GT_DEVICE_NAME_SIZE])
{
    char padded[GT_DEVICE_NAME_SIZE + 2] = "_";
    bool ok = *target && strlen(target) < GT_DEVICE_NAME_SIZE;
    /* vLLM asks NVML, which names the whole GPU. SGLang asks torch, which names the slice. */
    const char *slice = sglang ? NULL : strstr(target, " MIG ");
    for (size_t length = 1; ok && *target && target != slice; target++) {
        bool gap = *target == ' ' || (!sglang && *target == '/');
        /* vLLM writes a run of them as one. */
        if (!gap || sglang || !target[1] || !strchr(" /", target[1]))
            padded[length++] = (char)(gap ? '_' : *target);
    }
    gt_copy(device, GT_DEVICE_NAME_SIZE, padded + 1);
    gt_append(padded, sizeof padded, "_");
    if (!sglang && strstr(padded, "_H200_"))
        gt_copy(device, GT_DEVICE_NAME_SIZE, "NVIDIA_H200");
    return ok && is_word(device);
}

int64_t gt_triton_version(const char *text)
{
    int64_t version = 0;
    for (int part = 0; part < 3; part++) {
        size_t length = strspn(text, digits);
        if (length == 0 || length > 3 || (part < 2 && text[length] != '.' && text[length] != '_'))
            return 0;
        version = version * 1000 + strtol(text, NULL, 10);
        text += length + (part < 2);
    }
    return version;
}

char *gt_triton_version_print(int64_t version, char separator)
{
    return gt_format("%d%c%d%c%d", (int)(version / 1000000), separator,
                     (int)(version / 1000 % 1000), separator, (int)(version % 1000));
}

char *gt_moe_source_print(const gt_moe_name *name, bool sglang, int64_t triton)
{
    char *file = gt_moe_name_print(name, sglang);
    char *version = gt_triton_version_print(triton, '.');
    char *source = sglang ? gt_format("sglang %s %s", version, file) : gt_format("vllm %s", file);
    free(version);
    free(file);
    return source;
}

bool gt_moe_source_parse(const char *source, bool sglang, gt_moe_name *name, int64_t *triton)
{
    const char *prefix = sglang ? "sglang " : "vllm ";
    if (strncmp(source, prefix, strlen(prefix)) != 0)
        return false;
    source += strlen(prefix);
    *triton = sglang ? gt_triton_version(source) : 0;
    return gt_moe_name_parse(source + strspn(source, "0123456789. "), name, NULL);
}

int64_t gt_triton_folder_version(const char *path)
{
    char *folder = gt_format("%.*s.", (int)(gt_base_name(path) - path), path);
    char *real = realpath(folder, NULL);
    const char *name = real ? gt_base_name(real) : "";
    int64_t version = strncmp(name, "triton_", 7) == 0 ? gt_triton_version(name + 7) : 0;
    free(real);
    free(folder);
    return version;
}

int64_t gt_toolchain_triton(const char *toolchain)
{
    const char *version = strcasestr(toolchain, "triton ");
    return version ? gt_triton_version(version + strlen("triton ")) : 0;
}

char *gt_moe_down_path(const char *path)
{
    char *down = gt_format("%s", path);
    cut_suffix(down, ".json");
    gt_extend(&down, "", "_down.json");
    return down;
}
