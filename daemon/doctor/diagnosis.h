/* From what was found to what it means and how to fix it (docs/operators/install.md). No I/O.
 * Each function appends to `checks`, a JSON array. */
#pragma once

#include "daemon/runners/runner.h"

typedef struct {
    int gpu_count;
    const char *no_gpu; /* why, if there is none */
    bool none_wanted;
    bool library_found; /* NVML's */
} gt_driver_facts;

typedef struct {
    const char *user;  /* the daemon's */
    char denied[4096]; /* the first path that it cannot use, or "" */
    int cause;         /* an errno */
    bool is_device;
} gt_access_facts;

typedef struct {
    const char *path;
    double free_bytes;
    bool networked;
} gt_disk_facts;

typedef struct {
    const char *name;
    bool optional; /* built in, but it runs software that a node need not have */
} gt_op_facts;

typedef enum {
    GT_UNTRIED_NO_PROGRAM,
    GT_UNTRIED_NO_GPU,
    GT_UNTRIED_BUSY,
    GT_UNTRIED_PAUSED,
} gt_untried;

void gt_diagnose_driver(cJSON *checks, const gt_driver_facts *driver);
void gt_diagnose_access(cJSON *checks, const gt_access_facts *access);
void gt_diagnose_disk(cJSON *checks, const gt_disk_facts *disk);

/* `answer` is that of gputune-cuda-runner --self-test, or NULL if the program is missing. */
void gt_diagnose_toolkit(cJSON *checks, const gt_answer *answer, bool has_gpu);

/* `cause` is needed only for a missing program. */
void gt_diagnose_untried(cJSON *checks, const gt_op_facts *op, gt_untried reason,
                         const char *cause);
void gt_diagnose_hello(cJSON *checks, const gt_op_facts *op, const gt_answer *answer);
