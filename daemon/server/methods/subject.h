/* The op, shape and target that a request is about. Every function runs on the store's
 * thread, unless the subject is given a reader's `store` and an `entry` beforehand. */
#pragma once

#include "daemon/server/methods/methods.h"
#include "daemon/store/winners.h"

/* Start from {0}. */
typedef struct {
    gt_store *store;
    const gt_op *op;
    const gt_entry *entry; /* NULL if its manifest is gone */
    gt_op *stored_op;      /* what stands in for it then */
    gt_shape shape;
    char target[GT_LABEL_SIZE]; /* "" if there is none to assume */
    gt_store_key key;
} gt_subject;

bool gt_subject_find_op(gt_request *request, gt_subject *asked);
/* After gt_subject_find_op. */
bool gt_subject_find_target(gt_request *request, gt_subject *asked);
/* After gt_subject_find_target: keeps a job to the local devices of that target. */
bool gt_subject_choose_kind(gt_request *request, const gt_subject *asked, gt_job_options *options);
/* All three, and the key. */
bool gt_subject_find(gt_request *request, gt_subject *asked);
void gt_subject_free(gt_subject *asked);

/* The parameter "target", or "". */
bool gt_param_target(gt_request *request, const char **name);
/* For listing: a local GPU's UUID stands for its kind, and "" gives NULL, for every target. */
const char *gt_target_filter(const gt_devices *devices, const char *name);
/* Leaves `*regime` alone if the parameter "regime" is absent. */
bool gt_param_regime(gt_request *request, gt_regime *regime);

/* Sets the request's error to say why the shape has no winner, and what would help. */
void gt_subject_explain_miss(gt_request *request, const gt_subject *asked);

/* As `get` returns it. */
cJSON *gt_winner_to_json(const gt_stored_winner *winner, bool exact);
