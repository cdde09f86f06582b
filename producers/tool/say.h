/* Everything that the tool tells a person. Any thread may call. */
#ifndef PRODUCERS_TOOL_SAY_H
#define PRODUCERS_TOOL_SAY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

#define PRINTF(index) __attribute__((format(printf, index, index + 1)))

/* One line on standard error, with control characters and invalid UTF-8 escaped. Returns false,
 * so that a function can fail with `return say(...)`. */
PRINTF(1) bool say(const char *format, ...);

/* Says it and exits with status 2. */
PRINTF(1) _Noreturn void wrong_usage(const char *format, ...);

/* Keeps a count on the last line of a terminal, until `done` reaches `total`. */
void show_progress(size_t done, size_t total);

/* Print a user's text so that it stays text: as say() does, or as a JSON string. */
void print_escaped(FILE *out, const char *text);
void print_json_string(FILE *out, const char *text);

/* Returns what an allocator returned, or exits if that is NULL. */
void *must(void *memory);

#endif
