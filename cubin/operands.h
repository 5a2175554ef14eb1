/* What the bits of one instruction say about its operands, on sm_70 and later. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What one thread moves in a plain load or store; 0 for any other instruction. */
unsigned sass_access_bytes(const uint8_t *instruction, unsigned architecture);
/*
 * For LDL and STL: whether the address is a constant distance from the stack pointer, as that of a
 * spilled register is, and not computed, as that of an array's element is.
 */
bool sass_addresses_the_frame(const uint8_t *instruction);
/* Whether it converts between double precision and a narrower floating-point type. */
bool sass_converts_double(const uint8_t *instruction);
