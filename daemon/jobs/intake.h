/* From shapes to a job in the store. Every function here runs on the store's thread. */
#pragma once

#include "daemon/jobs/job.h"
#include "daemon/node/node.h"

typedef struct {
    int64_t id;
    int64_t owner; /* if it is new */
    bool shared;   /* an identical job was pending */
    char *request; /* as stored; the caller frees it, even on failure */
} gt_intake;

/* Raises the GPUs and memory in `options` to what the shape needs. Fails if it cannot be tuned. */
bool gt_intake_size_up(const gt_node *node, const gt_entry *entry, const gt_shape *shape,
                       gt_job_options *options, gt_error *error);
/* Fails if the job could never start on this node. */
bool gt_intake_can_start(const gt_node *node, const gt_entry *entry, const gt_job_options *options,
                         gt_error *error);
bool gt_intake_store(gt_node *node, const gt_entry *entry, const cJSON *shapes,
                     const gt_job_options *options, gt_intake *intake, gt_error *error);
