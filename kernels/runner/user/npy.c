#include "kernels/runner/user/npy.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "schema/util/text.h"

enum { MAX_HEADER = 4096, MAX_RANK = 64 };

typedef struct {
    char descr[16];
    const gt_type *type;
    bool big_endian, fortran_order;
    size_t sizes[MAX_RANK];
    int rank;
    size_t count;
    const unsigned char *data;
} array;

static gt_bits read_bits(const unsigned char *at, int bytes, bool big_endian)
{
    gt_bits bits = 0;
    for (int i = 0; i < bytes; i++)
        bits = bits << 8 | at[big_endian ? i : bytes - 1 - i];
    return bits;
}

/* The text after `key` and its colon, or "". */
static const char *header_value(const char *header, const char *key)
{
    const char *at = strstr(header, key);
    at = at ? strchr(at, ':') : NULL;
    return at ? at + 1 + strspn(at + 1, " ") : "";
}

static bool read_descr(const char *text, const gt_type *wanted, array *a, gt_error *error)
{
    if (sscanf(text, "%*1['\"]%15[^'\"]", a->descr) != 1)
        return gt_fail(error, "the array has records; save one plain array of numbers");
    a->big_endian = *a->descr == '>';
    const char *code = a->descr + strspn(a->descr, "<>|=");
    long bytes = *code ? strtol(code + 1, NULL, 10) : 0;
    char name[32] = "";
    if (bytes >= 1 && bytes <= 8 && strchr("fiub", *code))
        snprintf(name, sizeof name, "%c%ld", *code == 'b' ? 'u' : *code, 8 * bytes);
    a->type = gt_type_of(gt_dtype_find(name));
    /* NumPy saves the dtypes that it lacks, such as bfloat16, as plain bytes. */
    bool narrow_float = wanted->format.mantissa_bits && wanted->format.bytes <= 2;
    if (!a->type && narrow_float && bytes == wanted->format.bytes && strchr("Vf", *code))
        a->type = wanted;
    if (!a->type)
        return gt_fail(error, "its dtype '%s' cannot be read as %s; save floats or integers",
                       a->descr, wanted->name);
    if (narrow_float && !a->type->format.mantissa_bits && bytes == wanted->format.bytes &&
        *code != 'b')
        return gt_fail(error, "its %s elements could be numbers or the bits of %s; save float32",
                       a->type->name, wanted->name);
    return true;
}

static bool read_sizes(const char *text, array *a)
{
    if (*text++ != '(')
        return false;
    for (a->count = 1; *(text += strspn(text, " ,L")) != ')'; a->rank++) {
        char *end;
        size_t size = strtoull(text, &end, 10);
        if (end == text || a->rank == MAX_RANK || __builtin_mul_overflow(a->count, size, &a->count))
            return false;
        a->sizes[a->rank] = size;
        text = end;
    }
    return true;
}

static bool read_header(const unsigned char *bytes, size_t size, const gt_type *wanted, array *a,
                        gt_error *error)
{
    if (size >= 2 && memcmp(bytes, "PK", 2) == 0)
        return gt_fail(error, "this is an archive (.npz or torch.save); use numpy.save");
    if (size < 12 || memcmp(bytes, "\x93NUMPY", 6) != 0)
        return gt_fail(error, "this is not a .npy file; write one with numpy.save");
    int length_bytes = bytes[6] == 1 ? 2 : 4;
    size_t start = 8 + (size_t)length_bytes;
    size_t length = read_bits(bytes + 8, length_bytes, false);
    char header[MAX_HEADER + 1] = "";
    if (length <= MAX_HEADER && start + length <= size)
        memcpy(header, bytes + start, length);
    if (!read_sizes(header_value(header, "shape"), a))
        return gt_fail(error, "its header is damaged");
    if (!read_descr(header_value(header, "descr"), wanted, a, error))
        return false;
    a->fortran_order = *header_value(header, "fortran_order") == 'T';
    a->data = bytes + start + length;
    size_t present = (size - start - length) / (size_t)a->type->format.bytes;
    return present >= a->count ||
           gt_fail(error, "it is cut short: %zu of %zu elements are there", present, a->count);
}

static size_t stored_index(const array *a, size_t index)
{
    if (!a->fortran_order)
        return index;
    size_t stored = 0;
    for (int axis = a->rank - 1; axis >= 0; axis--) {
        stored = stored * a->sizes[axis] + index % a->sizes[axis];
        index /= a->sizes[axis];
    }
    return stored;
}

static bool convert(const array *a, const gt_type *type, unsigned char *out, gt_error *error)
{
    gt_format from = a->type->format;
    gt_format to = type->format;
    for (size_t i = 0; i < a->count; i++) {
        gt_bits bits =
            read_bits(a->data + stored_index(a, i) * from.bytes, from.bytes, a->big_endian);
        if (a->type != type) {
            double value = gt_decode(from, bits);
            if (!gt_type_holds(type, value))
                return gt_fail(error, "element %zu is %.17g, which %s cannot hold", i, value,
                               type->name);
            /* A double would round the largest integers. */
            if (from.mantissa_bits || to.mantissa_bits || from.bytes < 8)
                bits = gt_encode(to, value);
        }
        for (int byte = 0; byte < to.bytes; byte++)
            *out++ = (unsigned char)(bits >> 8 * byte);
    }
    return true;
}

void *gt_npy_convert(const char *bytes, size_t size, const gt_type *type, size_t *count,
                     gt_error *error)
{
    array a = {0};
    if (!read_header((const unsigned char *)bytes, size, type, &a, error))
        return NULL;
    *count = a.count;
    unsigned char *elements = malloc(a.count * type->format.bytes + 1);
    if (elements ? convert(&a, type, elements, error) : gt_fail(error, "out of memory"))
        return elements;
    free(elements);
    return NULL;
}
