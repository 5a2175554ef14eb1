#include "symbolize/join/model/modules.h"

struct module_charge path_module(const struct path *stack)
{
	struct module_charge charge = { 0 };
	for (size_t i = 0; i < stack->depth; i++) {
		const struct frame *frame = stack->frames[i];
		if (frame->kind == FRAME_MODULE) {
			charge.module = frame;
			charge.is_unlinked = false;
		} else if (frame->kind == FRAME_RECOMPUTED) {
			charge.pass = PASS_RECOMPUTED;
		} else if (frame->kind == FRAME_UNLINKED_BACKWARD) {
			/* A module that calls backward() did not make the nodes that this runs. */
			if (charge.pass == PASS_FORWARD)
				charge.module = NULL;
			charge.is_unlinked = !charge.module;
			charge.pass = PASS_BACKWARD;
		} else if (frame->kind == FRAME_BACKWARD) {
			charge.is_unlinked = false;
			charge.pass = PASS_BACKWARD;
		}
	}
	return charge;
}

/* Takes "NAME (CLASS)" apart. Without brackets, the first word is the class. */
static struct name_part split_class(const char *text, struct name_part *class_ret)
{
	const char *open = strrchr(text, '(');
	size_t length = strlen(text);
	if (!open || open == text || open[-1] != ' ' || text[length - 1] != ')') {
		*class_ret = (struct name_part){ text, strcspn(text, " ") };
		return (struct name_part){ text, length };
	}
	size_t name_length = (size_t)(open - text) - 1;
	*class_ret = (struct name_part){ open + 1, length - name_length - strlen(" ()") };
	return (struct name_part){ text, name_length };
}

struct module_name module_name_of(const struct frame *frame)
{
	struct module_name name;
	name.model = split_class(frame->module, &name.class_name);
	name.path = frame->name == frame->module ? (struct name_part){ frame->name, 0 }
						 : split_class(frame->name, &name.class_name);
	return name;
}
