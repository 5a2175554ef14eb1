#include "cubin/control.h"

#include "base/util.h"
#include "cubin/opcode.h"

/* The first bit of each field. */
enum {
	GUARD = 12,
	BRANCH_MODE = 32, /* only if the warp has diverged, or has not */
	DEPBAR_DRAINS = 32,
	DEPBAR_COUNT = 38,
	DEPBAR_SCOREBOARD = 44,
	DEPBAR_COUNTS = 47,
	BARRIER_MODE = 77,
	SECOND_GUARD = 87,
	WRITE_SCOREBOARD = 110,
	READ_SCOREBOARD = 113,
	WAIT_MASK = 116,
};

enum {
	ALWAYS = 7,
	ARRIVE_ONLY = 1,
	BRANCH_ON_UNIFORM_PREDICATE = 0x547
};

static const struct {
	const char *names;
	enum sass_unit unit;
} units[] = {
	{ " LDG STG LD ST LDGMC TEX TLD TLD4 TXD SULD SUST ", UNIT_GLOBAL },
	{ " LDL STL ", UNIT_LOCAL },
	{ " ATOM ATOMG RED REDG ", UNIT_ATOMIC },
	{ " LDGSTS ", UNIT_COPY },
	{ " LDGDEPBAR ", UNIT_COMMIT },
	{ " SYNCS ", UNIT_MBARRIER },
	{ " LDS STS LDSM STSM STAS SHFL ", UNIT_SHARED },
	{ " ATOMS ", UNIT_SHARED_ATOMIC },
	{ " MUFU F2F F2I I2F FRND POPC FLO BREV ", UNIT_SPECIAL_MATH },
	{ " DADD DMUL DFMA DSETP ", UNIT_DOUBLE },
	{ " HMMA IMMA DMMA HGMMA IGMMA QGMMA QMMA OMMA UTCHMMA UTCIMMA UTCQMMA UTCOMMA LDTM STTM ",
	  UNIT_TENSOR },
	{ " BAR UCGABAR_WAIT ", UNIT_BARRIER },
	{ " MEMBAR ", UNIT_FENCE },
};

/* No field that is read here spans the two words. */
static uint8_t field(const uint64_t words[2], unsigned first_bit, unsigned bits)
{
	return (uint8_t)(words[first_bit / 64] >> first_bit % 64 & ((1u << bits) - 1));
}

static uint8_t scoreboard_bit(const uint64_t words[2], unsigned first_bit)
{
	unsigned number = field(words, first_bit, 3);
	return number < SCOREBOARDS ? 1 << number : 0;
}

static enum sass_unit unit_of(const char *name)
{
	char word[32];
	snprintf(word, sizeof(word), " %s ", name);
	for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
		if (strstr(units[i].names, word))
			return units[i].unit;
	}
	return UNIT_OTHER;
}

static enum sass_transfer transfer_of(const char *name)
{
	if (strcmp(name, "BRA") == 0)
		return TRANSFER_BRANCH;
	if (starts_with(name, "BRX"))
		return TRANSFER_INDIRECT;
	if (strcmp(name, "RET") == 0)
		return TRANSFER_RETURN;
	return strcmp(name, "EXIT") == 0 ? TRANSFER_EXIT : TRANSFER_NONE;
}

struct sass_control sass_control_of(const uint8_t *instruction, unsigned architecture,
				    uint64_t offset)
{
	uint64_t words[2], target = 0;
	memcpy(words, instruction, sizeof(words));
	struct sass_control control = { .is_conditional = field(words, GUARD, 4) != ALWAYS,
					.writes = scoreboard_bit(words, WRITE_SCOREBOARD),
					.reads = scoreboard_bit(words, READ_SCOREBOARD),
					.awaits = field(words, WAIT_MASK, SCOREBOARDS) };
	const char *name = sass_opcode_name(instruction, architecture);
	if (!name)
		return control;
	control.unit = unit_of(name);
	if (strcmp(name, "BAR") == 0 && field(words, BARRIER_MODE, 2) == ARRIVE_ONLY)
		control.unit = UNIT_OTHER;
	if (strcmp(name, "DEPBAR") == 0) {
		control.drains = field(words, DEPBAR_DRAINS, SCOREBOARDS);
		control.counts_down = field(words, DEPBAR_COUNTS, 1)
					      ? scoreboard_bit(words, DEPBAR_SCOREBOARD)
					      : 0;
		control.may_remain = field(words, DEPBAR_COUNT, 6);
	}
	control.transfer = sass_relative_call(instruction, architecture, offset, &target)
				   ? TRANSFER_CALL
				   : transfer_of(name);
	if (control.transfer)
		control.is_conditional |= field(words, SECOND_GUARD, 4) != ALWAYS;
	if (control.transfer == TRANSFER_BRANCH) {
		target = sass_relative_target(instruction, architecture, offset);
		control.is_conditional |= field(words, BRANCH_MODE, 2) > 1 ||
					  (words[0] & 0xfff) == BRANCH_ON_UNIFORM_PREDICATE;
	}
	control.target = (uint32_t)target;
	return control;
}

bool sass_unit_is_far(enum sass_unit unit)
{
	return unit == UNIT_GLOBAL || unit == UNIT_LOCAL || unit == UNIT_ATOMIC ||
	       unit == UNIT_COPY || unit == UNIT_COMMIT || unit == UNIT_MBARRIER;
}
