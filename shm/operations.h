/* The table of operations: what each takes, and about how much work a job is. */
#ifndef SHM_OPERATIONS_H
#define SHM_OPERATIONS_H

#include "pixring_job.h"
#include "shm/built_in.h"

#define MAX_LOADED_OPERATIONS 64

struct operation {
	struct pixring_signature signature;
	uint32_t params_bytes; /* the rest must be 0 */
	/* Checks what the signature cannot say, and fills in default parameters. May be NULL. */
	enum pixring_reason (*check)(struct pixring_job *job);
	/* The time that one block would compute for, beyond moving the bytes. May be NULL. */
	uint64_t (*compute_ns)(const struct pixring_job *job);
	uint32_t core_factor; /* about how many times longer than a block the reference takes */
};

/* The operations that one engine serves: the built-in ones, and these. */
struct catalogue {
	struct operation loaded[MAX_LOADED_OPERATIONS]; /* from PIXRING_FIRST_LOADED up */
	uint32_t loaded_count;
};

/* Returns NULL for an unknown number. A NULL catalogue holds the built-in operations alone. */
const struct operation *operation_find(const struct catalogue *catalogue, uint32_t number);

/* Returns the operation's number, or 0 for an unknown name. */
uint32_t operation_lookup(const struct catalogue *catalogue, const char *name);

/* The unit of all scheduling and limits: about how long one block would take over a checked job. */
uint64_t operation_work_ns(const struct operation *operation, const struct pixring_job *job);

#endif
