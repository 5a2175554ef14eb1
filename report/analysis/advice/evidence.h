/* What the samples, the code and the launch show about one finding. A remedy rests on these. */
#pragma once

#include "cubin/divisions.h"
#include "report/analysis/advice/language.h"
#include "report/analysis/advice/topics.h"
#include "report/analysis/limits/kernel_loops.h"
#include "report/analysis/limits/limits.h"

enum fact {
	/* These hold for most of the finding's samples, and so of the instructions that caused
	 * them. */
	FACT_PLAIN_ACCESS, /* a load or a store, and no copy, texture or shuffle */
	FACT_NARROW,	   /* of at most 4 bytes for a thread */
	FACT_ASYNC_COPY,
	FACT_SPILL,
	FACT_LOCAL_ARRAY,
	FACT_SHUFFLE,
	FACT_CONVERSION,
	FACT_TRANSCENDENTAL,
	FACT_SINGLE_MATH,
	FACT_HALF_MATH,
	FACT_INTEGER_MATH,
	FACT_WARP_MMA, /* mma.sync, and not the asynchronous kinds of Hopper and Blackwell */
	FACT_FLOAT_DIVISION,
	FACT_INTEGER_DIVISION,
	FACT_WIDE_INTEGERS,
	FACT_POWER,
	FACT_TRIGONOMETRY,
	FACT_ROOT,
	FACT_RESULT_AWAITED,
	FACT_FETCH,	/* of instructions */
	FACT_SLOW_PATH, /* a quarter of the samples is enough for this one */
	SAMPLE_FACTS,

	/* Of its main place. */
	FACT_IN_LOOP = SAMPLE_FACTS,
	FACT_SHORT_LOOP,
	FACT_LONG_LOOP,
	/* Of the kernel. */
	FACT_FEW_WARPS_FOR_REGISTERS,
	FACT_FEW_WARPS_FOR_SHARED_MEMORY,
	FACT_FEW_WARPS_FOR_BLOCK_SIZE,
	FACT_ALL_REGISTERS,
	FACT_MIXES_PRECISIONS,
	FACT_NO_TENSOR_CODE,
	/* Of its GPU. */
	FACT_SLOW_DOUBLES,
	FACT_HAS_ASYNC_MMA,
	/* One for each language follows. */
	FACT_FIRST_LANGUAGE,
};

/* A set of facts. */
#define FACT(name) (UINT64_C(1) << FACT_##name)
#define LANGUAGE_FACT(language) (UINT64_C(1) << (FACT_FIRST_LANGUAGE + (language)))

/* All zeroes is empty. */
struct evidence {
	uint64_t samples, samples_with[SAMPLE_FACTS];
};

/* The facts that hold for every stall that an instruction causes. */
uint64_t facts_of_site(const struct site *site, enum division_kind division);
uint64_t facts_of_kernel(const struct blame *blame, const struct limits *limits,
			 enum language language);
/* `loop` may be NULL. */
uint64_t facts_of_loop(const struct kernel_loop *loop);

void evidence_add(struct evidence *evidence, uint64_t site_facts, const char *stall,
		  uint64_t samples);
uint64_t evidence_facts(const struct evidence *evidence);
