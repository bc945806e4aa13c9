#pragma once

#include "client/tunectl/model/model_fields.h"

/* Fills in the activation, the gate, the biases and where the router's weight applies. */
void gt_model_read_activation(const gt_model_reader *reader);
