#include "schema/packed.h"

#include <string.h>

size_t gt_pack(const gt_config *config, unsigned char out[GT_PACKED_SIZE])
{
    unsigned char *at = out;
    for (const gt_field *field = config->items; field < config->items + config->count; field++) {
        const gt_value *value = &field->value;
        bool is_text = value->kind == GT_TEXT;
        size_t name_size = strlen(field->name) + 1;
        size_t value_size = is_text ? strlen(value->text) + 1 : sizeof value->number;
        *at++ = (unsigned char)value->kind;
        *at++ = (unsigned char)name_size;
        *at++ = (unsigned char)value_size;
        at = mempcpy(at, field->name, name_size);
        at = mempcpy(at, is_text ? (const void *)value->text : &value->number, value_size);
    }
    return (size_t)(at - out);
}

bool gt_packed_next(const unsigned char *packed, size_t size, size_t *offset,
                    gt_packed_value *value)
{
    if (*offset + GT_PACKED_HEAD > size)
        return false;
    const unsigned char *head = packed + *offset;
    size_t name_size = head[1], value_size = head[2];
    *offset += GT_PACKED_HEAD + name_size + value_size;
    if (*offset > size || head[0] > GT_TEXT || name_size == 0 || value_size == 0)
        return false;
    const char *name = (const char *)head + GT_PACKED_HEAD;
    const char *data = name + name_size;
    *value = (gt_packed_value){.name = name, .text = "", .kind = (gt_kind)head[0]};
    if (name[name_size - 1] != '\0')
        return false;
    if (value->kind == GT_TEXT) {
        value->text = data;
        return data[value_size - 1] == '\0';
    }
    if (value_size != sizeof value->number)
        return false;
    memcpy(&value->number, data, sizeof value->number);
    return true;
}
