/* import and export: rows in and out of the store. Only tunectl knows the files behind them. */
#include "daemon/server/methods/methods.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/json_out.h"
#include "daemon/store/imports.h"
#include "daemon/store/uploads.h"
#include "schema/fields_json.h"
#include "schema/ops/shapes.h"
#include "schema/util/text.h"

enum { MAX_ROWS = 50000, MAX_SOURCE = 512, MAX_PROVENANCE = 16384 };

typedef struct {
    gt_request *request;
    gt_merge merge;
    int64_t batch;
    int rows;
    int fates[GT_IMPORT_FATES];
} intake;

static bool read_merge(gt_request *request, gt_merge *merge)
{
    static const char *const names[] = {[GT_MERGE_REPLACE] = "replace",
                                        [GT_MERGE_HIGHER] = "higher",
                                        [GT_MERGE_GREATEST] = "greatest"};
    const char *name = gt_json_text(request->params, "merge", "greatest");
    for (size_t i = 0; i < GT_COUNT(names); i++) {
        *merge = (gt_merge)i;
        if (strcmp(name, names[i]) == 0)
            return true;
    }
    return gt_request_bad(request, "\"merge\" must be replace, higher or greatest");
}

static bool read_label(const cJSON *row, const char *name, const char *fallback, size_t size,
                       const char **label, gt_error *error)
{
    *label = gt_json_text(row, name, fallback);
    return (**label && strlen(*label) < size) ||
           gt_fail(error, "\"%s\" must be a string of 1 to %zu bytes", name, size - 1);
}

static bool read_shape(const gt_op *op, const cJSON *asked, bool partial, gt_shape *shape,
                       gt_error *error)
{
    if (!partial)
        return gt_shape_read(op, asked, true, shape, error);
    if (!gt_json_to_fields(asked, shape, error))
        return gt_fail(error, "shape: %s", error->message);
    const char *bucket = op->bucket_axis < 0 ? NULL : op->axes[op->bucket_axis].name;
    return !bucket || gt_fields_int(shape, bucket, 0) > 0 ||
           gt_fail(error, "a partial shape still needs %s, a positive integer", bucket);
}

/* Values outside the manifest's lists are welcome: other tuners search other spaces. */
static bool read_config(const gt_op *op, const cJSON *given, gt_config *config, gt_error *error)
{
    static const char *const kinds[] = {
        [GT_INT] = "an integer", [GT_BOOL] = "true or false", [GT_TEXT] = "a string"};
    if (!gt_json_to_fields(given, config, error))
        return gt_fail(error, "config: %s", error->message);
    for (int i = 0; i < op->param_count; i++) {
        const gt_value *value = gt_fields_get(config, op->params[i].name);
        gt_kind kind = op->params[i].values[0].kind;
        if (value && value->kind != kind)
            return gt_fail(error, "%s must be %s", op->params[i].name, kinds[kind]);
    }
    return config->count > 0 || gt_fail(error, "the config is empty");
}

/* The caller frees the text. */
static char *read_provenance(const cJSON *given, gt_error *error)
{
    bool absent = !given || cJSON_IsNull(given);
    char *text = gt_print_json(absent ? cJSON_CreateObject() : cJSON_Duplicate(given, true));
    if (text[0] == '{' && strlen(text) <= MAX_PROVENANCE)
        return text;
    free(text);
    gt_error_set(error, "\"provenance\" must be an object of at most %d bytes", MAX_PROVENANCE);
    return NULL;
}

static bool take_row(intake *job, const cJSON *row)
{
    gt_request *request = job->request;
    gt_error *error = &request->error;
    gt_shape shape;
    gt_config config;
    gt_stored_import import = {.key.shape = &shape,
                               .config = &config,
                               .rank = gt_json_number(row, "rank", 0),
                               .partial = cJSON_IsTrue(gt_json_get(row, "partial"))};
    const char *source = gt_json_text(request->params, "source", "");
    const gt_entry *entry =
        gt_catalog_find(&request->node->catalog, gt_json_text(row, "op", ""), error);
    char *provenance = NULL;
    if (entry && read_label(row, "target", "", GT_LABEL_SIZE, &import.key.target, error) &&
        read_label(row, "source", source, MAX_SOURCE, &import.source, error) &&
        read_shape(entry->op, gt_json_get(row, "shape"), import.partial, &shape, error) &&
        read_config(entry->op, gt_json_get(row, "config"), &config, error))
        provenance = read_provenance(gt_json_get(row, "provenance"), error);
    if (!provenance)
        return gt_request_bad(request, "row %d: %s", job->rows, error->message);
    import.key.op = entry->op->name;
    import.provenance = provenance;
    gt_import_fate fate = GT_IMPORT_SERVED;
    bool ok =
        gt_store_add_import(request->node->store, job->batch, &import, job->merge, &fate, error);
    job->fates[fate]++;
    free(provenance);
    return ok;
}

static bool take_rows(intake *job, const cJSON *rows)
{
    const cJSON *row = NULL;
    cJSON_ArrayForEach(row, rows)
    {
        job->rows++;
        if (!take_row(job, row))
            return false;
    }
    return true;
}

static bool take_part(void *job, const char *text)
{
    cJSON *rows = gt_parse_stored(text);
    bool ok = take_rows(job, rows);
    cJSON_Delete(rows);
    return ok;
}

static bool check_size(gt_request *request, const char *upload)
{
    int64_t rows;
    if (!gt_store_count_upload_rows(request->node->store, upload, &rows, &request->error))
        return false;
    rows += cJSON_GetArraySize(gt_json_get(request->params, "rows"));
    return rows <= MAX_ROWS || gt_request_bad(request, "an import has at most %d rows", MAX_ROWS);
}

static void commit(intake *job, const char *upload)
{
    gt_request *request = job->request;
    gt_store *store = request->node->store;
    gt_error *error = &request->error;
    const char *source = gt_json_text(request->params, "source", "");
    if (!check_size(request, upload) || !gt_store_begin(store, error))
        return;
    bool ok = gt_store_start_import(store, &job->batch, error) &&
              gt_store_parts(store, upload, take_part, job, error) &&
              take_rows(job, gt_json_get(request->params, "rows")) &&
              (job->merge != GT_MERGE_REPLACE ||
               gt_store_prune_imports(store, job->batch, source, error));
    if (!gt_store_end(store, ok, error))
        return;
    request->result = cJSON_CreateObject();
    gt_put_int(request->result, "rows", job->rows);
    gt_put_int(request->result, "served", job->fates[GT_IMPORT_SERVED]);
    gt_put_int(request->result, "waiting", job->fates[GT_IMPORT_WAITING]);
    gt_put_int(request->result, "outranked", job->fates[GT_IMPORT_OUTRANKED]);
    gt_request_publish(request);
}

static bool keep_part(gt_request *request, char upload[GT_UPLOAD_ID_SIZE])
{
    char *rows = gt_print_json(cJSON_Duplicate(gt_json_get(request->params, "rows"), true));
    if (gt_store_add_part(request->node->store, upload, rows, &request->error)) {
        request->result = cJSON_CreateObject();
        gt_put_text(request->result, "upload", upload);
    }
    free(rows);
    return request->result != NULL;
}

static bool find_upload(gt_request *request, char upload[GT_UPLOAD_ID_SIZE])
{
    const char *asked = gt_json_text(request->params, "upload", NULL);
    bool known = !asked;
    if (asked && !gt_store_find_upload(request->node->store, asked, &known, &request->error))
        return false;
    gt_copy(upload, GT_UPLOAD_ID_SIZE, asked ? asked : "");
    return known || gt_request_bad(request,
                                   "that upload is unknown, finished or older than %d s; send the "
                                   "import again from its first part",
                                   GT_UPLOAD_LIFE_S);
}

void gt_method_import(void *data)
{
    gt_request *request = data;
    intake job = {.request = request};
    char upload[GT_UPLOAD_ID_SIZE];
    if (!read_merge(request, &job.merge) || !find_upload(request, upload))
        return;
    if (!cJSON_IsTrue(gt_json_get(request->params, "more")))
        commit(&job, upload);
    else if (keep_part(request, upload))
        return;
    if (*upload)
        gt_store_drop_upload(request->node->store, upload, NULL);
}

static bool add_row(void *rows, const gt_stored_import *import)
{
    cJSON *row = cJSON_CreateObject();
    gt_put_text(row, "op", import->key.op);
    gt_put_text(row, "target", import->key.target);
    gt_put_fields(row, "shape", import->key.shape);
    gt_put_fields(row, "config", import->config);
    gt_put_text(row, "source", import->source);
    cJSON_AddNumberToObject(row, "rank", import->rank);
    cJSON_AddBoolToObject(row, "partial", import->partial);
    cJSON_AddBoolToObject(row, "served", import->served);
    cJSON_AddRawToObject(row, "provenance", import->provenance);
    /* As text, a long list takes a fraction of the memory. */
    char *text = gt_print_json(row);
    cJSON_AddItemToArray(rows, cJSON_CreateRaw(text));
    free(text);
    return true;
}

void gt_method_export(void *data)
{
    gt_request *request = data;
    cJSON *rows = cJSON_CreateArray();
    if (gt_store_export(request->node->store, gt_json_text(request->params, "op", NULL),
                        gt_json_text(request->params, "target", NULL), add_row, rows,
                        &request->error))
        request->result = rows;
    else
        cJSON_Delete(rows);
}
