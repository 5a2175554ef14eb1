#include "report/analysis/advice/evidence.h"

#include "cubin/operands.h"
#include "symbolize/join/device_code.h"

_Static_assert(FACT_FIRST_LANGUAGE + LANGUAGE_COUNT <= 64, "a set of facts is one word");

enum {
	/* In instructions. A short loop has room to be unrolled. A long one passes 32 KiB, which is
	 * well beyond the instruction cache of a scheduler (Jia et al., arXiv 1804.06826). */
	SHORT_LOOP = 64,
	LONG_LOOP = 2048,
	MOST_REGISTERS = 255,
	/* A pipe that takes so many cycles for a warp has an eighth of single precision's rate. */
	SLOW_DOUBLE_CYCLES = 16,
};

static uint64_t facts_of_routine(const char *name)
{
	static const struct {
		const char *part;
		uint64_t facts;
	} parts[] = {
		{ "_s64", FACT(INTEGER_DIVISION) | FACT(WIDE_INTEGERS) },
		{ "_u64", FACT(INTEGER_DIVISION) | FACT(WIDE_INTEGERS) },
		{ "16", FACT(INTEGER_DIVISION) },
		{ "sqrt", FACT(ROOT) },
		{ "_pow", FACT(POWER) },
		{ "_trig", FACT(TRIGONOMETRY) },
		{ "slowpath", FACT(FLOAT_DIVISION) | FACT(SLOW_PATH) },
		{ "_div", FACT(FLOAT_DIVISION) },
		{ "rcp", FACT(FLOAT_DIVISION) },
	};
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		if (strstr(name, parts[i].part))
			return parts[i].facts;
	}
	return 0;
}

static uint64_t facts_of_opcode(const char *opcode)
{
	static const struct {
		const char *names;
		uint64_t facts;
	} groups[] = {
		{ " LDGSTS UTMALDG UBLKCP ", FACT(ASYNC_COPY) },
		{ " SHFL ", FACT(SHUFFLE) },
		{ " F2F F2I I2F FRND F2FP I2FP F2IP ", FACT(CONVERSION) },
		{ " MUFU ", FACT(TRANSCENDENTAL) },
		{ " FADD FMUL FFMA ", FACT(SINGLE_MATH) },
		{ " HADD2 HMUL2 HFMA2 ", FACT(HALF_MATH) },
		{ " IMAD IADD IADD3 VIADD LEA LOP3 SHF ISETP ", FACT(INTEGER_MATH) },
		{ " HMMA IMMA ", FACT(WARP_MMA) },
	};
	char word[32];
	snprintf(word, sizeof(word), " %s ", opcode);
	for (size_t i = 0; i < ARRAY_SIZE(groups); i++) {
		if (strstr(groups[i].names, word))
			return groups[i].facts;
	}
	return 0;
}

static const uint8_t *bytes_of(const struct instruction *at)
{
	return at->code ? cubin_instruction(&at->code->cubin, at->owner->section, at->offset)
			: NULL;
}

uint64_t facts_of_site(const struct site *site, enum division_kind division)
{
	const struct instruction *at = &site->waited;
	const char *function = at->path->frames[at->path->depth - 1]->name;
	if (topic_of_routine(function) != TOPIC_NONE)
		return facts_of_routine(function);
	if (division)
		return division == DIVISION_OF_INTEGERS ? FACT(INTEGER_DIVISION)
							: FACT(FLOAT_DIVISION);
	const uint8_t *bytes = bytes_of(at);
	if (!bytes || site->is_untraced)
		return 0;
	if (site->unit == UNIT_LOCAL)
		return sass_addresses_the_frame(bytes) ? FACT(SPILL) : FACT(LOCAL_ARRAY);
	unsigned size = sass_access_bytes(bytes, at->code->cubin.architecture);
	return size ? FACT(PLAIN_ACCESS) | (size <= 4 ? FACT(NARROW) : 0)
		    : facts_of_opcode(at->opcode);
}

static bool mixes_precisions(const struct blame *blame)
{
	table_each(struct site, site, &blame->sites) {
		const uint8_t *bytes = site->waited.samples ? bytes_of(&site->waited) : NULL;
		if (bytes && !site->routine && sass_converts_double(bytes))
			return true;
	}
	return false;
}

uint64_t facts_of_kernel(const struct blame *blame, const struct limits *limits,
			 enum language language)
{
	static const uint64_t scarce[OCCUPANCY_LIMITS] = {
		[OCCUPANCY_REGISTERS] = FACT(FEW_WARPS_FOR_REGISTERS),
		[OCCUPANCY_SHARED_MEMORY] = FACT(FEW_WARPS_FOR_SHARED_MEMORY),
		[OCCUPANCY_BLOCK_SIZE] = FACT(FEW_WARPS_FOR_BLOCK_SIZE),
	};
	const struct occupancy *occupancy = &limits->occupancy;
	unsigned architecture = limits->architecture;
	uint64_t facts = LANGUAGE_FACT(language);
	/* More room for blocks helps only if there are blocks to fill it. */
	if (limits->has_occupancy && 2 * occupancy->warps <= occupancy->most_warps &&
	    limits->waves > 1)
		facts |= scarce[occupancy->limit];
	if (blame->kernel->registers >= MOST_REGISTERS)
		facts |= FACT(ALL_REGISTERS);
	if (mixes_precisions(blame))
		facts |= FACT(MIXES_PRECISIONS);
	if (limits->tensor == TENSOR_UNUSED)
		facts |= FACT(NO_TENSOR_CODE);
	if (pipe_cycles(PIPE_FP64, architecture) >= SLOW_DOUBLE_CYCLES)
		facts |= FACT(SLOW_DOUBLES);
	if (architecture >= 90 && architecture < 120)
		facts |= FACT(HAS_ASYNC_MMA);
	return facts;
}

uint64_t facts_of_loop(const struct kernel_loop *loop)
{
	return !loop ? 0
		     : FACT(IN_LOOP) | (loop->length <= SHORT_LOOP ? FACT(SHORT_LOOP) : 0) |
			       (loop->length >= LONG_LOOP ? FACT(LONG_LOOP) : 0);
}

void evidence_add(struct evidence *evidence, uint64_t site_facts, const char *stall,
		  uint64_t samples)
{
	uint64_t facts = site_facts | (strcmp(stall, "no_instructions") == 0 ? FACT(FETCH) : 0) |
			 (ends_with(stall, "_scoreboard") ? FACT(RESULT_AWAITED) : 0);
	evidence->samples += samples;
	for (; facts; facts &= facts - 1)
		evidence->samples_with[__builtin_ctzll(facts)] += samples;
}

uint64_t evidence_facts(const struct evidence *evidence)
{
	uint64_t facts = 0;
	for (enum fact fact = 0; fact < SAMPLE_FACTS; fact++) {
		if (evidence->samples_with[fact] >
		    evidence->samples / (fact == FACT_SLOW_PATH ? 4 : 2))
			facts |= UINT64_C(1) << fact;
	}
	return facts;
}
