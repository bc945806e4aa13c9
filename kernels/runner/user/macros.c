#include "kernels/runner/user/macros.h"

#include <string.h>

#include "schema/util/text.h"

/* The preprocessor cannot compare words, so NAME_IS_word stands for NAME == word. */
static void define(FILE *out, const char *name, const gt_value *value)
{
    const gt_type *type = gt_type_of(gt_dtype_find(value->text));
    if (value->kind == GT_TEXT)
        fprintf(out, "#define %s %s\n\n", name,
                type && strcmp(type->name, value->text) == 0 ? type->cuda_name : value->text);
    else
        fprintf(out, "#define %s %lld\n", name, (long long)value->number);
    if (value->kind == GT_TEXT && gt_name_valid(value->text))
        fprintf(out, "#define %s_IS_%s 1\n", name, value->text);
}

static void write_macro(FILE *out, gt_macro_step step, const char *name, const gt_value *value)
{
    if (step == GT_MACROS_SHOW)
        define(out, name, value);
    else
        fprintf(out, "#undef %s\n", name);
}

void gt_macros_write(FILE *out, gt_macro_step step, const gt_op *op, const gt_scope *scope)
{
    for (const gt_param *param = op->params; param < op->params + op->param_count; param++) {
        const gt_value *value = gt_fields_get(scope->config, param->name);
        if (value && !param->runtime)
            write_macro(out, step, param->name, value);
    }
    for (const gt_axis *axis = op->axes; axis < op->axes + op->axis_count; axis++) {
        const gt_value *value = gt_fields_get(scope->shape, axis->name);
        char name[GT_NAME_SIZE + sizeof "SHAPE_"] = "SHAPE_";
        for (const char *c = axis->name; *c; c++)
            gt_append(name, sizeof name, "%c", *c >= 'a' && *c <= 'z' ? *c - 'a' + 'A' : *c);
        if (value && !axis->runtime && axis->match == GT_MATCH_EXACT)
            write_macro(out, step, name, value);
    }
}
