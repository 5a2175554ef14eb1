/* What a function's first instructions say of its frame, for a stack whose frame pointer is lost.
 */
#pragma once

#include "symbolize/host/module.h"
#include "symbolize/host/unwind.h"

/*
 * How far at least the frame pointer lies above the stack pointer at `address`, in a function that
 * keeps one. Mostly that is exact. This is slow: keep the result.
 */
uint32_t prologue_frame_size(const struct host_module *module, Dwarf_CFI *cfi, uint64_t address);
