/* The tool's one connection, which its threads share. It is made on first use, to a private
 * pixringd if need be. A function that returns false has said why, or the server is lost. */
#ifndef PRODUCERS_TOOL_SESSION_H
#define PRODUCERS_TOOL_SESSION_H

#include <pixring.h>
#include <stdbool.h>

/* As pixring_run() on packed images, but many threads' requests are in flight at once. It fails
 * only if the request cannot be sent; otherwise see the completion. `path` is for messages. */
bool session_run(const char *path, const struct pixring_request *request,
		 struct pixring_completion *completion);

bool session_lookup(const char *name, struct pixring_operation_info *info);

/* Whether there is no server to be had any more. That has been said, once. */
bool session_lost(void);

/* Call when the threads have ended. Returns false if a private server failed. */
bool session_close(void);

#endif
