#include "sampler/agent/autograd/nodes.h"

#include "base/util.h"

#define PYTHON_NODE_CLASS "N5torch8autograd6PyNodeE"

enum {
	PAGE = 4096,
	NODE_HEAD_WORDS = 16,
	/* A PyNode holds its Python object within this, at a place that differs among versions. */
	LARGEST_NODE = 768,
	MOST_SEARCHES = 4,
	/* PyObject's ob_type and PyTypeObject's tp_name. */
	PYTHON_TYPE = 8,
	PYTHON_TYPE_NAME = 24,
	/* A weight is reached from its product's node through a transpose, and perhaps a cast. */
	MOST_VISITED_NODES = 12,
	MOST_EDGE_WORDS = 24,
};

struct node_head {
	uint64_t virtual_table, number, thread, edges, edges_end;
};

static bool read_bytes(struct node_reader *reader, uint64_t address, void *to, size_t size)
{
	return address >= PAGE &&
	       copier_gather(&reader->copier, to,
			     &(struct iovec){ (void *)(uintptr_t)address, size }, 1);
}

/* 0 if it cannot be read. */
static uint64_t read_word(struct node_reader *reader, uint64_t address)
{
	uint64_t word;
	return read_bytes(reader, address, &word, sizeof(word)) ? word : 0;
}

/* A long one is cut short. */
static bool read_name(struct node_reader *reader, uint64_t address, char *to, size_t size)
{
	memset(to, 0, size);
	return (read_bytes(reader, address, to, size - 1) ||
		read_bytes(reader, address, to, MIN(size - 1, PAGE - address % PAGE))) &&
	       *to;
}

static bool read_head(struct node_reader *reader, uint64_t address, struct node_head *ret)
{
	const struct autograd_layout *layout = reader->layout;
	uint64_t words[NODE_HEAD_WORDS];
	if (!read_bytes(reader, address, words, sizeof(words)))
		return false;
	const uint64_t *edges = &words[layout->node_edges / 8];
	*ret = (struct node_head){ words[0], words[layout->node_number / 8],
				   words[layout->node_thread / 8], edges[0], edges[1] };
	return ret->thread && ret->thread <= UINT32_MAX && edges[0] <= edges[1] &&
	       edges[1] <= edges[2] && !((edges[0] | edges[1] | edges[2]) % 8);
}

/* FunctionMeta, in torch/autograd/function.py, names the class after the user's. */
static bool read_python_class(struct node_reader *reader, uint64_t place, char *to, size_t size)
{
	/* A PyObjectSlot may keep a flag in the lowest bit. */
	uint64_t object = read_word(reader, place) & ~UINT64_C(1);
	uint64_t type = read_word(reader, object + PYTHON_TYPE);
	return read_name(reader, read_word(reader, type + PYTHON_TYPE_NAME), to, size) &&
	       ends_with(to, "Backward");
}

static void name_python_node(struct node_reader *reader, uint64_t node, char *to, size_t size)
{
	static _Atomic uint32_t known_offset, searches;
	uint32_t offset = known_offset;
	if (offset && read_python_class(reader, node + offset, to, size))
		return;
	if (!offset && searches < MOST_SEARCHES) {
		searches++;
		for (offset = reader->layout->node_edges; offset < LARGEST_NODE; offset += 8) {
			if (read_python_class(reader, node + offset, to, size)) {
				known_offset = offset;
				return;
			}
		}
	}
	strncpy(to, "PyNode", size);
}

bool node_describe(struct node_reader *reader, uint64_t address, struct snapshot_autograd *ret)
{
	struct node_head head;
	if (!read_head(reader, address, &head))
		return false;
	/* Itanium C++ ABI, 2.5.2 and 2.9.4: the type_info precedes the table, and holds the name.
	 */
	uint64_t type = read_word(reader, head.virtual_table - 8);
	if (!read_name(reader, read_word(reader, type + 8), ret->node_class,
		       sizeof(ret->node_class)))
		return false;
	ret->node = head.number;
	ret->node_thread = (uint32_t)head.thread;
	if (strcmp(ret->node_class, PYTHON_NODE_CLASS) == 0) {
		ret->flags |= AUTOGRAD_PYTHON_NODE;
		name_python_node(reader, address, ret->node_class, sizeof(ret->node_class));
	}
	return true;
}

bool node_feeds(struct node_reader *reader, uint64_t from, uint64_t to)
{
	size_t edge_words = reader->layout->edge_size / 8;
	uint64_t nodes[MOST_VISITED_NODES] = { from };
	for (size_t next = 0, count = 1; next < count; next++) {
		struct node_head head;
		uint64_t words[MOST_EDGE_WORDS];
		if (!read_head(reader, nodes[next], &head))
			continue;
		size_t size = MIN(head.edges_end - head.edges, sizeof(words));
		if (!size || !read_bytes(reader, head.edges, words, size))
			continue;
		for (size_t i = 0; i < size / 8; i += edge_words) {
			if (words[i] == to)
				return true;
			if (words[i] && count < ARRAY_SIZE(nodes))
				nodes[count++] = words[i];
		}
	}
	return false;
}
