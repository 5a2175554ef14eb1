#include "sampler/autograd/autograd_layout.h"

enum variable {
	NEXT_NODE,
	RUNNING_NODE,
	THREAD,
	VARIABLES
};

/* Parts of local symbols, of SequenceNumber.cpp, autograd/function.cpp and record_function.cpp. */
static const char *const names[VARIABLES] = { "12sequence_nr_E", "current_evaluating_node",
					      "18current_thread_id_E" };

enum {
	/* From sequence_nr_, over topological_nr_ and has_parent_, and then over a mutex. */
	TO_THREAD = 24,
	TO_EDGES = 72
};

struct search {
	GElf_Sym symbols[VARIABLES];
	unsigned counts[VARIABLES];
};

static struct error *note_symbol(void *context, const char *name, const GElf_Sym *symbol)
{
	struct search *search = context;
	/* _ZGV begins the guard of a variable's initialisation. */
	if (GELF_ST_TYPE(symbol->st_info) != STT_TLS || starts_with(name, "_ZGV"))
		return NULL;
	for (enum variable i = 0; i < VARIABLES; i++) {
		if (strstr(name, names[i]) &&
		    (!search->counts[i] || search->symbols[i].st_value != symbol->st_value)) {
			search->symbols[i] = *symbol;
			search->counts[i]++;
		}
	}
	return NULL;
}

static uint64_t thread_block_size(const struct host_module *library)
{
	GElf_Phdr segment;
	for (int i = 0; gelf_getphdr(library->elf, i, &segment); i++) {
		if (segment.p_type == PT_TLS)
			return MIN(segment.p_memsz, UINT32_MAX);
	}
	return 0;
}

struct error *autograd_layout_read(const struct host_module *library, struct autograd_layout *ret)
{
	struct search search = { 0 };
	TRY(host_module_visit_symbols(library, note_symbol, &search));
	uint64_t block_size = thread_block_size(library);
	for (enum variable i = 0; i < VARIABLES; i++) {
		const GElf_Sym *symbol = &search.symbols[i];
		if (!search.counts[i])
			return error_new("it is stripped of its symbols, or of an unknown version");
		if (search.counts[i] > 1 || symbol->st_value % 8 || symbol->st_value > block_size ||
		    symbol->st_size > block_size - symbol->st_value ||
		    (symbol->st_size != 8 && (i != RUNNING_NODE || symbol->st_size != 16)))
			return error_new("it is of an unknown version");
	}
	/*
	 * Older versions hold nodes by shared_ptr, and a node has a weak_ptr after its virtual
	 * table. Newer ones use intrusive_ptr, and a count. Each pair is of one size.
	 */
	uint32_t pointer_size = (uint32_t)search.symbols[RUNNING_NODE].st_size;
	uint32_t number = 8 + pointer_size;
	*ret = (struct autograd_layout){
		.next_node = (uint32_t)search.symbols[NEXT_NODE].st_value,
		.running_node = (uint32_t)search.symbols[RUNNING_NODE].st_value,
		.thread = (uint32_t)search.symbols[THREAD].st_value,
		.node_number = number,
		.node_thread = number + TO_THREAD,
		.node_edges = number + TO_EDGES,
		.edge_size = pointer_size + 8,
	};
	return NULL;
}
