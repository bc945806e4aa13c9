/* What is wrong with the node's files, for `status`. Any thread may use it. */
#pragma once

#include <cJSON.h>
#include <pthread.h>

#include "schema/util/error.h"

typedef enum {
    GT_PROBLEM_DATABASE,
    GT_PROBLEM_FOLDERS,
    GT_PROBLEM_SOCKET_FOLDER,
    GT_PROBLEM_SOCKET,
    GT_PROBLEM_SNAPSHOT,
    GT_PROBLEM_KINDS,
} gt_problem;

typedef struct {
    pthread_mutex_t lock;
    gt_error items[GT_PROBLEM_KINDS];
} gt_problems;

#define GT_NO_PROBLEMS ((gt_problems){.lock = PTHREAD_MUTEX_INITIALIZER})

/* Warns on stderr, unless it is known already. */
void gt_problems_set(gt_problems *problems, gt_problem kind, const char *message);
/* True if there was one. */
bool gt_problems_clear(gt_problems *problems, gt_problem kind);
/* An array of strings. */
cJSON *gt_problems_to_json(gt_problems *problems);
