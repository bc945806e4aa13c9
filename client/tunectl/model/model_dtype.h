#pragma once

#include "client/tunectl/model/model_fields.h"

/* Fills in the dtype and the block shape. */
bool gt_model_read_dtype(const gt_model_reader *reader);
