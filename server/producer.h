/* One producer, as the server's three threads see it. Each part has one owner. */
#ifndef SERVER_PRODUCER_H
#define SERVER_PRODUCER_H

#include <sys/queue.h>

#include "gpu/engine.h"
#include "server/config.h"
#include "server/loop.h"

/* Those who have left keep their place until their memory is unpinned. */
#define PLACES_FOR(max_producers) (2 * (max_producers) + 16)

#define TURN_REQUESTS 32 /* the most that one producer has forwarded in a pass */

/* What the control thread asks of the pinner, and its answer. */
struct chore {
	uint64_t bytes;    /* of a segment to make; 0: free them all */
	int fd;            /* of the new segment, or -errno */
	char refusal[252]; /* if so, why */
	STAILQ_ENTRY(producer) link;
};

struct producer {
	/* The relay's, from relay_rouse() until it is retired. */
	alignas(CACHE_PAIR) struct rings rings;
	uint64_t charged_ns; /* its work that is held or in the engine */
	uint32_t allowance;  /* when closing: how many more requests may be taken */
	uint16_t place;
	bool busy; /* the relay scans its ring */
	bool closing;
	uint32_t written; /* responses filled in during this pass, and not yet published */
	int wake;
	struct shape shape;
	uint32_t held_next, held_count; /* checked, and waiting for room in the engine */
	struct task held[TURN_REQUESTS];
	uint32_t seen_count, rated_count;
	int64_t seen_ns, rated_ns;

	/* Written by the relay alone; status reads them when asked. */
	uint64_t taken, completed, errors, rate_per_s;

	/* The pinner adds segments: [segments] each is filled in before the count says so. */
	alignas(CACHE_PAIR) uint32_t segment_count;
	struct span segments[MAX_SEGMENTS];
	uint64_t pinned_bytes;
	bool roused; /* a note to the relay is on its way */

	/* The control thread's. */
	alignas(CACHE_PAIR) struct watch watch;
	struct control *control;
	struct chore chore;
	uint64_t serial; /* of the message that the chore answers */
	uint32_t version, depth;
	pid_t pid;
	char name[16];
	bool in_use, has_chore, joined, told_to_close, retired, hung_up;
};

#endif
