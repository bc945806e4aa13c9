/* One request to a runner that is started for it alone, outside any job. Runs on the loop. */
#pragma once

#include <sys/queue.h>

#include "daemon/node/node.h"
#include "daemon/runners/runner.h"

typedef LIST_HEAD(gt_inquiries, gt_inquiry) gt_inquiries;

typedef struct {
    char **command;
    const char *folder;
    const char *visible_devices;
    cJSON *request; /* taken */
    gt_answer_fn *on_answer;
    void (*on_end)(void *owner); /* once the process is gone, and its GPU free */
    void *owner;
} gt_question;

bool gt_inquiries_full(const gt_inquiries *open);
void gt_inquiry_start(gt_inquiries *open, gt_node *node, const gt_question *question);
/* Those that have no answer yet end without one. */
void gt_inquiries_stop(gt_inquiries *open);
