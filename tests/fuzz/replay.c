/* Each fuzz target on its seeds, and on a few seeded changes to them. It needs no libFuzzer. */
#include "base/random.h"
#include "base/vec.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/child.h"

static VEC(struct bytes) seeds;

TestSuite(fuzz, .init = enter_scratch_folder, .fini = leave_scratch_folder, .timeout = 120);

void fuzz_seed(const void *data, size_t size)
{
	assert_ok(vec_add(&seeds, fuzz_copy(data, size, 0)));
}

static void damage(struct bytes *input, uint64_t *state)
{
	static const char edges[] = { 0, 1, 0x7f, (char)0x80, (char)0xff };
	uint64_t most = 2 + (input->size / 256 >> random_next(state) % 8);
	for (uint64_t count = 1 + random_next(state) % most; count--;) {
		uint64_t choice = random_next(state);
		input->data[random_next(state) % input->size] =
			(char)(choice % 2 ? edges[choice / 2 % sizeof(edges)]
					  : (char)(choice >> 8));
	}
	if (random_next(state) % 8 == 0)
		input->size = random_next(state) % input->size;
}

static void replay(const struct fuzz_target *target, size_t rounds)
{
	target->make_seeds();
	cr_assert(seeds.count);
	vec_each(seed, &seeds)
		cr_assert(target->feed((uint8_t *)seed->data, seed->size), "seed %td was refused",
			  seed - seeds.items);
	uint64_t state = 1;
	size_t refused = 0;
	for (size_t round = 0; round < rounds; round++) {
		const struct bytes *seed = &seeds.items[round % seeds.count];
		AUTO_BYTES struct bytes input = fuzz_copy(seed->data, seed->size, 0);
		damage(&input, &state);
		AUTO_BYTES struct bytes exact = fuzz_copy(input.data, input.size, 0);
		refused += !target->feed((uint8_t *)exact.data, exact.size);
	}
	cr_assert(refused < rounds, "no changed input got past the first checks");
}

#define REPLAY(name, rounds)                                                                       \
	Test(fuzz, name)                                                                           \
	{                                                                                          \
		replay(&fuzz_##name, rounds);                                                      \
	}

REPLAY(table, 2000)
REPLAY(fatbin, 300)
REPLAY(cubin, 160)
REPLAY(sass, 300)
REPLAY(inductor, 300)
REPLAY(module, 300)
REPLAY(snapshot, 60)
REPLAY(messages, 60)
REPLAY(recording, 50)
