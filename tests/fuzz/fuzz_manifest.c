/* An op.json. One that is accepted prints as a manifest that reads the same, and its expressions
 * can be evaluated. */
#include <string.h>

#include "schema/ops/manifest.h"
#include "schema/ops/shapes.h"
#include "schema/util/json.h"
#include "tests/fuzz/fuzz.h"

static char *print(const gt_op *op)
{
    cJSON *json = gt_manifest_to_json(op);
    char *text = cJSON_PrintUnformatted(json);
    cJSON_Delete(json);
    REQUIRE(text);
    return text;
}

static void require_round_trip(const gt_op *op)
{
    char *first = print(op);
    gt_op *again = gt_manifest_parse(first, strlen(first), "/ops/a", NULL);
    REQUIRE(again);
    char *second = print(again);
    REQUIRE(strcmp(first, second) == 0);
    free(first);
    free(second);
    gt_op_free(again);
}

static void evaluate(const gt_op *op, gt_constraints *constraints)
{
    gt_shape shape = {0};
    gt_config config = {0};
    for (const gt_axis *axis = op->axes; axis < op->axes + op->axis_count; axis++)
        REQUIRE(gt_fields_set(&shape, axis->name,
                              axis->value_count ? axis->values[0] : gt_value_int(axis->max), NULL));
    for (const gt_param *param = op->params; param < op->params + op->param_count; param++)
        REQUIRE(param->value_count > 0 &&
                gt_fields_set(&config, param->name, param->values[0], NULL));
    gt_error error;
    if (!gt_shape_tunable(op, constraints, &shape, 1e9, &error))
        require_message(&error);
    gt_constraints_broken(constraints, &shape, &config);
    gt_constraints_gpus(constraints, &shape);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    gt_error error = {""};
    gt_op *op = gt_manifest_parse((const char *)data, size, "/ops/a", &error);
    gt_constraints *constraints = op ? gt_constraints_compile(op, &error) : NULL;
    if (constraints) {
        require_round_trip(op);
        evaluate(op, constraints);
        gt_constraints_free(constraints);
    } else {
        require_message(&error);
    }
    if (op)
        gt_op_free(op);
    return 0;
}
