/* Sums one process's PC samples, and finds the cubin of each sampled function. */
#pragma once

#include "sampler/cubin_search.h"

/* All zeroes but the first two is ready. */
struct sample_book {
	struct cubin_store *store;
	struct process *process;
	struct cubin_search search;
	struct table reasons, functions;
	VEC(struct loaded_cubin) loaded;
	uint64_t samples;
};

void sample_book_deinit(struct sample_book *book);

struct error *sample_book_name_stall(struct sample_book *book, const struct message_stall *message,
				     const char *name);
/* `records` holds an array of struct sample_record. */
struct error *sample_book_add(struct sample_book *book, const struct message_samples *message,
			      const char *symbol, const struct gpu_row *gpu,
			      struct cursor *records);
/* Takes `image` over. `from_cupti` is false for a cubin that we found in a file. */
struct error *sample_book_add_cubin(struct sample_book *book, uint64_t crc, struct bytes *image,
				    bool from_cupti);
