/* From the name of an engine's table to a request, and from a request to such names. */
#pragma once

#include "client/tunectl/commands/shape_request.h"

/* The first name of an expert layer's or a Mamba table in `text`, or NULL. The caller frees it. */
char *gt_table_name_find(const char *text);

/* Adds the table's shape. --model, or `given`, has what the name lacks. */
gt_exit gt_table_request_read(gt_session *session, const char *table, const cJSON *given,
                              gt_shape_request *request);

/* Adds "files" to the result of a dry run, if its op is an engine's. */
gt_exit gt_list_tables(gt_session *session, const gt_shape_request *request, cJSON *result);
