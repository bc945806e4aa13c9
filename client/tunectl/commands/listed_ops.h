/* What `tune --all` stands for. */
#pragma once

#include "client/tunectl/cli/session.h"

/* The ops whose manifests list their shapes, with commas. The caller frees `*names` in any case. */
gt_exit gt_name_listed_ops(gt_session *session, char **names);
