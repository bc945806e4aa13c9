/* The other programs of gputune, which tunectl starts. */
#pragma once

#include <limits.h>
#include <sys/types.h>

/* The one beside tunectl, or else its bare name, for a search of PATH. */
void gt_find_program(const char *name, char path[PATH_MAX]);

/* Returns an errno. `streams` become the child's descriptors 0, 1 and 2. */
int gt_spawn_program(const char **argv, const int streams[3], pid_t *pid);

/* Runs a program to its end, and returns an errno; ETIMEDOUT if it had to be killed. `*status` is
 * as waitpid gives it. The caller frees `*output`, which is never NULL. */
int gt_run_program(const char **argv, int limit_s, int *status, char **output);
