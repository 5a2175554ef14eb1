/* The ATen operator that a native function of libtorch dispatches. */
#pragma once

#include <stdbool.h>

#include "base/util.h"

enum {
	LONGEST_OPERATOR = 128
};

/*
 * "aten::add" for at::_ops::add_Tensor::call(...), or its redispatch. libtorch_cpu exports those
 * for all devices, so a stripped build has their names too.
 */
bool operator_of_function(const char *function, char ret[LONGEST_OPERATOR]);
