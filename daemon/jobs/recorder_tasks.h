/* The loop's way to a job's recorder: each call is carried out later, on the store's thread. */
#pragma once

#include "daemon/jobs/recorder.h"

typedef struct {
    const char *failure; /* NULL if all went well */
    bool opened;         /* the recorder has its tuner now */
    bool outdated;       /* a reload has changed the op's axes, so its findings were dropped */
    const gt_findings *stored; /* or NULL */
} gt_recorder_outcome;

typedef struct {
    gt_recorder recorder;
    void *owner;
    void (*on_posted)(void *owner);
    void (*on_done)(void *owner, const gt_recorder_outcome *outcome); /* once for each posted */
    size_t unwritten_log;
    bool writing;
    gt_findings waiting; /* for that write to end */
} gt_recorder_tasks;

void gt_recorder_tasks_open(gt_recorder_tasks *tasks);
/* Takes the findings, and leaves them empty. */
void gt_recorder_tasks_write(gt_recorder_tasks *tasks, gt_findings *findings);
/* Whether so many wait that the tuner should. */
bool gt_recorder_tasks_behind(const gt_recorder_tasks *tasks);
/* Drops output that comes faster than the disk takes it. */
void gt_recorder_tasks_log(gt_recorder_tasks *tasks, const char *bytes, size_t count);
void gt_recorder_tasks_note_hello_failure(gt_recorder_tasks *tasks, const gt_error *cause);
