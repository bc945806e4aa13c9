/* Growing arrays and a hash index. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "schema/util/memory.h"

enum { GT_NONE = -1 }; /* in place of any index */

/* Returns `items`, moved if need be, with a zeroed element at index `count`. Arrays start as NULL
 * and grow by this call alone. */
void *gt_add_slot(void *items, int count, size_t size);
char *gt_duplicate(const char *text);

/* {0} is the empty list. */
typedef struct {
    int *items;
    int count;
} gt_ints;

void gt_ints_add(gt_ints *list, int value);
bool gt_ints_has(const gt_ints *list, int value);
void gt_ints_free(gt_ints *list);

/* From 64-bit hashes to indices. {0} is the empty index. */
typedef struct {
    struct gt_hash_index_slot *slots;
    size_t capacity;
    size_t count;
} gt_hash_index;

int gt_hash_index_get(const gt_hash_index *index, uint64_t key);
void gt_hash_index_set(gt_hash_index *index, uint64_t key, int value);
void gt_hash_index_free(gt_hash_index *index);

/* Folds a number into a hash. */
uint64_t gt_mix(uint64_t hash, uint64_t value);

typedef struct {
    double key;
    int index;
} gt_ranked;

/* Smallest key first; ties by index, so that the order is repeatable. */
void gt_rank(gt_ranked *items, int count);
