/* A file's name, a newline, and its content, for every importer and for --model. Rows that the
 * daemon would take go on to every exporter, whose files must stay inside their folder. */
#include <string.h>
#include <unistd.h>

#include "client/tunectl/model/engine.h"
#include "client/tunectl/tables/registry.h"
#include "schema/fields_json.h"
#include "schema/ops/manifest.h"
#include "schema/ops/shapes.h"
#include "schema/util/text.h"
#include "tests/fuzz/fuzz.h"

static const gt_file_format *const FORMATS[] = {&gt_vllm_format, &gt_sglang_format, &gt_mori_format,
                                                &gt_fleet_format};

/* Turns a row of `import` into one of `export`, as the daemon would. */
static bool store(cJSON *row, const char *source)
{
    const gt_op *op = fuzz_op(gt_json_text(row, "op", ""));
    const cJSON *asked = gt_json_get(row, "shape");
    gt_fields shape, config;
    bool partial = cJSON_IsTrue(gt_json_get(row, "partial"));
    if (!op || !*gt_json_text(row, "target", "") ||
        !cJSON_IsObject(gt_json_get(row, "provenance")) ||
        !gt_json_to_fields(gt_json_get(row, "config"), &config, NULL) || config.count == 0 ||
        !(partial ? gt_json_to_fields(asked, &shape, NULL)
                  : gt_shape_read(op, asked, true, &shape, NULL)) ||
        gt_fields_int(&shape, op->axes[op->bucket_axis].name, 0) < 1)
        return false;
    gt_json_set(row, "shape", gt_json_from_fields(&shape));
    gt_json_set(row, "source", cJSON_CreateString(gt_json_text(row, "source", source)));
    gt_json_set(row, "served", cJSON_CreateTrue());
    return true;
}

static void export(const gt_file_format *format, const cJSON *rows)
{
    cJSON *op = format->op ? gt_manifest_to_json(fuzz_op(format->op)) : NULL;
    gt_outputs outputs = {0};
    format->plan(format, rows, &(gt_export_options){.allow_partial = true, .op = op}, &outputs);
    for (const gt_output *output = outputs.items; output && output < outputs.items + outputs.count;
         output++) {
        const char *path = output->path;
        REQUIRE(output->content || output->remark);
        if (!output->content)
            continue;
        REQUIRE(!strchr("/.", path[0]) && !strstr(path, "/."));
        for (; *path; path++)
            REQUIRE((unsigned char)*path >= ' ');
        free(gt_json_pretty(output->content, format->indent));
    }
    gt_outputs_free(&outputs);
    cJSON_Delete(op);
}

static void import(const gt_file_format *format, const gt_json_file *file, const char *axes)
{
    cJSON *given = cJSON_Parse(axes), *gpus = cJSON_Parse("[\"NVIDIA H200\"]");
    gt_import read = gt_import_new();
    gt_error error = {""};
    bool ok = format->read(format, file, &(gt_import_options){.given = given, .gpus = gpus}, &read,
                           &error);
    if (!ok)
        require_message(&error);
    for (cJSON *row = read.rows->child; ok && row; row = row->next)
        ok = store(row, read.source ? read.source : "none");
    for (size_t i = 0; ok && i < GT_COUNT(FORMATS); i++)
        export(FORMATS[i], read.rows);
    gt_import_free(&read);
    cJSON_Delete(given);
    cJSON_Delete(gpus);
}

static void read_model(const char *path)
{
    cJSON *given = cJSON_CreateObject(), *op = gt_manifest_to_json(fuzz_op("sglang_moe"));
    gt_model model;
    gt_error error = {""};
    gt_layer shares[GT_MAX_SHARES];
    if (!gt_model_read(path, given, true, &model, &error) ||
        !gt_layer_suits(&model.layer, op, given, &error))
        require_message(&error);
    else
        for (int i = 0; i < GT_ENGINE_COUNT; i++)
            if (gt_engine_split(&gt_engines[i], &model, &model.layer, (gt_split){4, 1 + i}, shares,
                                &error))
                cJSON_Delete(gt_layer_shape(&shares[0], op, given));
    gt_model_free(&model);
    cJSON_Delete(op);
    cJSON_Delete(given);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *name = fuzz_text(data, size);
    size_t name_size = strcspn(name, "\n");
    name[name_size] = '\0';
    char *path =
        name_size < size ? fuzz_write(name, data + name_size + 1, size - name_size - 1) : NULL;
    free(name);
    if (!path)
        return 0;
    gt_json_file file;
    gt_error error = {""};
    if (gt_json_file_read(path, 1, &file, &error)) {
        gt_file_format_of(&file);
        for (size_t i = 0; i < GT_COUNT(FORMATS); i++) /* as --format can force any */
            import(FORMATS[i], &file, size % 2 ? "{}" : "{\"hidden\": \"4096\", \"topk\": \"2\"}");
        read_model(path);
    } else {
        require_message(&error);
    }
    gt_json_file_free(&file);
    unlink(path);
    free(path);
    return 0;
}
