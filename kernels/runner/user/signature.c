#include "kernels/runner/user/signature.h"

#include <string.h>

#include "schema/choices.h"
#include "schema/util/text.h"

#define FILE_NAME "gputune_signature"
#define MARK "gputune: "
#define WORD "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

static void write_argument(FILE *out, int index, const gt_argument *argument, const gt_shape *shape)
{
    const gt_type *type = gt_argument_type(argument, shape);
    bool scalar = argument->role == GT_ROLE_SCALAR;
    fprintf(
        out,
        "static_assert(gputune_fits<%d, '%c', %d>(gputune_parameters()), \"" MARK
        "arguments[%d]: '%s' is a %s of %s, but the kernel's parameter there is not a%s%s\");\n",
        index,
        !scalar                      ? 'p'
        : type->format.mantissa_bits ? 'f'
                                     : 'i',
        scalar ? type->format.bytes : (int)sizeof(CUdeviceptr), index, argument->name,
        scalar ? "scalar" : "buffer", type->name, scalar ? " plain " : " ",
        scalar ? type->cuda_name : "pointer");
    if (scalar || !type->format.mantissa_bits)
        return;
    for (int bytes = sizeof(float); bytes <= (int)sizeof(double); bytes *= 2)
        if (bytes != type->format.bytes)
            fprintf(out,
                    "static_assert(gputune_float_bytes<%d>(gputune_parameters()) != %d, \"" MARK
                    "arguments[%d]: dtype: '%s' holds %s, but the kernel takes a pointer to "
                    "%s\");\n",
                    index, bytes, index, argument->name, type->name,
                    bytes == sizeof(float) ? "float" : "double");
}

void gt_signature_write(FILE *out, const gt_user_op *user, const gt_user_program *program,
                        const gt_shape *shape)
{
    const gt_user_kernel *kernel = user->op->kernel;
    fprintf(out,
            "#include <" FILE_NAME ".cuh>\n#line 1 \"" FILE_NAME "\"\n"
            "typedef decltype(gputune_list_of(&%s)) gputune_parameters;\n"
            "static_assert(gputune_parameters::gputune_count == %d, \"" MARK
            "arguments: %d are listed, but %s takes another number of parameters\");\n",
            program->spec->entry, kernel->argument_count, kernel->argument_count,
            program->spec->entry);
    for (int i = 0; i < kernel->argument_count; i++)
        write_argument(out, i, &kernel->arguments[i], shape);
}

/* A kernel's name is the first word after __global__ that has a bracket and is no attribute. */
static void offer_kernels(const char *text, gt_choices *choices)
{
    while ((text = strstr(text, "__global__"))) {
        for (size_t length; *(text += strcspn(text, WORD ";{")) && (length = strspn(text, WORD));) {
            char name[128] = "";
            gt_append(name, sizeof name, "%.*s", (int)length, text);
            text += length + strspn(text + length, " \t\n");
            if (*text == '(' && strncmp(name, "__", 2) != 0) {
                gt_choices_offer(choices, name);
                break;
            }
        }
    }
}

bool gt_signature_explain(const char *line, const gt_user_program *program, gt_error *error)
{
    if (strncmp(line, FILE_NAME "(", strlen(FILE_NAME "(")) != 0)
        return false;
    const char *end = line + strcspn(line, "\n");
    const char *mark = strstr(line, MARK);
    if (mark && mark < end) {
        mark += strlen(MARK);
        gt_error_set(error, "%.*s", (int)strcspn(mark, "\"\n"), mark);
        return true;
    }
    char plain[128] = "";
    const char *entry = program->spec->entry;
    gt_append(plain, sizeof plain, "%.*s", (int)strcspn(entry, "<"), entry);
    gt_choices kernels = {.typed = plain};
    for (int i = 0; i < program->sources.count; i++)
        offer_kernels(program->sources.items[i].text, &kernels);
    const char *cause = line + strcspn(line, " ");
    gt_error_set(error, "%s: entry: '%s' does not name one kernel (compiler%.*s); %s",
                 program->field, entry, (int)(end - cause), cause, gt_choices_advice(&kernels));
    return true;
}
