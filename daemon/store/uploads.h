/* The parts of an import that is too large for one request, kept until its last part arrives. */
#pragma once

#include "daemon/store/store.h"

enum {
    GT_UPLOAD_ID_SIZE = 33,
    GT_UPLOAD_LIFE_S = 600,  /* after the first part */
    GT_UPLOADS_MAX_MIB = 64, /* of all unfinished uploads together */
};

/* May call the store. */
typedef bool gt_part_visitor(void *context, const char *rows);

/* Drops expired uploads first. */
bool gt_store_find_upload(gt_store *store, const char *upload, bool *known, gt_error *error);

/* If `upload` is "", starts one and writes its id there. */
bool gt_store_add_part(gt_store *store, char upload[GT_UPLOAD_ID_SIZE], const char *rows,
                       gt_error *error);

bool gt_store_count_upload_rows(gt_store *store, const char *upload, int64_t *count,
                                gt_error *error);

/* In order. False, leaving `error` alone, if `visit` returns false. */
bool gt_store_parts(gt_store *store, const char *upload, gt_part_visitor *visit, void *context,
                    gt_error *error);
bool gt_store_drop_upload(gt_store *store, const char *upload, gt_error *error);
