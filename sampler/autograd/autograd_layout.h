/* Finds where a build of PyTorch keeps a thread's state of autograd. */
#pragma once

#include "sampler/ipc/autograd_area.h"
#include "symbolize/host/module.h"

#define AUTOGRAD_LIBRARY "libtorch_cpu"

/* All but the load bias. The error says what the library lacks. */
struct error *autograd_layout_read(const struct host_module *library, struct autograd_layout *ret);
