/* Lets one thread sleep until another thread of the same process has work for it. */
#ifndef SHM_DOZE_H
#define SHM_DOZE_H

#include <linux/futex.h>
#include <stdalign.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shm/clock.h"
#include "shm/order.h"

struct doze {
	alignas(CACHE_PAIR) uint32_t asleep;
};

/* Sleeps unless `has_work(context)`, for at most `timeout_ns` if that is positive. May return for
 * no reason. */
static inline void doze(struct doze *sleeper, bool (*has_work)(void *), void *context,
			int64_t timeout_ns)
{
	struct timespec timeout = clock_timespec(timeout_ns);

	store_relaxed(&sleeper->asleep, 1);
	fence_full(); /* [doze] */
	if (!has_work(context))
		syscall(SYS_futex, &sleeper->asleep, FUTEX_WAIT_PRIVATE, 1,
			timeout_ns > 0 ? &timeout : NULL);
	store_relaxed(&sleeper->asleep, 0);
}

/* Call after publishing the work. Makes a system call only if the thread sleeps. */
static inline void doze_wake(struct doze *sleeper)
{
	fence_full(); /* [doze] */
	if (load_relaxed(&sleeper->asleep) && exchange(&sleeper->asleep, 0))
		syscall(SYS_futex, &sleeper->asleep, FUTEX_WAKE_PRIVATE, 1);
}

#endif
