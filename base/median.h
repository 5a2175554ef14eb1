#pragma once

#include <stddef.h>

/* Sorts the values. 0 if there are none. */
double median_of(double *values, size_t count);
