/* Finds things by a text key in logarithmic time, where cJSON would walk a list. */
#pragma once

/* {0} is the empty index. */
typedef struct {
    void *root;
} gt_index;

/* Where the key's value is kept; it is NULL at first. Takes `key`. */
void **gt_index_slot(gt_index *index, char *key);
/* Leaves the values alone. */
void gt_index_free(gt_index *index);
