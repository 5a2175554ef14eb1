/*
 * Snapshots of stacks, through the unwinder and the reading of Python's frames. The process that
 * they claim to be of is this one. An input is a snapshot, and then the source of a Python module.
 */
#include <fcntl.h>
#include <ucontext.h>

#include "bpf/snapshot_parts.h"
#include "sampler/stacks/stacks.h"
#include "symbolize/python/python_scope.h"
#include "tests/fuzz/fuzz.h"

enum {
	OLDEST_PYTHON = 10,
	PYTHONS = 4,
	PAGES = 2,
	FRAMES = 3,
	OBJECT_SIZE = 256,
	CODE_TYPE = 0x7000,
};

/* Each object lies at its number plus one, times its size. */
enum {
	CODE,
	NAME,
	FILE_NAME,
	LINES,
	OBJECTS
};

#define SOURCE                                                                                     \
	"class Net:\n  '''a\n'''\n  @wrap(1,\n 2)\n  async def forward(self): # \"\n    x = \\\n1\n"

struct seed {
	struct snapshot snapshot;
	uint8_t stack[PAGES * SNAPSHOT_PAGE_SIZE];
	struct snapshot_python_frame frames[FRAMES];
	uint8_t objects[OBJECTS][OBJECT_SIZE];
	struct snapshot_excerpt excerpts[OBJECTS];
	char source[sizeof(SOURCE)];
};

static const struct python_runtime *python_of(uint64_t number)
{
	/* clang-format off */
	static const struct python_runtime free_threaded = { 14, .layout = {
		.code_name = 144, .code_file = 128, .code_lines = 152, .code_bytecode_copies = 224,
		.header_size = 32, .ascii_data = 56, .unicode_data = 72, .string_state_shift = 8 },
		.code_first_line = 84, .code_first_traceable = 208, .code_instructions = 232 };
	/* clang-format on */
	return python_offsets_of_version(OLDEST_PYTHON + (unsigned)(number % PYTHONS))
		       ?: &free_threaded;
}

static uint64_t address_of(int object)
{
	return (uint64_t)(object + 1) * OBJECT_SIZE;
}

static void put(uint8_t *object, size_t offset, uint64_t value)
{
	memcpy(object + offset, &value, sizeof(value));
}

static void put_items(const struct python_layout *layout, uint8_t *object, size_t offset,
		      const void *items, size_t count, size_t width)
{
	put(object, PYTHON_OBJECT_LENGTH(layout), count);
	memcpy(object + offset, items, count * width);
}

static void add_python(struct seed *seed, const struct python_runtime *python)
{
	enum {
		COMPACT_ASCII = 0x19,
		COMPACT_UCS2 = 0x0a
	};
	const struct python_layout *layout = &python->layout;
	uint8_t *code = seed->objects[CODE];
	put(code, PYTHON_OBJECT_TYPE(layout), CODE_TYPE);
	put(code, PYTHON_OBJECT_LENGTH(layout), 8);
	put(code, python->code_first_line, 4);
	put(code, layout->code_name, address_of(NAME));
	put(code, layout->code_file, address_of(FILE_NAME));
	put(code, layout->code_lines, address_of(LINES));
	put(seed->objects[NAME], PYTHON_STRING_STATE(layout),
	    (uint64_t)COMPACT_ASCII << layout->string_state_shift);
	put_items(layout, seed->objects[NAME], layout->ascii_data, "forward", 7, 1);
	put(seed->objects[FILE_NAME], PYTHON_STRING_STATE(layout),
	    (uint64_t)COMPACT_UCS2 << layout->string_state_shift);
	put_items(layout, seed->objects[FILE_NAME], layout->unicode_data, u"\u7f51.py", 4, 2);
	put_items(layout, seed->objects[LINES], PYTHON_BYTES_DATA(layout),
		  "\x80\x01\xe8\x42\x01\xdf\x02\x03", 8, 1);
	for (int i = 0; i < OBJECTS; i++)
		seed->excerpts[i] = (struct snapshot_excerpt){
			address_of(i), (uint32_t)(seed->objects[i] - seed->stack), OBJECT_SIZE / 8
		};
	for (uint64_t i = 0; i < FRAMES; i++)
		seed->frames[i] = (struct snapshot_python_frame){
			seed->snapshot.sp + 64 * i, address_of(CODE),
			(python->code_instructions ? address_of(CODE) : 0) +
				python->code_instructions + 4 * i,
			.owner = i == 1 ? PYTHON_OWNED_BY_C : 0
		};
}

static void make_seeds(void)
{
	static struct seed seed;
	ucontext_t context;
	REQUIRE(getcontext(&context) == 0);
	const greg_t *registers = context.uc_mcontext.gregs;
	seed.snapshot = (struct snapshot){
		.ip = (uint64_t)registers[REG_RIP],
		.sp = (uint64_t)registers[REG_RSP],
		.bp = (uint64_t)registers[REG_RBP],
		.bx = (uint64_t)registers[REG_RBX],
		.python_c_frame = (uint64_t)registers[REG_RSP],
		.data_size = offsetof(struct seed, source) - offsetof(struct seed, stack),
		.page_count = PAGES,
		.python_frame_count = FRAMES,
		.excerpt_count = OBJECTS,
		.thread_name = "main",
		.page_numbers = { 0, 1 },
	};
	/* Through the kernel, since ASan guards parts of the stack. */
	AUTO_CLOSE int memory = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
	REQUIRE(pread(memory, seed.stack, sizeof(seed.stack),
		      registers[REG_RSP] & -SNAPSHOT_PAGE_SIZE) > 0);
	memcpy(seed.source, SOURCE, sizeof(SOURCE));
	for (seed.snapshot.cookie = 0; seed.snapshot.cookie < PYTHONS; seed.snapshot.cookie++) {
		memset(seed.objects, 0, sizeof(seed.objects));
		add_python(&seed, python_of(seed.snapshot.cookie));
		fuzz_seed(&seed, sizeof(seed));
	}
}

static void read_snapshot(const struct snapshot *snapshot)
{
	CLEANUP(session_deinit) struct session session = { 0 };
	REQUIRE_OK(writer_open(fuzz_fresh_recording(), &session.writer));
	CLEANUP(process_deinit) struct process process;
	REQUIRE_OK(process_init(&process, getpid()));
	CLEANUP(stack_tree_deinit) struct stack_tree tree = { &session };
	CLEANUP(stack_store_deinit) struct stack_store store;
	stack_store_init(&store, &tree);
	CLEANUP(stack_reader_deinit) struct stack_reader reader;
	REQUIRE_OK(stack_reader_init(&reader, &store, &process));
	reader.python.module_id = 1;
	reader.python.runtime = *python_of(snapshot->cookie);
	reader.python.runtime.code_type = CODE_TYPE;

	/* The second reading comes from the caches. */
	int64_t first, second;
	REQUIRE_OK(stack_reader_add(&reader, snapshot, &first));
	REQUIRE_OK(stack_reader_add(&reader, snapshot, &second));
	REQUIRE(first && first == second);
}

static bool feed(const uint8_t *data, size_t size)
{
	AUTO_BYTES struct bytes whole = fuzz_copy(data, size, 0);
	const struct snapshot *snapshot = (const void *)whole.data;
	if (!snapshot_is_sound(snapshot, size))
		return false;
	size_t used = sizeof(*snapshot) + snapshot->data_size;
	AUTO_BYTES struct bytes exact = fuzz_copy(data, used, 0);
	read_snapshot((const void *)exact.data);
	AUTO_BYTES struct bytes source = fuzz_copy(data + used, size - used, 1);
	char name[24];
	for (uint32_t line = 0; line < 8; line++) {
		if (python_qualify(source.data, line, "forward", name, sizeof(name)))
			REQUIRE(ends_with(name, "forward"));
	}
	return true;
}

const struct fuzz_target fuzz_snapshot = { make_seeds, feed };
