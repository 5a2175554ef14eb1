/*
 * A plugin that launches through code which it has copied to anonymous memory, as a JIT compiler
 * would. With -DWITH_MAP it names that code in a perf map. Build it with frame pointers.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define FRAME static __attribute__((noinline))
#define NO_TAIL_CALL __asm__ volatile("" : : : "memory")

typedef void code(void (*launch)(void), void *decoy);
void enter(void (*launch)(void));

__asm__(".pushsection .rodata\n"
	/* No frame pointer, and return addresses that earlier calls could have left. */
	"optimised: push %rbp; push %rbx; sub $0x88, %rsp; xor %ebp, %ebp; mov $1, %ebx\n"
	"	mov %rsi, (%rsp); mov %rsi, 0x78(%rsp); mov %rsi, 0x80(%rsp)\n"
	"1:	call *%rdi; movaps %xmm4, 0x10(%rsp); dec %ebx; jnz 1b; jmp 2f; ud2\n"
	"2:	add $0x88, %rsp; pop %rbx; pop %rbp; ret\n"
	/* A frame pointer, and no way to a `ret` or a `leave`. */
	"interpreted: push %rbp; mov %rsp, %rbp; push $0; push $0; call *%rdi\n"
	"	add $16, %rsp; pop %rbp; pop %rcx; jmp *%rcx\n"
	/* Neither. The frame pointer is still its caller's. */
	"opaque: push $0; call *%rdi; pop %rcx; pop %rcx; jmp *%rcx\n"
	"all_end: .popsection");
extern const char optimised[] __attribute__((visibility("hidden"))),
	interpreted[] __attribute__((visibility("hidden"))),
	opaque[] __attribute__((visibility("hidden"))),
	all_end[] __attribute__((visibility("hidden")));

static char *memory;
static void *decoy;

FRAME void note_caller(void)
{
	decoy = __builtin_return_address(0);
}

FRAME void never_a_caller(void)
{
	note_caller();
	NO_TAIL_CALL;
}

static code *compile(const char *start, const char *end, size_t slot, const char *name)
{
	char *place = memory + 128 * slot;
	memcpy(place, start, (size_t)(end - start));
#ifdef WITH_MAP
	char path[32];
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	FILE *map = fopen(path, "a");
	if (!map || fprintf(map, "%p %tx %s\n", place, end - start, name) < 0 || fclose(map) != 0)
		abort();
#endif
	return (code *)place;
}

FRAME void run(code *generated, void (*launch)(void))
{
	generated(launch, decoy);
	NO_TAIL_CALL;
}

/* The second time, other code takes the place of the first. */
void enter(void (*launch)(void))
{
	never_a_caller();
	if (memory) {
		run(compile(interpreted, opaque, 0, "JIT::recompiled"), launch);
		return;
	}
	memory = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS,
		      -1, 0);
	run(compile(optimised, interpreted, 0, "JIT::optimised"), launch);
	run(compile(interpreted, opaque, 1, "JIT::interpreted"), launch);
	run(compile(opaque, all_end, 2, "JIT::opaque"), launch);
	NO_TAIL_CALL;
}
