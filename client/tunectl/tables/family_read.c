#include <stdlib.h>
#include <string.h>

#include "client/tunectl/tables/family_table.h"
#include "schema/fields.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

typedef struct {
    const gt_family *family;
    const gt_json_file *file;
    gt_import *import;
    gt_error *error;
    char *target;
    cJSON *shape; /* the name's axes, and those of the levels so far */
} family_reader;

/* A name does not tell what its '_' stood for, so a local GPU that it fits comes first. */
static char *choose_target(const gt_family *family, const char *device,
                           const gt_import_options *options)
{
    if (options->target)
        return gt_format("%s", options->target);
    for (const cJSON *gpu = options->gpus ? options->gpus->child : NULL; gpu; gpu = gpu->next) {
        char *spelt = gt_family_device(family, gpu->valuestring);
        bool same = spelt && strcmp(spelt, device) == 0;
        free(spelt);
        if (same)
            return gt_format("%s", gpu->valuestring);
    }
    char *target = gt_format("%s", device);
    for (char *at = target; (at = strchr(at, '_'));)
        *at = ' ';
    return target;
}

static bool read_row(const family_reader *self, const cJSON *item)
{
    for (const char *const *key = self->family->keys; *key; key++)
        if (gt_json_whole(item, *key, 0) < 1)
            return gt_fail_at(self->file, item, self->error,
                              "the row needs %s, a positive integer without quotes", *key);
    cJSON *row =
        gt_import_add(self->import, self->file, item, self->family->op, self->target, self->error);
    if (!row)
        return false;
    gt_json_set(row, "shape", gt_json_copy(self->shape));
    cJSON *config = cJSON_GetObjectItem(row, "config");
    gt_copy_flat_members(item, config);
    /* The export adds it again. */
    if (gt_json_whole(config, "num_ctas", 0) == 1)
        cJSON_DeleteItemFromObject(config, "num_ctas");
    return true;
}

static bool read_level(const family_reader *self, const cJSON *object, const gt_family_level *level)
{
    if (!cJSON_IsObject(object))
        return gt_fail_at(self->file, object, self->error, "expected an object of %s",
                          level->axis ? "numbered entries" : "settings");
    if (!level->axis)
        return read_row(self, object);
    for (const cJSON *item = object->child; item; item = item->next) {
        int64_t key = 0;
        if (object == self->file->root && strcmp(item->string, "triton_version") == 0)
            continue;
        if (!gt_parse_int(item->string, &key) || key < 0)
            return gt_fail_at(self->file, item, self->error,
                              "the key \"%.60s\" is no value of %s, a positive integer",
                              item->string, level->axis);
        if (key == 0)
            continue; /* the engine's defaults, which an export fills in */
        /* Another tuner may not have counted the base model, and the engine takes the nearest. */
        gt_json_set(self->shape, level->axis,
                    gt_json_from_int(key > level->offset ? key - level->offset : key));
        if (!read_level(self, item, level + 1))
            return false;
    }
    return true;
}

bool gt_family_read(const gt_file_format *format, const gt_json_file *file,
                    const gt_import_options *options, gt_import *import, gt_error *error)
{
    family_reader self = {.family = gt_family_of_file(file->path),
                          .file = file,
                          .import = import,
                          .error = error,
                          .shape = gt_must(cJSON_CreateObject())};
    char *device = self.family->parse_name(gt_base_name(file->path), self.shape);
    self.target = choose_target(self.family, device, options);
    /* A LoRA table does not say which 16-bit type it is for. */
    if (!gt_json_get(self.shape, "cache_dtype"))
        gt_json_set(self.shape, "dtype",
                    gt_json_copy(cJSON_GetObjectItem(options->given, "dtype")));
    import->merge = "replace";
    import->source = gt_format("%s %s", format->name, gt_base_name(file->path));
    bool ok = read_level(&self, file->root, self.family->levels);
    free(device);
    free(self.target);
    cJSON_Delete(self.shape);
    return ok &&
           (import->count > 0 || gt_fail_at(file, file->root, error, "the table has no rows"));
}
