#include "daemon/gpus/choice.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "schema/util/memory.h"
#include "schema/util/text.h"

static void add(gt_gpu_list *chosen, const gt_gpu_info *gpu)
{
    for (int i = 0; i < chosen->count; i++)
        if (chosen->items[i].index == gpu->index && strcmp(chosen->items[i].uuid, gpu->uuid) == 0)
            return;
    chosen->items[chosen->count++] = *gpu;
}

static bool add_by_index(const gt_gpu_list *found, int64_t index, bool by_ordinal,
                         gt_gpu_list *chosen)
{
    bool any = false;
    for (const gt_gpu_info *gpu = found->items; gpu < found->items + found->count; gpu++) {
        if ((by_ordinal ? gpu->ordinal : gpu->index) != index)
            continue;
        add(chosen, gpu);
        any = true;
    }
    return any;
}

/* `word` is as much of a UUID as tells it apart. One that matches none may be a dead GPU's. */
static bool add_by_uuid(const gt_gpu_list *found, const char *word, gt_gpu_list *chosen)
{
    const gt_gpu_info *match = NULL;
    for (const gt_gpu_info *gpu = found->items; gpu < found->items + found->count; gpu++) {
        if (strncasecmp(gpu->uuid, word, strlen(word)) != 0)
            continue;
        if (match)
            return false;
        match = gpu;
    }
    bool unknown =
        !match && (strncasecmp(word, "GPU-", 4) == 0 || strncasecmp(word, "MIG-", 4) == 0);
    bool any = false;
    for (const gt_gpu_info *gpu = found->items; gpu < found->items + found->count; gpu++) {
        if (gpu != match && !(unknown && gpu->fault))
            continue;
        add(chosen, gpu);
        any = true;
    }
    return any;
}

static bool add_named(const gt_gpu_list *found, const char *word, bool by_ordinal,
                      gt_gpu_list *chosen)
{
    int64_t index = -1;
    return gt_parse_int(word, &index) ? add_by_index(found, index, by_ordinal, chosen)
                                      : add_by_uuid(found, word, chosen);
}

/* Like CUDA, keeps the GPUs before the first word that names none. */
static bool choose(const gt_gpu_list *found, const char *list, bool by_ordinal, gt_gpu_list *chosen,
                   gt_error *error)
{
    if (!list || strcmp(list, "all") == 0) {
        *chosen = *found;
        return true;
    }
    chosen->count = 0;
    char *words = gt_format("%s", strcmp(list, "none") == 0 ? "" : list);
    char *rest = NULL;
    const char *word = strtok_r(words, ", ", &rest);
    while (word && add_named(found, word, by_ordinal, chosen))
        word = strtok_r(NULL, ", ", &rest);
    bool ok = !word;
    if (!ok) {
        char known[800] = "";
        for (int i = 0; i < found->count; i++)
            gt_append(known, sizeof known, "%s%d (%s)", i ? ", " : "; this node has ",
                      found->items[i].index, found->items[i].fault ? "dead" : found->items[i].uuid);
        gt_error_set(error, "--gpus: \"%.60s\" names no single GPU%s", word, known);
    }
    free(words);
    return ok;
}

bool gt_choose_gpus(const gt_gpu_list *found, const char *list, gt_gpu_list *chosen,
                    gt_error *error)
{
    if (list)
        return choose(found, list, false, chosen, error);
    /* CUDA does not count GPUs that a cgroup hides, so Slurm calls a job's first GPU 0. */
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    choose(found, visible, true, chosen, NULL);
    if (chosen->count == 0)
        choose(found, visible, false, chosen, NULL);
    return true;
}
