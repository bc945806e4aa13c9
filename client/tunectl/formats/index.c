#include "client/tunectl/formats/index.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "client/tunectl/memory.h"

typedef struct {
    char *key;
    void *value;
} pair;

static int compare(const void *a, const void *b)
{
    return strcmp(((const pair *)a)->key, ((const pair *)b)->key);
}

static void free_pair(void *item)
{
    free(((pair *)item)->key);
    free(item);
}

void **gt_index_slot(gt_index *index, char *key)
{
    pair *fresh = gt_must(calloc(1, sizeof *fresh));
    fresh->key = key;
    pair *found = *(pair **)gt_must(tsearch(fresh, &index->root, compare));
    if (found != fresh)
        free_pair(fresh);
    return &found->value;
}

void gt_index_free(gt_index *index)
{
    tdestroy(index->root, free_pair);
    index->root = NULL;
}
