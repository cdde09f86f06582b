#include "producers/tool/say.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>
#include <wctype.h>

static pthread_mutex_t screen = PTHREAD_MUTEX_INITIALIZER;
static int progress_width; /* of the count that is on it */

/* Steps over one character. A byte that starts none gives WEOF. */
static wint_t next_character(const char **text)
{
	wchar_t character;
	ssize_t bytes = mbrtowc(&character, *text, strnlen(*text, 4), &(mbstate_t){ 0 });
	bool valid = bytes > 0 && character <= 0x10ffff;

	*text += valid ? bytes : 1;
	return valid ? (wint_t)character : WEOF;
}

void print_escaped(FILE *out, const char *text)
{
	for (const char *start = text; *text; start = text) {
		if (iswprint(next_character(&text)))
			fwrite(start, 1, text - start, out);
		else
			while (start < text)
				fprintf(out, "\\x%02x", (unsigned char)*start++);
	}
}

void print_json_string(FILE *out, const char *text)
{
	fputc('"', out);
	for (const char *start = text; *text; start = text) {
		wint_t character = next_character(&text);

		if (character == WEOF)
			fputs("\\ufffd", out);
		else if (character == '"' || character == '\\' || iswcntrl(character))
			fprintf(out, "\\u%04x", character);
		else
			fwrite(start, 1, text - start, out);
	}
	fputc('"', out);
}

static void erase_progress(void)
{
	if (progress_width > 0)
		fprintf(stderr, "\r%*s\r", progress_width, "");
	progress_width = 0;
}

void show_progress(size_t done, size_t total)
{
	if (!isatty(STDERR_FILENO))
		return;
	pthread_mutex_lock(&screen);
	if (done < total)
		progress_width = fprintf(stderr, "\r%zu of %zu files", done, total);
	else
		erase_progress();
	pthread_mutex_unlock(&screen);
}

static void say_list(const char *format, va_list arguments)
{
	char *text;

	if (vasprintf(&text, format, arguments) < 0)
		text = NULL;
	pthread_mutex_lock(&screen);
	erase_progress();
	fputs("pixring: ", stderr);
	print_escaped(stderr, text ? text : "out of memory");
	fputc('\n', stderr);
	pthread_mutex_unlock(&screen);
	free(text);
}

bool say(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	say_list(format, arguments);
	va_end(arguments);
	return false;
}

void wrong_usage(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	say_list(format, arguments);
	va_end(arguments);
	exit(2);
}

void *must(void *memory)
{
	if (!memory) {
		say("out of memory");
		exit(1);
	}
	return memory;
}
