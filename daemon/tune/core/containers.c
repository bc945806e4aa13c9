#include "daemon/tune/core/containers.h"

#include <stdlib.h>
#include <string.h>

struct gt_hash_index_slot {
    uint64_t key;
    int value;
    bool used;
};

void *gt_add_slot(void *items, int count, size_t size)
{
    size_t used = (size_t)count;
    bool full = (used & (used - 1)) == 0;
    if (full)
        items = gt_resize(items, (used ? 2 * used : 1) * size);
    memset((char *)items + used * size, 0, size);
    return items;
}

char *gt_duplicate(const char *text)
{
    return gt_must(strdup(text ? text : ""));
}

void gt_ints_add(gt_ints *list, int value)
{
    list->items = gt_add_slot(list->items, list->count, sizeof *list->items);
    list->items[list->count++] = value;
}

bool gt_ints_has(const gt_ints *list, int value)
{
    for (int i = 0; i < list->count; i++)
        if (list->items[i] == value)
            return true;
    return false;
}

void gt_ints_free(gt_ints *list)
{
    free(list->items);
    *list = (gt_ints){0};
}

static struct gt_hash_index_slot *find_slot(const gt_hash_index *index, uint64_t key)
{
    size_t at = key & (index->capacity - 1);
    while (index->slots[at].used && index->slots[at].key != key)
        at = (at + 1) & (index->capacity - 1);
    return &index->slots[at];
}

int gt_hash_index_get(const gt_hash_index *index, uint64_t key)
{
    if (!index->count)
        return GT_NONE;
    const struct gt_hash_index_slot *slot = find_slot(index, key);
    return slot->used ? slot->value : GT_NONE;
}

static void enlarge(gt_hash_index *index)
{
    gt_hash_index old = *index;
    index->capacity = old.capacity ? 2 * old.capacity : 64;
    index->slots = gt_alloc_array(index->capacity, sizeof *index->slots);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].used)
            *find_slot(index, old.slots[i].key) = old.slots[i];
    free(old.slots);
}

void gt_hash_index_set(gt_hash_index *index, uint64_t key, int value)
{
    if (2 * index->count >= index->capacity)
        enlarge(index);
    struct gt_hash_index_slot *slot = find_slot(index, key);
    index->count += !slot->used;
    *slot = (struct gt_hash_index_slot){.key = key, .value = value, .used = true};
}

void gt_hash_index_free(gt_hash_index *index)
{
    free(index->slots);
    *index = (gt_hash_index){0};
}

uint64_t gt_mix(uint64_t hash, uint64_t value)
{
    /* The finaliser of SplitMix64. */
    uint64_t bits = hash + (value + 1) * UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
    return bits ^ (bits >> 31);
}

static int compare_ranked(const void *left, const void *right)
{
    const gt_ranked *a = left;
    const gt_ranked *b = right;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return a->index - b->index;
}

void gt_rank(gt_ranked *items, int count)
{
    if (count > 1)
        qsort(items, (size_t)count, sizeof *items, compare_ranked);
}
