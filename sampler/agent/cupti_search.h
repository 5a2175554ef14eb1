/* Where CUPTI is, seen from inside the target. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* A loaded library named `name`, or `name` followed by '.' or by '-', as in repaired wheels. */
bool find_loaded_library(const char *name, char path_ret[PATH_MAX]);
/*
 * The libcupti nearest to the target's own CUDA libraries that a driver for CUDA `driver_major` can
 * run. Only file names are looked at: a wrong one could not be unloaded again.
 */
bool cupti_search(int driver_major, char path_ret[PATH_MAX]);
