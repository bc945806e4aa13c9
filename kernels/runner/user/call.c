#include "kernels/runner/user/call.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MAX_THREADS = 1024, MAX_CLUSTER = 16, HOPPER = 90 };

#define MAX_ELEMENTS (INT64_C(1) << 48)

typedef struct {
    gt_constraints *evaluator;
    const gt_scope *scope;
    gt_error *error;
} working;

static bool within(working w, const gt_quantity *quantity, int64_t least, int64_t most,
                   int64_t *value)
{
    if (!gt_quantity_int(quantity, w.evaluator, w.scope, value, w.error))
        return false;
    return (*value >= least && *value <= most) ||
           gt_fail(w.error, "\"%.200s\" is %" PRId64 "; accepted: %" PRId64 " to %" PRId64,
                   quantity->expression, *value, least, most);
}

static bool dimensions(working w, const char *field, const gt_quantity sizes[3],
                       const int64_t limits[3], unsigned out[3])
{
    for (int i = 0; i < 3; i++) {
        int64_t size = 1;
        if (sizes[i].expression && !within(w, &sizes[i], 1, limits[i], &size))
            return gt_fail(w.error, "%s: %s", field, w.error->message);
        out[i] = (unsigned)size;
    }
    return true;
}

static bool design_block(working w, const gt_kernel_spec *spec, const gt_gpu *gpu, gt_geometry *out)
{
    unsigned *block = out->block;
    unsigned *cluster = out->cluster;
    int64_t shared = 0;
    if (!dimensions(w, "block", spec->block, (int64_t[]){MAX_THREADS, MAX_THREADS, 64}, block) ||
        !dimensions(w, "cluster", spec->cluster, (int64_t[]){MAX_CLUSTER, MAX_CLUSTER, MAX_CLUSTER},
                    cluster))
        return false;
    if (!within(w, &spec->shared_bytes, 0, gpu->shared_limit, &shared))
        return gt_fail(w.error, "shared_bytes: %s", w.error->message);
    unsigned threads = block[0] * block[1] * block[2];
    unsigned blocks = cluster[0] * cluster[1] * cluster[2];
    unsigned most_blocks = gpu->capability >= HOPPER ? MAX_CLUSTER : 1;
    if (threads > MAX_THREADS)
        return gt_fail(w.error, "block: it has %u threads; at most %d fit", threads, MAX_THREADS);
    if (blocks > most_blocks)
        return gt_fail(w.error, "cluster: it has %u blocks; %s allows %u", blocks, gpu->arch,
                       most_blocks);
    out->shared_bytes = (unsigned)shared;
    return true;
}

static bool design_grid(working w, const gt_kernel_spec *spec, gt_geometry *out)
{
    if (!dimensions(w, "grid", spec->grid, (int64_t[]){INT32_MAX, UINT16_MAX, UINT16_MAX},
                    out->grid))
        return false;
    for (int i = 0; i < 3; i++)
        if (out->grid[i] % out->cluster[i] != 0)
            return gt_fail(w.error, "grid: %u blocks do not divide into clusters of %u",
                           out->grid[i], out->cluster[i]);
    return true;
}

static bool scalar_bits(working w, const gt_quantity *value, const gt_type *type, gt_bits *bits)
{
    int64_t whole = 0;
    double real = 0;
    if (type->format.mantissa_bits) {
        bool ok = gt_quantity_real(value, w.evaluator, w.scope, &real, w.error);
        *bits = gt_encode(type->format, real);
        return ok;
    }
    int64_t most = type->format.bytes == 8 ? INT64_MAX : (int64_t)gt_type_largest(type);
    bool ok = within(w, value, type->format.is_signed ? -most - 1 : 0, most, &whole);
    *bits = (gt_bits)whole;
    return ok;
}

static bool design_argument(working w, const gt_argument *argument, gt_bits *value)
{
    if (argument->role == GT_ROLE_SCALAR)
        return scalar_bits(w, &argument->amount, gt_argument_type(argument, w.scope->shape),
                           value) ||
               gt_fail(w.error, "value: %s", w.error->message);
    int64_t count = 0;
    bool ok = within(w, &argument->amount, gt_argument_is_output(argument), MAX_ELEMENTS, &count);
    *value = (gt_bits)count;
    return ok || gt_fail(w.error, "size: %s", w.error->message);
}

bool gt_call_block(const gt_user_op *user, const gt_user_program *program, const gt_gpu *gpu,
                   const gt_scope *scope, gt_geometry *out, gt_error *error)
{
    return design_block((working){user->evaluator, scope, error}, program->spec, gpu, out) ||
           gt_fail(error, "%s: %s", program->field, error->message);
}

bool gt_call_design(const gt_user_op *user, const gt_user_program *program, const gt_gpu *gpu,
                    const gt_scope *scope, gt_user_call *call, gt_error *error)
{
    working w = {user->evaluator, scope, error};
    const gt_user_kernel *kernel = user->op->kernel;
    if (!gt_call_block(user, program, gpu, scope, &call->geometry, error))
        return false;
    if (!design_grid(w, program->spec, &call->geometry))
        return gt_fail(error, "%s: %s", program->field, error->message);
    for (int i = 0; i < kernel->argument_count; i++)
        if (!design_argument(w, &kernel->arguments[i], &call->values[i]))
            return gt_fail(error, "arguments[%d]: %s", i, error->message);
    return true;
}

static bool design_pattern(working w, const gt_argument *argument, size_t count, gt_pattern *out)
{
    const gt_type *type = gt_argument_type(argument, w.scope->shape);
    bool is_float = type->format.mantissa_bits > 0;
    double terms[3] = {0, fmin(fmax((double)count, 1), gt_type_largest(type) + 1), 1};
    if (argument->fill == GT_FILL_RANDOM) {
        terms[0] = is_float ? -1 : 0;
        terms[1] = is_float ? 1 : 100;
    }
    for (int i = 0; i < argument->fill_term_count; i++)
        if (!gt_quantity_real(&argument->fill_terms[i], w.evaluator, w.scope, &terms[i], w.error))
            return false;
    *out = (gt_pattern){terms[0], terms[1], terms[2], argument->fill == GT_FILL_CONSTANT};
    double steps = out->period ? 1 : ceil((out->end - out->start) / out->step);
    if (!(steps >= 1) || isinf(steps))
        return gt_fail(w.error, "there is no value from %g up to %g", out->start, out->end);
    if (argument->fill == GT_FILL_RANGE)
        out->period = (gt_bits)fmin(steps, (double)MAX_ELEMENTS);
    double last = out->start + (steps - 1) * out->step;
    if (!gt_type_holds(type, out->start) || !gt_type_holds(type, last) ||
        (!is_float && out->step != floor(out->step)))
        return gt_fail(w.error, "%s cannot hold the values from %.17g to %.17g", type->name,
                       out->start, last);
    return true;
}

static bool read_array(const gt_user_op *user, int index, const char *name, const gt_shape *shape,
                       size_t count, void **elements, gt_error *error)
{
    size_t found = 0;
    *elements = gt_user_op_read_array(user, name, &user->op->kernel->arguments[index], shape,
                                      &found, error);
    if (!*elements || found == count)
        return *elements != NULL;
    free(*elements);
    *elements = NULL;
    char text[GT_FIELDS_TEXT_SIZE];
    return gt_fail(error, "%s has %zu elements, but the buffer has %zu at the shape '%s'", name,
                   found, count, gt_fields_format(shape, text));
}

bool gt_call_fill(const gt_user_op *user, int index, const gt_scope *scope, size_t count,
                  gt_pattern *pattern, void **elements, gt_error *error)
{
    const gt_argument *argument = &user->op->kernel->arguments[index];
    *elements = NULL;
    bool ok =
        argument->fill_file
            ? read_array(user, index, argument->fill_file, scope->shape, count, elements, error)
            : design_pattern((working){user->evaluator, scope, error}, argument, count, pattern);
    return ok || gt_fail(error, "arguments[%d]: fill: %s", index, error->message);
}

bool gt_call_expected(const gt_user_op *user, int index, const gt_scope *scope, size_t count,
                      void **elements, gt_error *error)
{
    const char *name = user->op->kernel->arguments[index].expected_file;
    *elements = NULL;
    return !name || read_array(user, index, name, scope->shape, count, elements, error) ||
           gt_fail(error, "arguments[%d]: expected: %s", index, error->message);
}
