/* The loop's way to a job's recorder: each call is carried out later, on the store's thread. */
#pragma once

#include "daemon/queue/recorder.h"

typedef struct {
    const char *failure; /* NULL if all went well */
    bool opened;         /* the recorder has its tuner now */
} gt_errand_outcome;

typedef struct {
    gt_recorder recorder;
    void *owner;
    void (*on_posted)(void *owner);
    void (*on_done)(void *owner, const gt_errand_outcome *outcome); /* once for each posted */
    size_t unwritten_log;
} gt_errands;

void gt_errands_open(gt_errands *errands);
/* Takes the findings, and leaves them empty. */
void gt_errands_write(gt_errands *errands, gt_findings *findings);
/* Drops output that comes faster than the disk takes it. */
void gt_errands_log(gt_errands *errands, const char *bytes, size_t count);
void gt_errands_note_hello_failure(gt_errands *errands, const gt_error *cause);
