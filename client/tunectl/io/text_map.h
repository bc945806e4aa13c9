/* Finds things by a text key in logarithmic time, where cJSON would walk a list. */
#pragma once

/* {0} is the empty index. */
typedef struct {
    void *root;
} gt_text_map;

/* Where the key's value is kept; it is NULL at first. Takes `key`. */
void **gt_text_map_slot(gt_text_map *index, char *key);
/* Leaves the values alone. */
void gt_text_map_free(gt_text_map *index);
