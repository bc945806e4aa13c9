/* Appends records to the memory of a snapshot (schema/snapshot.h). No I/O. */
#pragma once

#include "schema/snapshot.h"

typedef struct {
    unsigned char *base;
    size_t size;
    size_t used;
    bool full; /* something did not fit; nothing is added from then on */
} gt_image;

/* `base` is `size` bytes of zeros. */
gt_image gt_image_start(unsigned char *base, size_t size);

/* Each returns the new record's offset, or 0 if the image is full. */
uint32_t gt_image_add(gt_image *image, const void *body, size_t size);
uint32_t gt_image_add_named(gt_image *image, const char *key, const void *data, size_t size);
/* Readers use the version once the generation that it names is shown. */
uint32_t gt_image_add_version(gt_image *image, const gt_snapshot_version *version,
                              const int64_t *buckets, const gt_snapshot_entry *entries);

void gt_image_show_generation(gt_image *image, uint64_t generation);
/* False if someone else has written over the header. */
bool gt_image_intact(const gt_image *image);
