/* Which of a PyTorch model's modules a stack is charged to, and in which pass. */
#pragma once

#include "symbolize/join/profile.h"

enum pass {
	PASS_FORWARD, /* all that is no part of backward, and so the optimiser too */
	PASS_BACKWARD,
	PASS_RECOMPUTED, /* forward code that a checkpoint ran again in backward */
};

struct module_charge {
	const struct frame *module; /* the innermost; NULL without one */
	enum pass pass;
	bool is_unlinked; /* it has no module, because its autograd node's origin is unknown */
};

struct module_charge path_module(const struct path *stack);

/* A part of a frame's name. */
struct name_part {
	const char *text;
	size_t length;
};

struct module_name {
	struct name_part model, class_name;
	struct name_part path; /* empty for the model's root */
};

/* Of a FRAME_MODULE. profile/schema.sql has the form of its name, but any text will do. */
struct module_name module_name_of(const struct frame *frame);
