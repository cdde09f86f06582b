#include "test/process.h"

#include <errno.h>
#include <ftw.h>
#include <glob.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

/* Allocators, the driver's among them, take memory in steps and keep some. */
#define SLACK_MAPPINGS 16
#define SLACK_KIB 2048

void give_up(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: failed: %s (errno: %m; libpixring: %s)\n", file, line, condition,
		pixring_error());
	abort();
}

pid_t child_fork(void)
{
	const pid_t child = fork();

	require(child >= 0);
	if (!child)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	return child;
}

static int wait_status(pid_t child, int options)
{
	int status;

	require(TEMP_FAILURE_RETRY(waitpid(child, &status, options)) == child);
	return status;
}

bool child_succeeds(pid_t child)
{
	return wait_status(child, 0) == 0;
}

void child_freeze(pid_t child)
{
	kill(child, SIGSTOP);

	const int status = wait_status(child, WUNTRACED);

	require(WIFSTOPPED(status));
}

void child_join(pid_t child)
{
	require(child_succeeds(child));
}

void child_kill(pid_t child)
{
	kill(child, SIGKILL);
	require(wait_status(child, 0) == SIGKILL);
}

void *shared_with_children(size_t bytes)
{
	void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	require(memory != MAP_FAILED);
	return memory;
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *where)
{
	(void)file, (void)kind, (void)where;
	return remove(path);
}

void remove_folder(const char *path)
{
	nftw(path, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

struct pixring *require_connection(struct pixring_options options)
{
	struct pixring *ring;

	options.timeout_ns = options.timeout_ns ? options.timeout_ns : PATIENCE_NS;
	require(pixring_connect(&ring, &options) == 0);
	return ring;
}

void *must_alloc(struct pixring *ring, size_t bytes)
{
	void *buffer;

	require(pixring_alloc(ring, bytes, &buffer) == 0);
	return buffer;
}

struct pixring_request new_inversion(struct pixring *ring, uint32_t width, uint32_t height)
{
	const size_t pixels = (size_t)width * height;
	uint8_t *zeros = must_alloc(ring, 2 * pixels);
	struct pixring_request request;

	memset(zeros, 0, 2 * pixels);
	pixring_prep_invert(&request, pixring_grey(zeros, width, height),
			    pixring_grey(zeros + pixels, width, height));
	return request;
}

void flood(struct pixring *ring, const struct pixring_request *request, uint64_t count)
{
	struct pixring_completion done[64];

	for (uint64_t submitted = 0, completed = 0; completed < count;) {
		while (submitted < count && pixring_submit(ring, request, 1) == 1)
			submitted++;

		const int got = pixring_wait(ring, done, 64, PATIENCE_NS);

		require(got > 0);
		for (int i = 0; i < got; i++, completed++)
			require(done[i].status == 0);
	}
}

bool becomes_readable(int fd, int64_t timeout_ns)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1,
		    (int)(timeout_ns / MILLISECOND)) == 1;
}

char *status_text(const char *socket, unsigned flags)
{
	char *text;

	require(pixring_status(&(struct pixring_options){ .socket = socket }, flags, &text) == 0);
	return text;
}

int64_t number_after(const char *text, const char *key)
{
	const char *found = strstr(text, key);

	require(found);
	found += strlen(key);
	return strtoll(found + strcspn(found, "0123456789"), NULL, 10);
}

int64_t status_number(const char *socket, const char *key)
{
	char *text = status_text(socket, PIXRING_STATUS_JSON);
	const int64_t number = number_after(text, key);

	free(text);
	return number;
}

static char *proc_text(pid_t pid, const char *name)
{
	char path[64], *text = NULL;
	size_t room;

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);

	FILE *file = fopen(path, "re");

	require(file && getdelim(&text, &room, '\0', file) > 0);
	fclose(file);
	return text;
}

int64_t proc_number(pid_t pid, const char *file, const char *key)
{
	char *text = proc_text(pid, file);
	const int64_t number = number_after(text, key);

	free(text);
	return number;
}

static int64_t occurrences(const char *text, const char *word)
{
	int64_t count = 0;

	for (; (text = strstr(text, word)); text++)
		count++;
	return count;
}

int64_t count_descriptors(pid_t pid)
{
	char pattern[64];
	glob_t found;

	snprintf(pattern, sizeof(pattern), "/proc/%d/fd/*", pid);
	require(glob(pattern, GLOB_NOSORT, NULL, &found) == 0);

	const int64_t count = (int64_t)found.gl_pathc;

	globfree(&found);
	return count;
}

struct census census_take(const char *socket, int64_t pinned_bytes)
{
	const pid_t pid = (pid_t)status_number(socket, "\"pid\"");
	struct census census = { 0 };

	await((census.pinned_bytes = status_number(socket, "pinned_bytes")) <= pinned_bytes);
	/* Sockets close a moment after their memory is freed, or their question answered. */
	for (int same = 0; same < 10; usleep(5000)) {
		const int64_t descriptors = count_descriptors(pid);

		same = descriptors == census.descriptors ? same + 1 : 0;
		census.descriptors = descriptors;
	}

	char *maps = proc_text(pid, "maps");

	census.mappings = occurrences(maps, "\n");
	census.segments = occurrences(maps, "/dev/shm/pixring-");
	census.private_kib = proc_number(pid, "status", "RssAnon");
	free(maps);
	return census;
}

void census_print(FILE *out, const char *when, struct census census)
{
	fprintf(out,
		"%s: %" PRId64 " descriptors, %" PRId64 " mappings, %" PRId64 " segments, %" PRId64
		" bytes pinned, %" PRId64 " KiB private\n",
		when, census.descriptors, census.mappings, census.segments, census.pinned_bytes,
		census.private_kib);
}

void census_require_no_growth(struct census before, struct census after)
{
	bool grew = after.descriptors > before.descriptors || after.segments > before.segments ||
		    after.pinned_bytes > before.pinned_bytes;

#ifndef __SANITIZE_ADDRESS__ /* it holds freed memory back, and reports leaks itself */
	grew |= after.mappings > before.mappings + SLACK_MAPPINGS ||
		after.private_kib > before.private_kib + SLACK_KIB;
#endif
	if (grew) {
		census_print(stderr, "before", before);
		census_print(stderr, "after", after);
	}
	require(!grew);
}
