/* How MORI spells GPUs and files. */
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "client/tunectl/tables/mori.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

static const char *const ARCHITECTURES[][2] = {
    {"mi210", "gfx90a"},  {"mi250", "gfx90a"},  {"mi250x", "gfx90a"},
    {"mi300a", "gfx942"}, {"mi300x", "gfx942"}, {"mi308x", "gfx942"},
    {"mi325x", "gfx942"}, {"mi350x", "gfx950"}, {"mi355x", "gfx950"}};

bool gt_mori_word(const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (!isalnum((unsigned char)text[i]) && text[i] != '_' && text[i] != '-')
            return false;
    return length > 0 && length < 128;
}

bool gt_mori_set_gpu(cJSON *head, const char *target)
{
    char *words = gt_format("%s", target);
    for (char *at = words; *at; at++)
        *at = gt_lower(*at);
    const char *arch = NULL, *model = NULL;
    for (char *rest = words; rest;) {
        const char *word = strsep(&rest, " _");
        bool usable = gt_mori_word(word, strlen(word));
        if (usable && strncmp(word, "gfx", 3) == 0)
            arch = word;
        else if (usable && (arch || (strncmp(word, "mi", 2) == 0 && isdigit(word[2]))))
            model = word;
    }
    for (size_t i = 0; i < GT_COUNT(ARCHITECTURES) && model && !arch; i++)
        if (strcmp(ARCHITECTURES[i][0], model) == 0)
            arch = ARCHITECTURES[i][1];
    if (arch)
        gt_json_set(head, "gpu_arch", gt_must(cJSON_CreateString(arch)));
    if (arch && model)
        gt_json_set(head, "gpu_model", gt_must(cJSON_CreateString(model)));
    else if (arch)
        cJSON_DeleteItemFromObjectCaseSensitive(head, "gpu_model");
    free(words);
    return arch != NULL;
}

char *gt_mori_file_name(const cJSON *head)
{
    const char *model = gt_json_text(head, "gpu_model", "");
    const char *quant = gt_json_text(head, "quant_type", "none");
    const char *last = gt_json_text(head, "phase", NULL);
    if (!last && strcmp(quant, "none") != 0)
        last = strcmp(quant, "fp8_direct_cast") == 0 ? "fp8cast" : quant;
    return gt_format("%s%s%s_%s_ep%" PRId64 "%s%s.json", gt_json_text(head, "gpu_arch", ""),
                     *model ? "_" : "", model, gt_json_text(head, "kernel_type", ""),
                     gt_json_whole(head, "ep_size", 0), last ? "_" : "", last ? last : "");
}
