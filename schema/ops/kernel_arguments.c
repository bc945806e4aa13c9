/* Reads the `arguments` of a manifest. */
#include <string.h>

#include "schema/choices.h"
#include "schema/ops/axis.h"
#include "schema/ops/kernel.h"
#include "schema/ops/manifest_fields.h"
#include "schema/util/json.h"
#include "schema/util/text.h"

#define FILL_FORMS                                                                                 \
    "\"random\", \"range\", a number, a .npy file, {\"random\": [LOW, HIGH]}, "                    \
    "{\"range\": [START, END]} or {\"constant\": VALUE}"

static const char *const role_words[] = {"in", "out", "in-out", "scratch", NULL};
static const char *const fill_words[] = {"random", "range", "constant", NULL};
static const char *const element_dtypes[] = {"bf16",     "fp16",   "fp32",  "fp64",  "fp8_e4m3",
                                             "fp8_e5m2", "int8",   "uint8", "int16", "uint16",
                                             "int32",    "uint32", "int64", "uint64"};

static const gt_dtype *find_element_dtype(const char *spelling)
{
    const gt_dtype *dtype = gt_dtype_find(spelling);
    for (size_t i = 0; dtype && i < GT_COUNT(element_dtypes); i++)
        if (strcmp(dtype->name, element_dtypes[i]) == 0)
            return dtype;
    return NULL;
}

static bool lists_dtypes(const gt_axis *axis)
{
    for (int i = 0; i < axis->value_count; i++)
        if (!find_element_dtype(axis->values[i].text))
            return false;
    return axis->value_count > 0;
}

static bool read_dtype(const cJSON *spec, const gt_op *op, gt_argument *argument, gt_error *error)
{
    const char *name = gt_json_text(spec, "dtype", "");
    int axis = gt_axis_find(op, name);
    if (axis >= 0 && lists_dtypes(&op->axes[axis]))
        return gt_copy(argument->dtype_axis, sizeof argument->dtype_axis, op->axes[axis].name);
    argument->dtype = find_element_dtype(gt_equal_nocase(name, "int") ? "int32" : name);
    if (argument->dtype)
        return true;
    gt_choices choices = {.typed = name};
    for (int i = 0; i < op->axis_count; i++)
        if (lists_dtypes(&op->axes[i]))
            gt_choices_offer(&choices, op->axes[i].name);
    for (size_t i = 0; i < GT_COUNT(element_dtypes); i++)
        gt_choices_offer(&choices, element_dtypes[i]);
    if (!*name)
        return gt_fail(error, "dtype is missing; %s", gt_choices_advice(&choices));
    return gt_fail(error, "dtype: '%.60s' is neither a dtype nor an axis of such dtypes; %s", name,
                   gt_choices_advice(&choices));
}

static bool read_fill_terms(const cJSON *terms, gt_quantity_rules rules, gt_argument *argument,
                            gt_error *error)
{
    if (argument->fill == GT_FILL_CONSTANT)
        return gt_quantity_read(terms, rules, &argument->fill_terms[argument->fill_term_count++],
                                error);
    bool is_range = argument->fill == GT_FILL_RANGE;
    int count = cJSON_IsArray(terms) ? cJSON_GetArraySize(terms) : 0;
    if (count != 2 && !(count == 3 && is_range))
        return gt_fail(error, "expected %s",
                       is_range ? "[START, END] or [START, END, STEP]" : "[LOW, HIGH]");
    for (const cJSON *item = terms->child; item; item = item->next)
        if (!gt_quantity_read(item, rules, &argument->fill_terms[argument->fill_term_count++],
                              error))
            return false;
    return true;
}

static bool names_npy_file(const char *text)
{
    const char *dot = strrchr(text, '.');
    return dot && gt_equal_nocase(dot, ".npy");
}

static bool read_fill(const cJSON *item, gt_constraints *evaluator, gt_argument *argument,
                      gt_error *error)
{
    gt_quantity_rules rules = {evaluator, GT_EXPRESSION_SHAPE, true};
    if (cJSON_IsNumber(item) || cJSON_IsRaw(item)) {
        argument->fill = GT_FILL_CONSTANT;
        return read_fill_terms(item, rules, argument, error);
    }
    if (cJSON_IsString(item) && names_npy_file(item->valuestring)) {
        argument->fill = GT_FILL_FILE;
        argument->fill_file = strdup(item->valuestring);
        return argument->fill_file || gt_fail(error, "out of memory");
    }
    const cJSON *terms = cJSON_IsObject(item) && cJSON_GetArraySize(item) == 1 ? item->child : NULL;
    gt_choices choices = {.typed = terms ? terms->string : cJSON_GetStringValue(item)};
    for (int i = 0; choices.typed && fill_words[i]; i++) {
        argument->fill = (gt_fill)i;
        if (gt_equal_nocase(choices.typed, fill_words[i]) && (terms || i != GT_FILL_CONSTANT))
            return !terms || read_fill_terms(terms, rules, argument, error);
        gt_choices_offer(&choices, fill_words[i]);
    }
    if (choices.nearest_distance > 0)
        return gt_fail(error, "did you mean '%s'? Accepted: " FILL_FORMS, choices.nearest);
    return gt_fail(error, "expected " FILL_FORMS);
}

static bool read_tolerance(const cJSON *spec, const char *name, double *out, gt_error *error)
{
    *out = gt_json_number(spec, name, -1);
    return *out >= 0 || !gt_field_given(spec, name) ||
           gt_fail(error, "%s: expected a number from 0 up, without quotes", name);
}

static bool read_role(const cJSON *spec, gt_argument *argument, gt_error *error)
{
    const char *word = gt_json_text(spec, "role", "");
    bool respelt = gt_equal_nocase(word, "inout") || gt_equal_nocase(word, "in_out");
    int role = respelt ? GT_ROLE_IN_OUT : GT_ROLE_IN;
    bool ok = respelt || gt_field_word(spec, "role", role_words, &role, error);
    argument->role = (gt_role)role;
    return ok;
}

static bool check_fits_role(const cJSON *spec, const gt_argument *argument, gt_error *error)
{
    enum { IN = 1 << GT_ROLE_IN, OUT = 1 << GT_ROLE_OUT, IN_OUT = 1 << GT_ROLE_IN_OUT };
    static const struct {
        const char *field;
        int roles;
        const char *words;
    } rules[] = {
        {"role", ~(1 << GT_ROLE_SCALAR), "buffers, which have a size and no value"},
        {"fill", IN | IN_OUT, "\"in\" and \"in-out\" buffers; one that is added to is \"in-out\""},
        {"symbol", IN, "\"in\" buffers"},
        {"expected", OUT | IN_OUT, "\"out\" and \"in-out\" buffers"},
        {"rtol", OUT | IN_OUT, "\"out\" and \"in-out\" buffers"},
        {"atol", OUT | IN_OUT, "\"out\" and \"in-out\" buffers"},
    };
    for (size_t i = 0; i < GT_COUNT(rules); i++)
        if (gt_field_given(spec, rules[i].field) && !(rules[i].roles & 1 << argument->role))
            return gt_fail(error, "%s: applies only to %s", rules[i].field, rules[i].words);
    return true;
}

static bool read_buffer(const cJSON *spec, gt_constraints *evaluator, gt_argument *argument,
                        gt_error *error)
{
    if (!read_role(spec, argument, error) || !check_fits_role(spec, argument, error))
        return false;
    gt_quantity_rules rules = {
        evaluator, argument->role == GT_ROLE_SCRATCH ? GT_EXPRESSION_LAUNCH : GT_EXPRESSION_SHAPE,
        false};
    const cJSON *fill = gt_field_given(spec, "fill");
    gt_error cause;
    if (fill && !read_fill(fill, evaluator, argument, &cause))
        return gt_fail(error, "fill: %s", cause.message);
    return gt_field_quantity(spec, "size", rules, &argument->amount, error) &&
           gt_field_text(spec, "expected", &argument->expected_file, error) &&
           gt_field_text(spec, "symbol", &argument->symbol, error) &&
           read_tolerance(spec, "rtol", &argument->rtol, error) &&
           read_tolerance(spec, "atol", &argument->atol, error);
}

static bool read_scalar(const cJSON *spec, gt_constraints *evaluator, gt_argument *argument,
                        gt_error *error)
{
    argument->role = GT_ROLE_SCALAR;
    bool real = !argument->dtype || !strstr(argument->dtype->name, "int");
    if (real && strchr(gt_json_text(spec, "value", ""), '/'))
        return gt_fail(error, "value: expressions divide whole numbers, which would lose the "
                              "fraction; write the number, or pass the divisor to the kernel");
    return check_fits_role(spec, argument, error) &&
           gt_field_quantity(spec, "value",
                             (gt_quantity_rules){evaluator, GT_EXPRESSION_LAUNCH, real},
                             &argument->amount, error);
}

static bool read_argument(const cJSON *spec, const gt_op *op, gt_constraints *evaluator,
                          gt_error *error)
{
    static const char *const known[] = {"name",     "dtype",  "value", "size", "role", "fill",
                                        "expected", "symbol", "rtol",  "atol", NULL};
    gt_argument *argument = &op->kernel->arguments[op->kernel->argument_count++];
    if (!gt_field_check_known(spec, known, error))
        return false;
    const char *name = gt_json_text(spec, "name", NULL);
    gt_error cause;
    if (!name)
        return gt_fail(error, "name is missing: expected a string such as \"x\"");
    if (!gt_field_check_name(name, &cause))
        return gt_fail(error, "name: %s", cause.message);
    gt_copy(argument->name, sizeof argument->name, name);
    bool is_buffer = gt_field_given(spec, "size") != NULL;
    if (is_buffer == (gt_field_given(spec, "value") != NULL))
        return gt_fail(error, "give '%s' either \"size\", for a buffer, or \"value\", for a scalar",
                       name);
    return read_dtype(spec, op, argument, error) &&
           (is_buffer ? read_buffer : read_scalar)(spec, evaluator, argument, error);
}

bool gt_user_arguments_read(const cJSON *manifest, const gt_op *op, gt_constraints *evaluator,
                            gt_error *error)
{
    const cJSON *list = gt_field_given(manifest, "arguments");
    if (!list || !cJSON_IsArray(list) || cJSON_GetArraySize(list) > GT_MAX_ARGUMENTS)
        return gt_fail(error, "arguments%s: expected a list of up to %d, in the kernel's order",
                       list ? "" : " is missing", GT_MAX_ARGUMENTS);
    gt_error cause;
    for (const cJSON *spec = list->child; spec; spec = spec->next)
        if (!read_argument(spec, op, evaluator, &cause))
            return gt_fail(error, "arguments[%d]: %s", op->kernel->argument_count - 1,
                           cause.message);
    return true;
}

const gt_dtype *gt_argument_dtype(const gt_argument *argument, const gt_shape *shape)
{
    return argument->dtype ? argument->dtype
                           : find_element_dtype(gt_fields_text(shape, argument->dtype_axis, ""));
}

bool gt_argument_is_output(const gt_argument *argument)
{
    return argument->role == GT_ROLE_OUT || argument->role == GT_ROLE_IN_OUT;
}
