#include "base/error.h"

#include <errno.h>
#include <stdarg.h>

struct error error_no_memory = {
	.message = "out of memory",
	.remedy = "Free some memory, or raise this process's memory limit.",
	.os_code = ENOMEM,
};

/* The formatted text, followed by ": tail" if there is a tail. NULL without memory. */
PRINTF_LIKE(1, 0) static char *compose(const char *format, va_list arguments, const char *tail)
{
	char *head;
	if (vasprintf(&head, format, arguments) < 0)
		return NULL;
	if (!tail)
		return head;
	char *whole;
	int length = asprintf(&whole, "%s: %s", head, tail);
	free(head);
	return length < 0 ? NULL : whole;
}

static struct error *error_from(char *message, int os_code)
{
	struct error *error = message ? malloc(sizeof(*error)) : NULL;
	if (!error) {
		free(message);
		return &error_no_memory;
	}
	*error = (struct error){ .message = message, .os_code = os_code };
	return error;
}

struct error *error_new(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	char *message = compose(format, arguments, NULL);
	va_end(arguments);
	return error_from(message, 0);
}

struct error *error_os(int os_code, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	char *message = compose(format, arguments, strerror(os_code));
	va_end(arguments);
	return error_from(message, os_code);
}

struct error *error_wrap(struct error *error, const char *format, ...)
{
	if (error == &error_no_memory)
		return error;
	va_list arguments;
	va_start(arguments, format);
	char *message = compose(format, arguments, error->message);
	va_end(arguments);
	if (message) {
		free(error->message);
		error->message = message;
	}
	return error;
}

struct error *error_advise(struct error *error, const char *format, ...)
{
	if (error->remedy)
		return error;
	va_list arguments;
	va_start(arguments, format);
	error->remedy = compose(format, arguments, NULL);
	va_end(arguments);
	return error;
}

void error_free(struct error *error)
{
	if (!error || error == &error_no_memory)
		return;
	free(error->message);
	free(error->remedy);
	free(error);
}
