/* For ThreadSanitizer: the library, the rings, the relay, the pinner, the control loop and the cpu
 * engine in one process, with producers that come and go on threads of their own. */
#include <errno.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "test/stress/embedded.h"
#include "test/traffic.h"

#define THREADS 6
#define LIVES 60
#define MAX_MAPPINGS 1024

static struct embedded server;
static uint64_t completed;

/* ThreadSanitizer knows memory by its address, and would take a producer's mapping of a segment and
 * the server's for unrelated. So this is linked with --wrap, and the two get the same one. */
static pthread_mutex_t mappings_lock = PTHREAD_MUTEX_INITIALIZER;
static struct mapping {
	ino_t file;
	void *base;
	unsigned users;
} mappings[MAX_MAPPINGS];

static struct mapping *find_mapping(ino_t file, const void *base)
{
	struct mapping *unused = NULL;

	for (struct mapping *each = mappings; each < mappings + MAX_MAPPINGS; each++) {
		if (!each->users)
			unused = each;
		else if (each->file == file || each->base == base)
			return each;
	}
	require(unused && !base);
	return unused;
}

void *__real_mmap(void *address, size_t bytes, int protection, int flags, int fd, off_t offset);
int __real_munmap(void *base, size_t bytes);

void *__wrap_mmap(void *address, size_t bytes, int protection, int flags, int fd, off_t offset)
{
	struct stat file;

	require(fstat(fd, &file) == 0);
	pthread_mutex_lock(&mappings_lock);

	struct mapping *mapping = find_mapping(file.st_ino, NULL);

	if (!mapping->users++) {
		mapping->file = file.st_ino;
		mapping->base = __real_mmap(address, bytes, protection, flags, fd, offset);
	}
	address = mapping->base;
	pthread_mutex_unlock(&mappings_lock);
	return address;
}

int __wrap_munmap(void *base, size_t bytes)
{
	pthread_mutex_lock(&mappings_lock);
	if (!--find_mapping(0, base)->users)
		__real_munmap(base, bytes);
	pthread_mutex_unlock(&mappings_lock);
	return 0;
}

static void do_something_else(struct traffic *traffic, unsigned choice)
{
	struct pixring_operation_info info;
	struct pixring_request request;
	uint8_t pixel = 1;

	if (choice == 0) {
		traffic_drain(traffic);
		usleep(2000); /* long enough to be parked */
	} else if (choice == 1) {
		free(status_text(server.socket, PIXRING_STATUS_JSON));
	} else if (choice == 2) {
		require(pixring_lookup(traffic->ring, "match", &info) == 0);
	} else if (choice == 3) {
		pixring_prep_invert(&request, pixring_grey(&pixel, 1, 1),
				    pixring_grey(&pixel, 1, 1));
		require(pixring_run(traffic->ring, &request, NULL) == 0 && pixel == 254);
	}
}

/* Every other life ends with requests in flight. */
static void live(unsigned *seed, unsigned life)
{
	struct traffic_plan plan = { .socket = server.socket, .seed = rand_r(seed) };
	struct traffic traffic;
	void *buffer;

	plan.depth = 1u << rand_r(seed) % 6;
	plan.flags = rand_r(seed) % 2 ? PIXRING_NO_SPIN : 0;
	plan.large_one_in = 1000;
	traffic_open(&traffic, plan);
	require(pixring_alloc(traffic.ring, UNPINNABLE_BYTES, &buffer) == -ENOMEM);
	require(strcmp(pixring_error(), "cannot pin") == 0);

	for (int steps = rand_r(seed) % 60; steps--;) {
		traffic_fill(&traffic);
		traffic_collect(&traffic);
		do_something_else(&traffic, rand_r(seed) % 32);
	}
	traffic_fill(&traffic);
	if (life % 2)
		traffic_drain(&traffic);
	pixring_close(traffic.ring);
	__atomic_fetch_add(&completed, traffic.completed, __ATOMIC_RELAXED);
}

static void *come_and_go(void *seed)
{
	for (unsigned life = 0; life < LIVES; life++)
		live(seed, life);
	return NULL;
}

int main(void)
{
	pthread_t threads[THREADS];
	unsigned seeds[THREADS];
	struct traffic last;

	config_defaults(&server.config);
	server.config.idle_ns = MILLISECOND / 2;
	embedded_start(&server);
	for (unsigned i = 0; i < THREADS; i++) {
		seeds[i] = i;
		require(pthread_create(&threads[i], NULL, come_and_go, &seeds[i]) == 0);
	}
	for (unsigned i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);

	traffic_open(&last, (struct traffic_plan){ .socket = server.socket, .depth = 256 });
	traffic_fill(&last);
	embedded_stop(&server);
	traffic_drain(&last);
	pixring_close(last.ring);
	printf("%d producers, %" PRIu64 " results checked\n", THREADS * LIVES + 1,
	       completed + last.completed);
	return 0;
}
