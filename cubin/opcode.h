/* The names of SASS instructions, sm_75 and later. */
#pragma once

#include <stdint.h>

/* The mnemonic without modifiers, such as "LDG"; NULL for an opcode that is not in our table. */
const char *sass_opcode_name(const uint8_t *instruction);
