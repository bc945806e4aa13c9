/* Shapes as text: in gputune_bind, on the command line, and in a spreadsheet. Whatever is accepted
 * has a stored spelling that reads back as the same shape. */
#include <string.h>

#include "client/include/gputune.h"
#include "client/tunectl/cli/axes.h"
#include "client/tunectl/io/shapes_csv.h"
#include "schema/fields_json.h"
#include "schema/ops/manifest.h"
#include "schema/ops/shapes.h"
#include "schema/util/decode.h"
#include "tests/fuzz/fuzz.h"

static void require_round_trip(const gt_op *op, const gt_shape *shape)
{
    char text[GT_FIELDS_TEXT_SIZE];
    gt_shape parsed, again;
    REQUIRE(gt_fields_parse(gt_fields_format(shape, text), &parsed, NULL));
    cJSON *json = gt_json_from_fields(&parsed);
    REQUIRE(gt_shape_read(op, json, true, &again, NULL) && gt_fields_equal(shape, &again));
    cJSON_Delete(json);
}

static void expand(const gt_op *op, const cJSON *request)
{
    gt_shape_list list = {0};
    gt_error error = {""};
    if (gt_shapes_expand(op, request, &list, &error)) {
        REQUIRE(list.count > 0 && list.count <= GT_MAX_JOB_SHAPES);
        require_round_trip(op, &list.items[list.count - 1]);
    } else {
        require_message(&error);
    }
    gt_shape_list_free(&list);
}

static void read_as_words(const gt_op *op, const char *text)
{
    gt_error error = {""};
    cJSON *request = gt_axes_parse(&text, 1, true, &error);
    if (request)
        expand(op, request);
    else
        require_message(&error);
    cJSON_Delete(request);
}

static void read_as_sheet(const gt_op *op, const uint8_t *data, size_t size)
{
    static cJSON *manifest, *given;
    manifest = manifest ? manifest : gt_manifest_to_json(op);
    given = given ? given : cJSON_CreateObject();
    gt_error error = {""};
    gt_shapes_file file = {0};
    char *text = gt_decode_text((const char *)data, size, NULL, &error);
    if (text &&
        gt_shapes_csv_parse("f", text, gt_json_get(manifest, "shape"), given, &file, &error))
        for (const cJSON *shape = file.shapes->child; shape; shape = shape->next)
            expand(op, shape);
    else
        require_message(&error);
    gt_shapes_file_free(&file);
    free(text);
}

static void read_as_binding(const char *text)
{
    gputune *gt;
    gputune_table *table;
    char socket[96];
    snprintf(socket, sizeof socket, "%s/socket", fuzz_folder());
    REQUIRE(gputune_open(socket, 0, &gt) == GPUTUNE_OK);
    int code = gputune_bind(gt, "fused_moe", text, NULL, &table);
    REQUIRE(code == GPUTUNE_OK || code == GPUTUNE_INVALID);
    gputune_close(gt);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = fuzz_text(data, size);
    read_as_words(fuzz_op("fused_moe"), text);
    read_as_sheet(fuzz_op("fused_moe"), data, size);
    read_as_binding(text);
    free(text);
    return 0;
}
