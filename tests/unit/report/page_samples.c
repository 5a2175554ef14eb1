#include "report/html/page_samples.h"

#include "tests/support/child.h"

enum {
	PLACES = 3,
	PATHS = 2,
	INSTRUCTIONS = 8,
	STALLS = 2
};

Test(page_samples, detail_is_given_up_step_by_step_and_each_place_keeps_its_stalls)
{
	CLEANUP(profile_deinit) struct profile profile = { 0 };
	struct kernel *kernel = profile_kernel(&profile, "k");
	for (uint32_t i = 0; i < INSTRUCTIONS; i++) {
		const struct frame *frame = profile_frame(&profile, FRAME_DEVICE, "k", "", "k.cu",
							  1 + i % PATHS, false);
		struct instruction *instruction =
			table_put(&kernel->instructions, &i, sizeof(i), sizeof(*instruction), NULL);
		instruction->path = profile_path(&profile, &frame, 1);
	}
	static const size_t classes[] = { [DETAIL_INSTRUCTION] = INSTRUCTIONS,
					  [DETAIL_PATH] = PATHS,
					  [DETAIL_KERNEL] = 1,
					  [DETAIL_NONE] = 0 };
	for (enum sample_detail detail = 0; detail <= DETAIL_NONE; detail++) {
		struct page_samples samples = { 0 };
		size_t room = classes[detail] * PLACES * STALLS;
		for (uint32_t place = 0; place < PLACES; place++) {
			table_each(struct instruction, instruction, &kernel->instructions) {
				for (uint32_t stall = 0; stall < STALLS; stall++)
					cr_assert_null(page_samples_add(
						&samples, place, kernel, instruction,
						(struct stall_count){ stall, 10 * place + stall + 1,
								      1 }));
			}
			page_samples_merge(&samples, room);
		}
		cr_assert_eq(samples.detail, detail);
		cr_assert_eq(samples.parts.count, room);
		vec_each(part, &samples.parts) {
			cr_assert_eq(part->not_issued * classes[detail], INSTRUCTIONS);
			cr_assert_eq(part->samples,
				     part->not_issued * (10 * part->place + part->stall + 1));
		}
		vec_free(&samples.parts);
	}
}
