/* gputune_bind. It only tidies its arguments: what they mean depends on the snapshot, which may
 * come later, so resolve.c works that out. */
#include <stdlib.h>
#include <string.h>

#include "client/lib/lookup.h"
#include "schema/util/text.h"

#define SPACES " \t\r\n"

static bool copy_lower(char out[GT_NAME_SIZE], const char *text, size_t length)
{
    if (length >= GT_NAME_SIZE)
        return false;
    for (size_t i = 0; i < length; i++)
        out[i] = gt_lower(text[i]);
    out[length] = '\0';
    return length > 0;
}

static bool add_pair(const char *pair, size_t length, gt_shape *axes, uint64_t *kernel)
{
    const char *equals = memchr(pair, '=', length);
    char name[GT_NAME_SIZE], word[GT_TEXT_SIZE];
    if (!equals || !copy_lower(name, pair, (size_t)(equals - pair)))
        return false;
    size_t word_length = length - (size_t)(equals + 1 - pair);
    if (word_length == 0)
        return false;
    if (strcmp(name, "kernel") == 0) {
        bool first = *kernel == 0;
        *kernel = gt_snapshot_kernel(equals + 1, word_length);
        return first;
    }
    if (word_length >= sizeof word || gt_fields_get(axes, name))
        return false;
    gt_copy(word, word_length + 1, equals + 1);
    /* Kept as typed: only the op's axes can tell whether "007" is a number or a listed text. */
    gt_value value;
    return gt_value_parse(word, &value, NULL) && gt_value_text(word, &value, NULL) &&
           gt_fields_set(axes, name, value, NULL);
}

static bool parse_shape(const char *text, gt_shape *axes, uint64_t *kernel)
{
    for (text += strspn(text, SPACES); *text; text += strspn(text, SPACES)) {
        size_t length = strcspn(text, SPACES);
        if (!add_pair(text, length, axes, kernel))
            return false;
        text += length;
    }
    return true;
}

static gputune_table *new_table(const char *op, const char *target, const char *axes)
{
    size_t op_size = strlen(op) + 1, target_size = strlen(target) + 1, axes_size = strlen(axes) + 1;
    size_t size = op_size + target_size + axes_size;
    gputune_table *table = calloc(1, sizeof *table + size);
    if (!table)
        return NULL;
    table->text_size = size;
    table->op = memcpy(table->text, op, op_size);
    table->target = memcpy(table->text + op_size, target, target_size);
    table->axes = memcpy(table->text + op_size + target_size, axes, axes_size);
    return table;
}

/* Adds the table, or frees it and returns its twin. Without a lock, which fork could copy held. */
static gputune_table *intern(gputune *gt, gputune_table *table)
{
    uint32_t list = gt_snapshot_checksum(table->text, table->text_size) % GT_TABLE_LISTS;
    table->next = gt->tables[list];
    do {
        for (gputune_table *other = table->next; other; other = other->next) {
            if (other->kernel == table->kernel && other->text_size == table->text_size &&
                memcmp(other->text, table->text, table->text_size) == 0) {
                free(table);
                return other;
            }
        }
    } while (!atomic_compare_exchange_weak(&gt->tables[list], &table->next, table));
    return table;
}

int gputune_bind(gputune *gt, const char *op, const char *shape, const char *target,
                 gputune_table **table)
{
    if (!table)
        return GPUTUNE_INVALID;
    *table = NULL;
    target = target ? target : "";
    gt_shape axes = {0};
    uint64_t kernel = 0;
    char text[GT_FIELDS_TEXT_SIZE];
    if (!gt || !op || !*op || strlen(op) >= GT_NAME_SIZE ||
        strlen(target) >= GT_SNAPSHOT_TARGET_SIZE ||
        !parse_shape(shape ? shape : "", &axes, &kernel))
        return GPUTUNE_INVALID;
    gputune_table *bound = new_table(op, target, gt_fields_format(&axes, text));
    if (!bound)
        return GPUTUNE_NO_MEMORY;
    bound->gt = gt;
    bound->found = GT_NEVER_LOOKED;
    bound->kernel = kernel;
    *table = intern(gt, bound);
    gt_mapping_refresh(&gt->mapping);
    /* Finds the winners now, so that the caller's first lookup is as quick as the rest. */
    gputune_config unused;
    gt_lookup_quietly(*table, 1, &unused);
    return GPUTUNE_OK;
}
