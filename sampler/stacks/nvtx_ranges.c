#include "sampler/stacks/nvtx_ranges.h"

enum {
	LARGEST_SEARCHED_PROGRAM = 64 << 20
};

struct error *range_tracker_name(struct range_tracker *tracker,
				 const struct message_range_name *message, const char *text)
{
	if (message->name >= AGENT_MAX_RANGE_NAMES || tracker->locations[message->name])
		return NULL;
	tracker->name_count = MAX(tracker->name_count, message->name + 1);
	return stack_tree_label(tracker->tree, ROLE_RANGE, text,
				&tracker->locations[message->name]);
}

struct error *range_tracker_read(struct range_tracker *tracker, struct cursor *names,
				 int64_t *stack_id_ret)
{
	*stack_id_ret = 0;
	uint16_t name;
	for (size_t depth = 0; depth < AGENT_MAX_RANGE_DEPTH && cursor_left(names) &&
			       cursor_read(names, &name, sizeof(name));
	     depth++) {
		/* The loss of a name's message has been counted. */
		if (name < AGENT_MAX_RANGE_NAMES && tracker->locations[name])
			TRY(stack_tree_descend(tracker->tree, tracker->locations[name],
					       stack_id_ret));
	}
	return NULL;
}

void range_tracker_count(struct range_tracker *tracker, const struct agent_shared *shared,
			 int64_t process_id, bool in_range)
{
	struct session *session = tracker->tree->session;
	int64_t slice = session_slice_now(session);
	for (size_t i = 0; i < tracker->name_count; i++) {
		uint32_t more = shared->range_entries[i] - tracker->entries[i];
		if (!more || !tracker->locations[i])
			continue;
		tracker->entries[i] += more;
		if (in_range)
			writer_add(session->writer, range_sum, process_id, tracker->locations[i],
				   slice, more);
	}
}

/* NVTX is a set of headers, whose trace in a program is the name of the variable that it reads. */
static bool holds_nvtx(const struct process *process, const struct mapping *mapping)
{
	AUTO_CLOSE int fd = process_open_mapping(process, mapping);
	static const char sign[] = AGENT_NVTX_TOOL_VARIABLE;
	char block[64 * 1024];
	ssize_t size = sizeof(block);
	for (off_t at = 0; fd >= 0 && size == sizeof(block) && at < LARGEST_SEARCHED_PROGRAM;
	     at += (off_t)(sizeof(block) - sizeof(sign))) {
		size = pread(fd, block, sizeof(block), at);
		if (size > 0 && memmem(block, (size_t)size, sign, sizeof(sign) - 1))
			return true;
	}
	return false;
}

bool ranges_are_likely(struct process *process)
{
	static const char *const users[] = { "libnvToolsExt", "libnvtx", "libtorch_cuda",
					     "xla_cuda" };
	error_free(process_refresh_mappings(process));
	for (size_t i = 0; i < ARRAY_SIZE(users); i++) {
		if (process_find_library(process, users[i]))
			return true;
	}
	/* The program itself is mapped lowest. */
	vec_each(mapping, &process->mappings) {
		if (mapping->executable && mapping->inode)
			return holds_nvtx(process, mapping);
	}
	return false;
}
