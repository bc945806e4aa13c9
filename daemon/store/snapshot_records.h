/* Turns the store's rows into a snapshot's records. Failures are left in the store (db.h), and a
 * lack of room in the image. */
#pragma once

#include "daemon/store/db.h"
#include "daemon/store/image.h"

/* Pairs of numbers by row id, all zero at first. */
typedef struct {
    uint32_t (*pairs)[2];
    size_t count;
} gt_row_map;

/* Where rows lie in one image. {0} for a new image. */
typedef struct {
    gt_row_map families; /* the table and its newest version */
    gt_row_map configs;  /* the record and its size */
    int64_t rows;        /* in all the versions added */
} gt_record_index;

void gt_record_index_free(gt_record_index *index);

/* Roughly the bytes that everything stored would take. */
size_t gt_records_estimate(gt_store *store);

/* Ops and local targets. */
void gt_records_add_catalog(gt_store *store, gt_image *image);

/* A version, named `generation`, of each table with a winner that changed after `since`. */
void gt_records_add_tables(gt_store *store, gt_image *image, gt_record_index *index, int64_t since,
                           int64_t generation);
