#pragma once

#include "client/tunectl/model/model_fields.h"

/* Fills in the dtype, and the quantisation with its block shape or zero points. */
bool gt_model_read_dtype(const gt_model_reader *reader);
