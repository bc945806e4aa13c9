#include "client/tunectl/io/text_map.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "schema/util/memory.h"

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

void **gt_text_map_slot(gt_text_map *index, char *key)
{
    pair *fresh = gt_must(calloc(1, sizeof *fresh));
    fresh->key = key;
    pair *found = *(pair **)gt_must(tsearch(fresh, &index->root, compare));
    if (found != fresh)
        free_pair(fresh);
    return &found->value;
}

void gt_text_map_free(gt_text_map *index)
{
    tdestroy(index->root, free_pair);
    index->root = NULL;
}
