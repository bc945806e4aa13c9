/* gputune's own format, which moves winners between nodes.
 *
 * A file is named after its content, so that many nodes can export into one folder. Importing
 * takes a maximum over rows, which is why order and repetition make no difference. */
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/tunectl/io/values.h"
#include "client/tunectl/tables/fleet.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

enum { VERSION = 1, ROWS_PER_FILE = 4096 };

static const char measured[] = "gputune ";
static const char *const ROW_KEYS[] = {"shape", "config", "source", "rank", "provenance"};

bool gt_fleet_recognises(const gt_json_file *file)
{
    return gt_text_is(file->root, "format", "gputune") || gt_json_get(file->root, "winners");
}

static bool check_head(const gt_json_file *file, gt_error *error)
{
    const cJSON *root = file->root;
    int64_t version = gt_json_whole(root, "version", 0);
    if (!gt_text_is(root, "format", "gputune") || version < 1)
        return gt_fail_at(file, root, error, "expected \"format\": \"gputune\" and \"version\": 1");
    if (version > VERSION)
        return gt_fail_at(file, gt_json_get(root, "version"), error,
                          "version %" PRId64 " is from a newer gputune; this one reads %d", version,
                          VERSION);
    return (gt_json_text(root, "op", NULL) && gt_json_text(root, "target", NULL) &&
            cJSON_IsArray(gt_json_get(root, "winners"))) ||
           gt_fail_at(file, root, error, "expected \"op\", \"target\" and a list of \"winners\"");
}

static void copy_row(const cJSON *from, cJSON *to)
{
    for (size_t i = 0; i < GT_COUNT(ROW_KEYS); i++)
        gt_json_set(to, ROW_KEYS[i], gt_json_copy(gt_json_get(from, ROW_KEYS[i])));
    if (gt_flag(from, "partial"))
        cJSON_AddTrueToObject(to, "partial");
}

bool gt_fleet_read(const gt_file_format *format, const gt_json_file *file,
                   const gt_import_options *options, gt_import *import, gt_error *error)
{
    if (!check_head(file, error))
        return false;
    const char *op = gt_json_text(file->root, "op", "");
    const char *target = options->target ? options->target : gt_json_text(file->root, "target", "");
    import->merge = "greatest";
    import->source = gt_format("%s", format->name);
    for (const cJSON *item = gt_json_get(file->root, "winners")->child; item; item = item->next) {
        cJSON *row = gt_import_add(import, file, item, op, target, error);
        if (!row)
            return false;
        copy_row(item, row);
    }
    return true;
}

static uint64_t hash_of(const cJSON *value)
{
    char *text = gt_must(cJSON_PrintUnformatted(value));
    uint64_t hash = gt_hash(GT_HASH_START, text, strlen(text));
    cJSON_free(text);
    return hash;
}

/* Each config is a source of its own, so that every node's winner gets to challenge. */
static void sign(cJSON *row)
{
    char *source = gt_format("%s%016" PRIx64, measured, hash_of(gt_json_get(row, "config")));
    gt_json_set(row, "source", gt_must(cJSON_CreateString(source)));
    free(source);
    char node[256] = "";
    gethostname(node, sizeof node - 1);
    gt_utf8_repair(node);
    cJSON_AddStringToObject(cJSON_GetObjectItem(row, "provenance"), "node", node);
}

/* Other nodes' winners travel on only while they are served. Other tools' tables travel whole. */
static bool travels(const cJSON *row)
{
    return gt_flag(row, "served") ||
           strncmp(gt_json_text(row, "source", ""), measured, strlen(measured)) != 0;
}

static bool belongs(const gt_output *output, const cJSON *row)
{
    return output && output->rows < ROWS_PER_FILE &&
           gt_text_is(output->content, "op", gt_json_text(row, "op", "")) &&
           gt_text_is(output->content, "target", gt_json_text(row, "target", ""));
}

static gt_output *start_file(gt_outputs *outputs, const cJSON *row)
{
    char *stem =
        gt_format("%s-%.100s", gt_json_text(row, "op", ""), gt_json_text(row, "target", ""));
    for (char *at = stem; *at; at++)
        if (!isalnum((unsigned char)*at) && *at != '-')
            *at = '_';
    gt_output *output = gt_outputs_add(outputs, stem);
    output->content = gt_must(cJSON_CreateObject());
    cJSON_AddStringToObject(output->content, "format", "gputune");
    cJSON_AddNumberToObject(output->content, "version", VERSION);
    gt_json_set(output->content, "op", gt_json_copy(gt_json_get(row, "op")));
    gt_json_set(output->content, "target", gt_json_copy(gt_json_get(row, "target")));
    return output;
}

void gt_fleet_plan(const gt_file_format *format, const cJSON *rows,
                   const gt_export_options *options, gt_outputs *outputs)
{
    (void)format;
    (void)options;
    gt_output *output = NULL;
    for (const cJSON *row = rows->child; row; row = row->next) {
        if (!travels(row))
            continue;
        if (!belongs(output, row))
            output = start_file(outputs, row);
        cJSON *winner = gt_must(cJSON_CreateObject());
        copy_row(row, winner);
        if (!gt_json_text(row, "source", NULL))
            sign(winner);
        cJSON_AddItemToArray(gt_json_group(output->content, "winners"), winner);
        output->rows++;
    }
    for (size_t i = 0; i < outputs->count; i++)
        gt_extend(&outputs->items[i].path, "-", "%016" PRIx64 ".json",
                  hash_of(outputs->items[i].content));
}
