/* Puts a file into the program, as a text that ends in a zero byte. The Makefile lists such files.
 */
#pragma once

#define EMBED_TEXT(name, path)                                                                     \
	__asm__(".pushsection .rodata\n" #name ":\n.incbin \"" path "\"\n.byte 0\n.popsection");   \
	extern const char(name)[] __attribute__((visibility("hidden")))
