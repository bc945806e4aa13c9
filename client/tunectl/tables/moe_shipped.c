#include "client/tunectl/tables/moe_shipped.h"

#include <stdlib.h>
#include <string.h>

#include "client/tunectl/tables/folder.h"
#include "client/tunectl/tables/moe_name.h"
#include "schema/util/memory.h"

static cJSON *list_files(const char *folder)
{
    cJSON *paths = gt_must(cJSON_CreateArray());
    gt_error ignored;
    gt_folder_scan(folder, paths, &ignored);
    return paths;
}

/* SGLang takes its own Triton's folder, or else the newest that has the name. */
static const char *choose_version(const cJSON *paths, const char *name, int64_t triton)
{
    const char *chosen = NULL;
    int64_t best = 0;
    for (const cJSON *path = paths->child; path; path = path->next) {
        if (strcmp(gt_base_name(path->valuestring), name) != 0)
            continue;
        int64_t version = gt_triton_folder_version(path->valuestring);
        if (version == triton)
            return path->valuestring;
        if (version > best) {
            best = version;
            chosen = path->valuestring;
        }
    }
    return chosen;
}

cJSON *gt_shipped_rows(const char *folder, const char *name, int64_t triton)
{
    cJSON *paths = triton ? list_files(folder) : NULL;
    char *flat = gt_format("%s/%s", folder, name);
    const char *path = triton ? choose_version(paths, name, triton) : flat;
    gt_json_file file = {0};
    gt_error ignored;
    cJSON *rows = NULL;
    if (path && gt_json_file_read(path, GT_IMPORT_MAX_MIB, &file, &ignored))
        rows = gt_json_copy(file.root);
    gt_json_file_free(&file);
    free(flat);
    cJSON_Delete(paths);
    return rows;
}

cJSON *gt_shipped_names(const char *folder, const char *device)
{
    cJSON *paths = list_files(folder);
    cJSON *names = gt_must(cJSON_CreateObject());
    for (const cJSON *path = paths->child; path; path = path->next) {
        const char *text = gt_base_name(path->valuestring);
        gt_moe_name name;
        if (gt_moe_name_parse(text, &name, NULL) && strcmp(name.device, device) == 0)
            gt_json_set(names, text, gt_must(cJSON_CreateNull()));
    }
    cJSON_Delete(paths);
    return names;
}
