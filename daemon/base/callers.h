/* Who is on the other end of a connection, and whether they are an operator
 * (docs/operators/access.md). */
#pragma once

#include <cJSON.h>
#include <sys/types.h>

#include "schema/util/error.h"

enum { GT_MAX_OPERATORS = 64 };

typedef struct {
    pid_t pid; /* 0 if it is outside the daemon's PID namespace */
    uid_t uid;
    bool is_operator;
} gt_caller;

/* {0} is root and the daemon's own user. */
typedef struct {
    struct {
        id_t id;
        bool group;
    } named[GT_MAX_OPERATORS];
    int count;
    bool distrust_root;
} gt_operators;

/* Adds the setting's list of users and @groups, by name or number. */
bool gt_operators_add(gt_operators *operators, const cJSON *list, gt_error *error);

/* Asks the kernel who connected to a Unix socket. */
bool gt_caller_identify(int fd, const gt_operators *operators, gt_caller *caller);
