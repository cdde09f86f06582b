#include "server/guard.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>

static const struct producer *guarded;
static uint32_t guarded_count;
static struct sigaction previous;

static bool cover(const struct producer *producer, uintptr_t address)
{
	const uint32_t count = load_acquire(&producer->segment_count); /* [segments] */

	for (uint32_t i = 0; i < count; i++) {
		const struct span segment = producer->segments[i];

		/* Another producer's segments may be going and coming as we read. */
		if (address - (uintptr_t)segment.base >= segment.bytes ||
		    load_acquire(&producer->segment_count) <= i)
			continue;
		shutdown(producer->watch.fd, SHUT_RDWR);
		return mmap(segment.base, segment.bytes, PROT_READ | PROT_WRITE,
			    MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1,
			    0) != MAP_FAILED;
	}
	return false;
}

static void on_bus_error(int number, siginfo_t *info, void *context)
{
	const int saved = errno;
	bool covered = false;

	(void)context;
	for (uint32_t place = 0; place < guarded_count && !covered; place++)
		covered = cover(&guarded[place], (uintptr_t)info->si_addr);
	if (!covered) /* a fault of our own: let it happen again, and be fatal */
		sigaction(number, &previous, NULL);
	errno = saved;
}

void guard_install(const struct producer *places, uint32_t place_count)
{
	const struct sigaction action = { .sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO };

	guarded = places;
	guarded_count = place_count;
	sigaction(SIGBUS, &action, &previous);
}

void guard_remove(void)
{
	sigaction(SIGBUS, &previous, NULL);
}
