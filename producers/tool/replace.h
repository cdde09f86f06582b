/* Writing a file so that it is whole or untouched, through a full disk or a Ctrl-C. */
#ifndef PRODUCERS_TOOL_REPLACE_H
#define PRODUCERS_TOOL_REPLACE_H

#include <stdbool.h>
#include <stddef.h>

/* Makes SIGINT, SIGTERM and SIGHUP wait for files that are being written. Call it before any thread
 * starts. */
void replace_set_up(void);

/* An existing file keeps its permissions, and a link to it stays a link. Any thread may call.
 * Returns false once it has said why not. */
bool replace_file(const char *path, const void *bytes, size_t size);

#endif
