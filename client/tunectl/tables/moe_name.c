#include "client/tunectl/tables/moe_name.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "schema/util/memory.h"
#include "schema/util/text.h"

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

bool gt_moe_device(const char *target, bool sglang, char device[GT_DEVICE_NAME_SIZE])
{
    char padded[GT_DEVICE_NAME_SIZE + 2] = "_";
    bool ok = *target && strlen(target) < GT_DEVICE_NAME_SIZE;
    for (size_t length = 1; ok && *target; target++) {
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
