/* Moved. Include the header below instead. */
#include "schema/ops/shapes.h"
