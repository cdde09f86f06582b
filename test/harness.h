/* Real servers for the Criterion suites. The suite program tests one engine at a time: the one
 * that $PIXRING_TEST_ENGINE names (cpu, queue, streams or auto; cpu if unset), with its request
 * rings where $PIXRING_TEST_REQUEST_MEMORY says (host or gpu). Where that engine cannot run, these
 * calls skip the test, or fail it if $PIXRING_TEST_NEED_GPU is set. Any failure fails the test. */
#ifndef TEST_HARNESS_H
#define TEST_HARNESS_H

#include <criterion/criterion.h>
#include <stdbool.h>
#include <sys/types.h>

#include "pixring.h"
#include "server/engines.h"
#include "test/process.h"

/* Every suite uses this one: Criterion can lose a time-out when they differ. */
#define TEST_TIMEOUT_S 300

const char *test_engine(void);
bool test_engine_is(const char *name);

/* The path of something built, such as "pixringd", or in the source tree. The caller frees it. */
char *built_path(const char *name);
char *source_path(const char *name);

/* The socket of the server, with default options, that all tests share. Starting a server on a GPU
 * takes a second, so use this one unless the test needs options or harms or counts the server. */
const char *shared_socket(void);

/* A producer with default options. */
struct pixring *connect_to(const char *socket);

/* A server of one test's own. It dies with the test. */
struct server {
	pid_t pid;
	char folder[64];  /* temporary */
	char socket[108]; /* in the folder */
	char log[108];    /* its standard error, in the folder */
	/* If set, runs in the child just before exec. */
	void (*before_exec)(void);
};

/* Starts a zeroed server, or one that ran before on the same socket, with further options that end
 * at NULL. Returns once it answers. */
void server_start(struct server *server, ...) __attribute__((sentinel));

/* For server_start(), in a test that no engine could change: this one starts at once. */
#define ON_CPU "--engine", "cpu", "--request-memory", "host"

/* Skips the test on all GPU configurations but those in a list such as "queue auto:gpu". GPU
 * servers start one at a time, so tests that need their own are spread over the configurations. */
void on_gpu_only_as(const char *configurations);

/* Sends a signal, unless that is 0, and returns the wait status. */
int server_wait(struct server *server, int signal);

/* What it has written to standard error. The caller frees it. */
char *server_log(const struct server *server);

/* Ends it with SIGTERM if it runs, asserts that it then exits with 0, and removes the folder. */
void server_stop(struct server *server);

/* The engine under test, in this process. The name and request memory are filled in. */
struct engine *open_test_engine(struct engine_config config);

/* Asserts that a call of the library fails with `status`, and that pixring_error() has `words`. */
#define assert_fails(call, status, words)                                                          \
	do {                                                                                       \
		const int returned = (call);                                                       \
                                                                                                   \
		cr_assert(returned == (status) && strstr(pixring_error(), words), "%s: %d, %s",    \
			  #call, returned, pixring_error());                                       \
	} while (0)

/* Skips the test unless a child can run these statements. */
#define skip_unless_able(what, ...)                                                                \
	do {                                                                                       \
		if (!child_succeeds(in_child(close(STDERR_FILENO); __VA_ARGS__)))                  \
			cr_skip_test("this user cannot " what);                                    \
	} while (0)

/* A seeded stream of random numbers, and of bytes. `low` and `high` are both included. */
uint64_t random_next(uint64_t *state);
uint32_t random_between(uint64_t *state, uint32_t low, uint32_t high);
void random_fill(uint64_t *state, void *bytes, size_t count);

#endif
