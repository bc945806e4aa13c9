/* The part of `ops --check` for an op whose runner is a Python script. */
#pragma once

#include "schema/ops/op.h"

bool gt_runs_python(const gt_op *op);

/* Starts the runner in `folder` and greets it. NULL if it answers; otherwise what is wrong, with
 * the interpreter's output, for the caller to free. */
char *gt_script_flaw(const gt_op *op, const char *folder);
