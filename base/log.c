#include "base/log.h"

#include "base/text.h"

static void print_message(const char *level, const char *message, const char *remedy)
{
	fprintf(stderr, "gpusample: %s: ", level);
	text_print(stderr, message, 0);
	if (remedy && *remedy) {
		fputs("\n  ", stderr);
		text_print(stderr, remedy, 0);
	}
	fputc('\n', stderr);
}

void log_error(struct error *error)
{
	print_message("error", error->message, error->remedy);
	error_free(error);
}

void log_warning(const char *message, const char *remedy)
{
	print_message("warning", message, remedy);
}
