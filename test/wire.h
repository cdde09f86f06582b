/* A producer without the library, for tests that speak the protocol themselves or break its rules.
 * Like test/process.h, it aborts on failure. */
#ifndef TEST_WIRE_H
#define TEST_WIRE_H

#include "shm/check.h"
#include "shm/protocol.h"
#include "test/process.h"

#define WIRE_SIDE 64
#define WIRE_PIXELS ((size_t)WIRE_SIDE * WIRE_SIDE)

struct wire {
	int socket, wake, segment_fd;
	struct span segment;
	struct rings rings;
};

/* A connection on which nothing has been said. */
int wire_dial(const char *path);

/* The next message. It has type 0 if the server hung up instead. `fds` may be NULL. */
struct message wire_receive(int socket, int fds[MESSAGE_MAX_FDS]);
struct message wire_ask(int socket, struct message question, size_t body_bytes,
			int fds[MESSAGE_MAX_FDS]);

struct wire wire_attach(int socket, const struct welcome *welcome, const int fds[MESSAGE_MAX_FDS]);
struct wire wire_join(const char *path, uint32_t depth);
void wire_leave(struct wire *wire);

/* A sound request to invert the WIRE_PIXELS bytes that follow the rings into the next ones. */
struct request wire_inversion(const struct wire *wire);

void wire_submit(struct wire *wire, struct request request);

/* Waits for the next response. Returns false if the server dropped the producer instead. */
bool wire_collect(struct wire *wire, struct response *response);

/* Requires that an inversion of pixels that are all `tone` comes out right. */
void wire_require_service(struct wire *wire, uint8_t tone);

#endif
