/* For code whose file cannot be opened: the vDSO, and a deleted library when we are not root. */
#pragma once

#include "sampler/os/process.h"

/*
 * Gives a descriptor of an ELF file made from the process's memory, or -1. That of a library has no
 * sections, and holds only the headers, the build id and .eh_frame.
 */
int code_image_open(const struct process *process, const struct mapping *mapping);
