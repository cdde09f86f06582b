#include "server/pinner.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define FREE_BATCH 1024 /* segments: unpinning many at once stops the grid less often */

STAILQ_HEAD(chores, producer);

struct pinner {
	struct engine *engine;
	const struct config *config;
	uint64_t total_bytes;
	int news;
	pthread_t thread;

	pthread_mutex_t lock;
	pthread_cond_t asked;
	struct chores to_make, to_free, done;
	bool exiting;
};

static double mebibytes(uint64_t bytes)
{
	return (double)bytes / (1 << 20);
}

/* The name exists only until the next line, so nothing is left in /dev/shm. */
static int open_nameless(void)
{
	uint64_t random = 0;
	char name[32];

	if (getrandom(&random, sizeof(random), 0) < 0)
		return -1;
	snprintf(name, sizeof(name), "/pixring-%016jx", (uintmax_t)random);

	int fd = shm_open(name, O_RDWR | O_CREAT | O_EXCL, 0600);

	if (fd >= 0)
		shm_unlink(name);
	return fd;
}

/* Reserving every page now is what keeps a full /dev/shm from raising SIGBUS later. */
static int reserve_and_map(int fd, struct span *segment, struct complaint *why)
{
	struct statvfs shm = { 0 };
	const bool too_big =
		!fstatvfs(fd, &shm) && shm.f_blocks && segment->bytes > shm.f_bavail * shm.f_frsize;
	int error = too_big ? ENOSPC : posix_fallocate(fd, 0, (off_t)segment->bytes);

	if (error == ENOSPC)
		return complain(
			why, -ENOSPC,
			"no room in /dev/shm for a %.1f MiB segment (%.1f MiB free); in Docker, raise --shm-size",
			mebibytes(segment->bytes), mebibytes(shm.f_bavail * shm.f_frsize));
	if (!error) {
		segment->base = mmap(NULL, segment->bytes, PROT_READ | PROT_WRITE,
				     MAP_SHARED | MAP_POPULATE, fd, 0);
		error = segment->base == MAP_FAILED ? errno : 0;
	}
	if (error)
		return complain(
			why, -ENOMEM,
			"the server cannot make a %.1f MiB segment: %s; free some memory, or raise its ulimit",
			mebibytes(segment->bytes), strerror(error));
	return 0;
}

static int check_limits(const struct pinner *pinner, const struct producer *producer,
			uint64_t bytes, struct complaint *why)
{
	const struct config *config = pinner->config;

	if (bytes > config->max_producer_bytes - producer->pinned_bytes)
		return complain(
			why, -EDQUOT,
			"%.1f MiB more would take this producer past the server's --max-producer-bytes, %.1f MiB",
			mebibytes(bytes), mebibytes(config->max_producer_bytes));
	if (bytes > config->max_total_bytes - pinner->total_bytes)
		return complain(
			why, -EDQUOT,
			"%.1f MiB more would take all producers past the server's --max-total-bytes, %.1f MiB",
			mebibytes(bytes), mebibytes(config->max_total_bytes));
	if (producer->segment_count == MAX_SEGMENTS)
		return complain(
			why, -EDQUOT,
			"this producer has its limit of %d segments; allocate fewer, larger buffers",
			MAX_SEGMENTS);
	return 0;
}

/* Returns the segment's descriptor. */
static int make_segment(struct pinner *pinner, struct producer *producer, struct complaint *why)
{
	const uint64_t page = sysconf(_SC_PAGESIZE);
	struct span segment = { .bytes = (producer->chore.bytes + page - 1) / page * page };
	int status = check_limits(pinner, producer, segment.bytes, why);

	if (status)
		return status;

	int fd = open_nameless();

	if (fd < 0 && errno == EMFILE)
		return complain(why, -EUSERS,
				"the server is out of descriptors; raise its ulimit -n");
	if (fd < 0)
		return complain(why, -errno, "the server cannot make a segment in /dev/shm: %m");
	status = reserve_and_map(fd, &segment, why);
	if (!status && (status = pinner->engine->pin(pinner->engine, segment, why)))
		munmap(segment.base, segment.bytes);
	if (status) {
		close(fd);
		return status;
	}

	producer->segments[producer->segment_count] = segment;
	store_release(&producer->segment_count, producer->segment_count + 1); /* [segments] */
	store_relaxed(&producer->pinned_bytes, producer->pinned_bytes + segment.bytes);
	store_relaxed(&pinner->total_bytes, pinner->total_bytes + segment.bytes);
	return fd;
}

static struct producer *take_first(struct chores *chores)
{
	struct producer *producer = STAILQ_FIRST(chores);

	if (producer)
		STAILQ_REMOVE_HEAD(chores, chore.link);
	return producer;
}

/* These two are entered and left with the lock held, and work without it. */

static void make_one(struct pinner *pinner)
{
	struct producer *producer = take_first(&pinner->to_make);
	struct chore *chore = &producer->chore;
	struct complaint why = { "" };

	pthread_mutex_unlock(&pinner->lock);
	chore->fd = make_segment(pinner, producer, &why);
	snprintf(chore->refusal, sizeof(chore->refusal), "%.*s", (int)sizeof(chore->refusal) - 1,
		 why.text);
	pthread_mutex_lock(&pinner->lock);
	STAILQ_INSERT_TAIL(&pinner->done, producer, chore.link);
}

static void free_some(struct pinner *pinner)
{
	struct chores batch = STAILQ_HEAD_INITIALIZER(batch);
	struct span segments[FREE_BATCH];
	struct producer *producer;
	size_t count = 0;

	while (count + MAX_SEGMENTS <= FREE_BATCH && (producer = take_first(&pinner->to_free))) {
		memcpy(&segments[count], producer->segments,
		       producer->segment_count * sizeof(*segments));
		count += producer->segment_count;
		store_release(&producer->segment_count, 0); /* [segments] */
		STAILQ_INSERT_TAIL(&batch, producer, chore.link);
	}

	pthread_mutex_unlock(&pinner->lock);
	pinner->engine->unpin(pinner->engine, segments, count);
	for (size_t i = 0; i < count; i++) {
		munmap(segments[i].base, segments[i].bytes);
		store_relaxed(&pinner->total_bytes, pinner->total_bytes - segments[i].bytes);
	}
	pthread_mutex_lock(&pinner->lock);
	STAILQ_CONCAT(&pinner->done, &batch);
}

static void *pinner_run(void *context)
{
	struct pinner *pinner = context;

	pthread_setname_np(pthread_self(), "pixring-pinner");
	pthread_mutex_lock(&pinner->lock);
	while (!pinner->exiting) {
		if (STAILQ_EMPTY(&pinner->to_free) && STAILQ_EMPTY(&pinner->to_make)) {
			pthread_cond_wait(&pinner->asked, &pinner->lock);
			continue;
		}
		if (STAILQ_EMPTY(&pinner->to_free))
			make_one(pinner);
		else
			free_some(pinner);
		eventfd_write(pinner->news, 1);
	}
	pthread_mutex_unlock(&pinner->lock);
	return NULL;
}

int pinner_open(struct pinner **opened, struct engine *engine, const struct config *config,
		int news)
{
	struct pinner *pinner = malloc(sizeof(*pinner));

	if (!pinner)
		return -ENOMEM;
	*pinner = (struct pinner){
		.engine = engine,
		.config = config,
		.news = news,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.asked = PTHREAD_COND_INITIALIZER,
		.to_make = STAILQ_HEAD_INITIALIZER(pinner->to_make),
		.to_free = STAILQ_HEAD_INITIALIZER(pinner->to_free),
		.done = STAILQ_HEAD_INITIALIZER(pinner->done),
	};

	int error = pthread_create(&pinner->thread, NULL, pinner_run, pinner);

	if (error)
		free(pinner);
	else
		*opened = pinner;
	return -error;
}

void pinner_close(struct pinner *pinner)
{
	pthread_mutex_lock(&pinner->lock);
	pinner->exiting = true;
	pthread_cond_signal(&pinner->asked);
	pthread_mutex_unlock(&pinner->lock);
	pthread_join(pinner->thread, NULL);
	free(pinner);
}

void pinner_ask(struct pinner *pinner, struct producer *producer)
{
	struct chores *chores = producer->chore.bytes ? &pinner->to_make : &pinner->to_free;

	pthread_mutex_lock(&pinner->lock);
	STAILQ_INSERT_TAIL(chores, producer, chore.link);
	pthread_cond_signal(&pinner->asked);
	pthread_mutex_unlock(&pinner->lock);
}

struct producer *pinner_done(struct pinner *pinner)
{
	pthread_mutex_lock(&pinner->lock);

	struct producer *producer = take_first(&pinner->done);

	pthread_mutex_unlock(&pinner->lock);
	return producer;
}

uint64_t pinner_bytes(const struct pinner *pinner)
{
	return load_relaxed(&pinner->total_bytes);
}
