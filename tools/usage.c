#include <stdarg.h>

#include "base/log.h"
#include "tools/tools.h"

int usage_error(const char *subcommand, const char *format, ...)
{
	char message[512];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	log_error(error_advise(error_new("%s", message), "See gpusample %s%s--help.", subcommand,
			       *subcommand ? " " : ""));
	return EXIT_USAGE;
}

int option_error(char **argv, int option)
{
	const char *given = argv[optind - 1];
	if (option == ':')
		return usage_error(argv[0], "%s needs a value", given);
	if (option == '?' && optopt > ' ' && optopt < 127 && !starts_with(given, "--"))
		return usage_error(argv[0], "%s has no option -%c", argv[0], optopt);
	return usage_error(argv[0], "%s has no option %s", argv[0], given);
}

int find_word(const char *word, const char *const *words)
{
	for (int i = 0; words[i]; i++) {
		if (strcmp(word, words[i]) == 0)
			return i;
	}
	return -1;
}

int status_of(struct error *error)
{
	if (!error)
		return EXIT_SUCCESS;
	log_error(error);
	return EXIT_FAILURE;
}
