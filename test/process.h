/* Child processes, and what can be seen of a server from outside. This needs no Criterion, whose
 * assertions do not work in a forked child: a failure here prints its cause and aborts. */
#ifndef TEST_PROCESS_H
#define TEST_PROCESS_H

#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/types.h>
#include <unistd.h>

#include "pixring.h"
#include "shm/clock.h"
#include "shm/order.h"

#define COUNT_OF(array) (sizeof(array) / sizeof(*(array)))

/* How long a test waits for something that should come at once. */
#define PATIENCE_NS (60 * SECOND)

#define require(condition) ((condition) ? (void)0 : give_up(__FILE__, __LINE__, #condition))

#define await(condition)                                                                           \
	for (const int64_t until_ns = clock_ns() + PATIENCE_NS; !(condition); usleep(200))         \
		if (clock_ns() > until_ns)                                                         \
	give_up(__FILE__, __LINE__, "in time, " #condition)

_Noreturn void give_up(const char *file, int line, const char *condition);

/* Runs statements in a child that dies with its parent, and gives its pid. */
#define in_child(...)                                                                              \
	__extension__({                                                                            \
		const pid_t child_pid_ = child_fork();                                             \
		if (!child_pid_) {                                                                 \
			__VA_ARGS__;                                                               \
			_exit(0);                                                                  \
		}                                                                                  \
		child_pid_;                                                                        \
	})

pid_t child_fork(void);

/* Waits for the child, and says whether it exited with 0. */
bool child_succeeds(pid_t child);

/* Returns once the child is stopped. SIGCONT lets it go on. */
void child_freeze(pid_t child);

/* Requires that the child exits with 0, or that it lived until this killed it. */
void child_join(pid_t child);
void child_kill(pid_t child);

/* Zeroed memory that children share with their parent. */
void *shared_with_children(size_t bytes);

/* Removes a temporary folder with all that is in it. */
void remove_folder(const char *path);

struct pixring *require_connection(struct pixring_options options);
void *must_alloc(struct pixring *ring, size_t bytes);

/* A request to invert a new buffer of zeros, into another. */
struct pixring_request new_inversion(struct pixring *ring, uint32_t width, uint32_t height);

/* Completes `count` copies of a request, with the rings kept full. */
void flood(struct pixring *ring, const struct pixring_request *request, uint64_t count);

bool becomes_readable(int fd, int64_t timeout_ns);

/* The caller frees the text. */
char *status_text(const char *socket, unsigned flags);

/* The number after the first `key` in `text`, which must have one. */
int64_t number_after(const char *text, const char *key);

/* Likewise in the server's JSON status, and in a file under /proc/PID. */
int64_t status_number(const char *socket, const char *key);
int64_t proc_number(pid_t pid, const char *file, const char *key);

int64_t count_descriptors(pid_t pid);

/* What a server holds. */
struct census {
	int64_t descriptors, mappings, segments, pinned_bytes, private_kib;
};

/* Waits until the server has no more pinned than `pinned_bytes`, and holds still. */
struct census census_take(const char *socket, int64_t pinned_bytes);

void census_print(FILE *out, const char *when, struct census census);

/* Prints both and aborts if the server holds more than it did. */
void census_require_no_growth(struct census before, struct census after);

#endif
