#include "base/util.h"
#include "symbolize/host/epilogue.h"
#include "symbolize/host/instruction.h"

enum {
	RBX = 3,
	RSP = 4,
	RBP = 5,
	WORD = 8,
	STACK_ALIGNMENT = 16,
	MOST_INSTRUCTIONS = 8192,
	MOST_BRANCHES = 512,
	LARGEST_FRAME = 1 << 28,
	WINDOW_SIZE = 512
};

/* Values are in terms of the registers at the start. */
struct saved_register {
	struct unwind_value value;
	/* Where this way has stored it, if it has, and what it was then. */
	struct unwind_value stored_at, stored;
};

/* One way through the code. */
struct way {
	uint64_t address;
	struct unwind_value sp, sp_at_call, last_push;
	struct saved_register bp, bx;
};

struct search {
	code_reader *read;
	const void *context;
	uint64_t window_start;
	size_t window_size;
	uint8_t window[WINDOW_SIZE + LONGEST_INSTRUCTION];
	/* A way for the start and for each target of a branch, so that none is taken twice. */
	struct way ways[MOST_BRANCHES];
	size_t way_count;
};

static struct unwind_value plus(struct unwind_value value, int64_t offset)
{
	offset += value.offset;
	if (value.kind != VALUE_OF_REGISTER || llabs(offset) > LARGEST_FRAME)
		return (struct unwind_value){ 0 };
	value.offset = (int32_t)offset;
	return value;
}

static bool is_same_place(struct unwind_value a, struct unwind_value b)
{
	return a.kind == VALUE_OF_REGISTER && b.kind == a.kind && a.base == b.base &&
	       a.offset == b.offset;
}

static struct saved_register *saved(struct way *way, int number)
{
	return number == RBP ? &way->bp : number == RBX ? &way->bx : NULL;
}

static struct unwind_value value_of(struct way *way, int number)
{
	if (number == RSP)
		return way->sp;
	const struct saved_register *known = saved(way, number);
	if (known && known->value.kind == VALUE_UNCHANGED)
		return (struct unwind_value){ VALUE_OF_REGISTER,
					      number == RBP ? UNWIND_BP : UNWIND_BX };
	return known ? plus(known->value, 0) : (struct unwind_value){ 0 };
}

static void assign(struct way *way, int number, struct unwind_value value)
{
	if (number == RSP)
		way->sp = value;
	else if (saved(way, number))
		saved(way, number)->value = value;
}

static void store(struct way *way, int number, struct unwind_value place)
{
	struct saved_register *known = saved(way, number);
	if (known && !known->stored_at.kind)
		*known = (struct saved_register){ known->value, place, known->value };
}

static void load(struct way *way, int number, struct unwind_value place)
{
	const struct saved_register *known = saved(way, number);
	if (known && is_same_place(place, known->stored_at))
		place = known->stored;
	else if (place.kind)
		place.kind = VALUE_AT_REGISTER;
	assign(way, number, number == RSP ? (struct unwind_value){ 0 } : place);
}

static void push(struct way *way, int number)
{
	way->last_push = way->sp = plus(way->sp, -WORD);
	store(way, number, way->sp);
}

static void pop(struct way *way, int number)
{
	struct unwind_value place = way->sp;
	way->sp = plus(place, WORD);
	load(way, number, place);
}

/* The register that an instruction of no special meaning here may write, as compilers use them. */
static int destination_of(const struct instruction_parts *parts)
{
	unsigned opcode = parts->opcode;
	if (opcode < 0x38 && opcode % 8 == 1)
		return parts->rm;
	if ((opcode < 0x38 && opcode % 8 == 3) || opcode == 0x63 || opcode >> 3 == 0xb8 >> 3 ||
	    opcode >> 3 == 0x90 >> 3 || opcode >> 4 == (TWO_BYTE_OPCODE + 0x40) >> 4)
		return parts->reg;
	if (opcode == 0x87)
		return parts->reg == RSP ? RSP : parts->rm;
	return opcode == 0xc1 || opcode == 0xc7 ? parts->rm : NO_REGISTER;
}

static void follow_move(struct way *way, const struct instruction_parts *parts)
{
	struct unwind_value unknown = { 0 },
			    place = plus(value_of(way, parts->base), parts->displacement);
	if (!parts->is_wide)
		assign(way, parts->opcode == 0x89 ? parts->rm : parts->reg, unknown);
	else if (parts->opcode == 0x8d)
		assign(way, parts->reg, place);
	else if (parts->rm != NO_REGISTER && parts->opcode == 0x89)
		assign(way, parts->rm, value_of(way, parts->reg));
	else if (parts->rm != NO_REGISTER)
		assign(way, parts->reg, value_of(way, parts->rm));
	else if (parts->opcode == 0x89)
		store(way, parts->reg, place);
	else
		load(way, parts->reg, place);
}

static void follow_arithmetic(struct way *way, const struct instruction_parts *parts)
{
	enum {
		ADD = 0,
		SUB = 5,
		CMP = 7
	} operation = parts->reg % 8;
	if (parts->is_wide && (operation == ADD || operation == SUB))
		assign(way, parts->rm,
		       plus(value_of(way, parts->rm),
			    operation == ADD ? parts->immediate : -parts->immediate));
	else if (operation != CMP)
		assign(way, parts->rm, (struct unwind_value){ 0 });
}

/*
 * The ABI aligns the stack at each call. A way on which it is not has run past a call that never
 * returns, into the next function.
 */
static bool keeps_alignment(struct way *way, struct unwind_value sp)
{
	struct unwind_value before = way->sp_at_call;
	way->sp_at_call = sp;
	return !before.kind || !sp.kind || before.base != sp.base ||
	       (sp.offset - before.offset) % STACK_ALIGNMENT == 0;
}

static void branch(struct search *search, struct way way, int64_t distance)
{
	way.address += (uint64_t)distance;
	for (size_t i = 0; i < search->way_count; i++) {
		if (search->ways[i].address == way.address)
			return;
	}
	if (search->way_count < MOST_BRANCHES)
		search->ways[search->way_count++] = way;
}

/* Gives false where the way ends. */
static bool follow(struct search *search, struct way *way, const struct instruction_parts *parts)
{
	int operation = parts->reg % 8;
	switch (parts->opcode) {
	case 0x50 ... 0x57:
		push(way, parts->reg);
		return true;
	case 0x68:
	case 0x6a:
	case 0x9c:
		push(way, NO_REGISTER);
		return true;
	case 0x58 ... 0x5f:
		pop(way, parts->reg);
		return true;
	case 0x8f:
	case 0x9d:
		pop(way, parts->rm);
		return true;
	case 0xc9: /* leave */
		way->sp = value_of(way, RBP);
		pop(way, RBP);
		return true;
	case 0x89:
	case 0x8b:
	case 0x8d:
		follow_move(way, parts);
		return true;
	case 0x81:
	case 0x83:
		follow_arithmetic(way, parts);
		return true;
	case 0x70 ... 0x7f:
	case 0xe0 ... 0xe3:
	case TWO_BYTE_OPCODE + 0x80 ... TWO_BYTE_OPCODE + 0x8f:
		branch(search, *way, parts->immediate);
		return true;
	case 0xe9:
	case 0xeb:
		branch(search, *way, parts->immediate);
		return false;
	case 0xe8:
		return keeps_alignment(way, way->sp);
	case 0xff: /* inc, dec, call, a far call, jmp, a far jump, and push */
		if (operation == 6)
			push(way, parts->rm);
		return operation == 2 ? keeps_alignment(way, way->sp)
				      : operation < 2 || operation == 6;
	default:
		assign(way, destination_of(parts), (struct unwind_value){ 0 });
		return true;
	}
}

static bool decode_at(struct search *search, uint64_t address, struct instruction_parts *ret)
{
	uint64_t at = address - search->window_start;
	if (at >= search->window_size || at + LONGEST_INSTRUCTION > WINDOW_SIZE) {
		search->window_start = address;
		search->window_size =
			search->read(search->context, address, search->window, WINDOW_SIZE);
		at = 0;
	}
	/* Unused memory, which would pass for `add %al, (%rax)`. */
	return (search->window[at] || search->window[at + 1]) &&
	       instruction_decode(search->window + at, ret) &&
	       at + ret->length <= search->window_size;
}

static bool is_sound_return(struct way *way)
{
	return way->sp.kind && (way->sp.base != UNWIND_SP || way->sp.offset >= 0) &&
	       !is_same_place(way->sp, way->last_push) && keeps_alignment(way, plus(way->sp, WORD));
}

/* `leave` shows that the frame pointer is its own, also if it then returns by a jump, as V8 may. */
static bool has_left_frame(const struct way *way)
{
	struct unwind_value bp = way->bp.value;
	return is_same_place(way->sp,
			     (struct unwind_value){ VALUE_OF_REGISTER, UNWIND_BP, WORD }) &&
	       bp.kind == VALUE_AT_REGISTER && bp.base == UNWIND_BP && !bp.offset;
}

struct unwind_rule epilogue_rule_at(code_reader *read, const void *context, uint64_t address,
				    bool after_call)
{
	struct unwind_value sp = { VALUE_OF_REGISTER, UNWIND_SP };
	struct search search = { read, context, .way_count = 1 };
	search.ways[0] =
		(struct way){ address, sp, after_call ? sp : (struct unwind_value){ 0 },
			      .bp.value.kind = VALUE_UNCHANGED, .bx.value.kind = VALUE_UNCHANGED };
	int left = MOST_INSTRUCTIONS;
	bool leaves_frame = false;
	for (size_t i = 0; i < search.way_count; i++) {
		struct way way = search.ways[i];
		struct instruction_parts parts;
		while (left-- > 0 && decode_at(&search, way.address, &parts)) {
			bool returns = parts.opcode == 0xc3 || parts.opcode == 0xc2;
			if (returns && is_sound_return(&way))
				return (struct unwind_rule){ plus(way.sp, WORD),
							     way.bp.value,
							     way.bx.value,
							     { VALUE_AT_CFA, .offset = -WORD } };
			way.address += parts.length;
			if (returns || !follow(&search, &way, &parts))
				break;
			leaves_frame |= has_left_frame(&way);
		}
	}
	return leaves_frame ? frame_pointer_rule() : (struct unwind_rule){ 0 };
}

struct unwind_rule frame_pointer_rule(void)
{
	return (struct unwind_rule){ .cfa = { VALUE_OF_REGISTER, UNWIND_BP, 2 * WORD },
				     .bp = { VALUE_AT_CFA, .offset = -2 * WORD },
				     .ip = { VALUE_AT_CFA, .offset = -WORD } };
}
