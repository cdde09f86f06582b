/* The keeper thread makes every CUDA call that starts or waits for work, so that the relay makes
 * none. It launches large jobs, keeps the grid up while it is wanted, and watches for faults.
 *
 * Unpinning waits for every running kernel, and a display's watchdog kills one that runs long. For
 * both, the keeper holds a pause: it lets large jobs drain while the grid still serves, stops the
 * grid, unpins a bounded amount, and launches the grid again. */
#ifndef GPU_KEEPER_H
#define GPU_KEEPER_H

#include <pthread.h>
#include <semaphore.h>

#include "gpu/grid.h"
#include "gpu/streams.h"
#include "shm/doze.h"
#include "shm/fifo.h"

#define MAX_STREAMS 64

struct keeper {
	/* Set before keeper_start(). */
	int device;
	struct grid *grid;          /* or NULL */
	struct streams *streams;    /* or NULL */
	const uint32_t *long_tasks; /* in the grid's blocks */
	const struct catalogue *catalogue;
	int64_t renew_ns, deadline_ns;

	/* The engine's caller has at most MAX_STREAMS tasks in these. */
	struct fifo to_keeper, from_keeper;
	struct task tasks[MAX_STREAMS];
	struct outcome outcomes[MAX_STREAMS];

	/* These change seldom. After setting one, doze_wake() the keeper. */
	struct doze doze;
	alignas(CACHE_PAIR) bool wanted; /* false while the engine rests */
	bool exiting;
	size_t unpin_count; /* [unpin] */
	bool draining;      /* the keeper's: a pause is due, so give blocks no long task */
	bool faulted;       /* the keeper's: [fault] `why` has the cause */

	alignas(CACHE_PAIR) const struct span *unpin_next;
	struct span unpinning;
	sem_t unpinned;
	uint32_t running; /* on streams */
	int64_t started_ns, paused_ns, checked_ns, worked_ns;
	pthread_t thread;
	struct complaint why;
};

int keeper_start(struct keeper *keeper);
void keeper_stop(struct keeper *keeper);

/* Blocks until it is done. One thread at a time. */
void keeper_unpin(struct keeper *keeper, const struct span *memory, size_t count);

/* Whether a job that one block can do should get just one. */
bool task_is_small(const struct task *task);

/* Says that a loaded operation has run too long. Returns -EIO. */
int keeper_complain_overdue(const struct keeper *keeper, uint32_t operation, struct complaint *why);

#endif
