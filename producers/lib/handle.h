/* The inside of struct pixring, and what the library's files share. */
#ifndef PRODUCERS_LIB_HANDLE_H
#define PRODUCERS_LIB_HANDLE_H

#include <sys/queue.h>

#include "pixring.h"
#include "shm/check.h"
#include "shm/clock.h"
#include "shm/protocol.h"

/* A request travels under a ticket; its tag stays here. */
struct ticket {
	uint64_t tag;
	bool out; /* submitted, and its response not yet read */
};

/* A stretch of a segment. */
struct extent {
	uint64_t offset, bytes;
	uint32_t segment;
	bool used;
};

struct pixring {
	struct rings rings;
	int broken; /* 0, or the -errno that every call now returns */
	int socket; /* messages, and the doorbell */
	int wake;   /* wake-ups, and end of file when the server goes */
	uint32_t depth;
	int64_t spin_ns, timeout_ns;
	uint64_t serial;

	/* pixring_submit() has the tickets below `depth`, and pixring_run() has that one. */
	struct ticket *tickets;
	uint16_t *spare_tickets;
	uint32_t spare_count;

	/* Responses that pixring_run() read while it waited for its own. */
	struct response *stash;
	uint32_t stash_count;
	struct response run_response;
	void *run_staging;

	/* When an empty poll last wondered whether the server lives. */
	int64_t looked_ns;
	uint32_t looked_at_count;

	struct span segments[MAX_SEGMENTS];
	uint32_t segment_count;
	struct extent *extents; /* they tile the segments, in order */
	size_t extent_count, extent_room;

	LIST_ENTRY(pixring) link; /* for fork() */
};

/* error.c. Both set pixring_error() and return `status`. */
int fail(int status, const char *format, ...) __attribute__((format(printf, 2, 3)));
#ifdef __clang_analyzer__ /* which would otherwise suppose that it can return 0 */
#define fail(...) ({ fail(__VA_ARGS__), -1; })
#endif

static inline int fail_plainly(int status)
{
	fail(status, "%s", pixring_explain(status, 0));
	return status;
}

/* sized.c. Both copy what fits and zero the rest. False if theirs sets bytes that ours lacks. */
bool struct_import(void *ours, size_t our_size, const void *theirs, size_t their_size);
void struct_export(void *theirs, size_t their_size, const void *ours, size_t our_size);

/* socket.c */

/* Finds the server and decides whether to trust it. Even after a failure, call socket_close(). */
int socket_open(struct pixring *ring, const char *path);
void socket_close(struct pixring *ring);

/* Sends `message` and replaces it with the reply, which must bring `fd_count` descriptors. */
int socket_ask(struct pixring *ring, struct message *message, size_t body_bytes, int *fds,
	       unsigned fd_count);

/* Marks the handle as broken by the server's going. */
int server_gone(struct pixring *ring);

/* Sleeps until `fd` is readable: 0, -ETIMEDOUT or -EINTR. */
int sleep_on(int fd, int64_t deadline_ns);

static inline int64_t deadline_after(int64_t timeout_ns)
{
	int64_t now = clock_ns();

	return timeout_ns < 0 || timeout_ns > INT64_MAX - now ? INT64_MAX : now + timeout_ns;
}

/* heap.c */

/* Rounds up to the alignment of buffers. */
static inline uint64_t heap_round(uint64_t bytes)
{
	return (bytes + CACHE_PAIR - 1) & -(uint64_t)CACHE_PAIR;
}

/* Maps the next segment and closes `fd`. All but its first `reserved` bytes can be allocated. */
int heap_add(struct pixring *ring, int fd, uint64_t bytes, uint64_t reserved);

/* The number of the segment that holds `address`, or NO_SEGMENT. */
static inline uint32_t heap_segment_of(const struct pixring *ring, const void *address)
{
	for (uint32_t i = 0; i < ring->segment_count; i++)
		if ((uintptr_t)address - (uintptr_t)ring->segments[i].base <
		    ring->segments[i].bytes)
			return i;
	return NO_SEGMENT;
}

/* queue.c */

/* The rings must not be full. Call queue_announce() after the last push. */
void queue_push(struct pixring *ring, const struct pixring_request *request, uint16_t ticket);
void queue_announce(struct pixring *ring);

/* Reads one response and takes its ticket back in. False if none waits. */
bool queue_pop(struct pixring *ring, struct response *response);

/* Returns 0 once a response waits or the handle is broken, or else -ETIMEDOUT or -EINTR. */
int queue_await(struct pixring *ring, int64_t deadline_ns);

#endif
