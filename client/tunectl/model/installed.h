/* Finds an engine where its runner would. */
#pragma once

#include "client/tunectl/model/engine.h"

/* The folder of its Python package, "" if it is there but its folder is unknown, or NULL. The
 * caller frees it. */
char *gt_engine_locate(const gt_engine *engine);

bool gt_engine_installed(const gt_engine *engine);

/* The folder of the tables that it ships, or NULL. The caller frees it. */
char *gt_engine_shipped_folder(const gt_engine *engine);
