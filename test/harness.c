#include "test/harness.h"

#include <criterion/hooks.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_ARGUMENTS 40

/* The runner sets this for the tests' processes: the shared socket, or why there is none. */
#define SHARED "PIXRING_TEST_SHARED"

static const char *setting(const char *name, const char *otherwise)
{
	const char *value = getenv(name);

	return value && *value ? value : otherwise;
}

const char *test_engine(void)
{
	return setting("PIXRING_TEST_ENGINE", "cpu");
}

bool test_engine_is(const char *name)
{
	return strcmp(test_engine(), name) == 0;
}

static const char *request_memory(void)
{
	return setting("PIXRING_TEST_REQUEST_MEMORY", "host");
}

static char *join(const char *folder, const char *name)
{
	char *path;

	if (asprintf(&path, "%s/%s", folder, name) < 0)
		abort();
	return path;
}

char *built_path(const char *name)
{
	return join(setting("PIXRING_BUILD", "build"), name);
}

char *source_path(const char *name)
{
	return join(setting("PIXRING_SOURCE", "."), name);
}

char *server_log(const struct server *server)
{
	FILE *file = fopen(server->log, "re");
	char *text = calloc(1, 65536);

	if (file) {
		text[fread(text, 1, 65535, file)] = '\0';
		fclose(file);
	}
	return text;
}

static void exec_server(const struct server *server, int ready, const char *const *options)
{
	char number[16];
	const char *arguments[MAX_ARGUMENTS + 12] = {
		built_path("pixringd"), "--engine",       test_engine(),
		"--request-memory",     request_memory(), "--socket",
		server->socket,         "--ready-fd",     number,
	};

	for (int i = 0; options[i]; i++)
		arguments[9 + i] = options[i];
	snprintf(number, sizeof(number), "%d", dup(ready));
	dup2(open(server->log, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644), STDERR_FILENO);
	if (server->before_exec)
		server->before_exec();
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	execv(arguments[0], (char *const *)arguments);
	perror(arguments[0]);
	_exit(127);
}

/* These two make no assertion, since the runner uses them too. */

static bool launch(struct server *server, const char *const *options)
{
	int ready[2];
	char newline;

	if (!server->folder[0]) {
		strcpy(server->folder, "/tmp/pixring-test-XXXXXX");
		if (!mkdtemp(server->folder))
			return false;
		snprintf(server->socket, sizeof(server->socket), "%s/socket", server->folder);
		snprintf(server->log, sizeof(server->log), "%s/log", server->folder);
	}
	if (pipe2(ready, O_CLOEXEC))
		return false;
	server->pid = fork();
	if (server->pid == 0)
		exec_server(server, ready[1], options);
	close(ready[1]);

	bool serving = read(ready[0], &newline, 1) == 1;

	close(ready[0]);
	return serving;
}

int server_wait(struct server *server, int signal)
{
	int status = -1;

	if (server->pid <= 0)
		return status;
	if (signal)
		kill(server->pid, signal);
	while (waitpid(server->pid, &status, 0) < 0 && errno == EINTR)
		;
	server->pid = 0;
	return status;
}

/* Criterion spins for ever on a dead child that it did not start. So the runner's child stays
 * behind, as the shared server's parent, until SIGTERM; then it ends the server and says how. */
static void stay_behind(void)
{
	sigset_t term;
	int signal;

	sigemptyset(&term);
	sigaddset(&term, SIGTERM);
	sigprocmask(SIG_BLOCK, &term, NULL);
	prctl(PR_SET_PDEATHSIG, SIGKILL);

	struct server child = { .pid = child_fork() };

	if (!child.pid)
		return;
	for (int fd = STDERR_FILENO + 1; fd < FD_SETSIZE; fd++) /* the ready pipe is among them */
		close(fd);
	sigwait(&term, &signal);

	const int status = server_wait(&child, SIGTERM);

	_exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

static struct server shared = { .before_exec = stay_behind };

ReportHook(PRE_ALL)(struct criterion_test_set *tests)
{
	const bool serving = launch(&shared, (const char *[]){ NULL });
	char *log = server_log(&shared);
	/* With no GPU "auto" would only test the cpu engine again. */
	const bool usable = serving && (test_engine_is("cpu") || !strstr(log, "cpu engine"));

	(void)tests;
	log[strcspn(log, "\n")] = '\0';
	setenv(SHARED, usable ? shared.socket : log, 1);
	fprintf(stderr, "%s engine, %s requests%s: %s\n", test_engine(), request_memory(),
		usable ? "" : ", SKIPPED", log);
	free(log);
}

/* A server that does not end cleanly after all that fails the run. */
ReportHook(POST_ALL)(struct criterion_global_stats *statistics)
{
	const bool was_used = strcmp(setting(SHARED, ""), shared.socket) == 0;
	const int status = server_wait(&shared, SIGTERM);
	char *log = server_log(&shared);

	(void)statistics;
	remove_folder(shared.folder);
	if (was_used && status) {
		fprintf(stderr, "the shared server ended with wait status %#x:\n%s", status, log);
		_exit(1);
	}
	free(log);
}

const char *shared_socket(void)
{
	const char *socket = setting(SHARED, "");

	if (strncmp(socket, "/tmp/", 5) == 0)
		return socket;
	if (test_engine_is("cpu") || getenv("PIXRING_TEST_NEED_GPU"))
		cr_assert_fail("the %s engine did not start: %s", test_engine(), socket);
	cr_skip_test("no GPU for the %s engine", test_engine());
	return NULL;
}

struct pixring *connect_to(const char *socket)
{
	return require_connection(
		(struct pixring_options){ .socket = socket, .timeout_ns = 4 * PATIENCE_NS });
}

void server_start(struct server *server, ...)
{
	const char *options[MAX_ARGUMENTS + 1] = { NULL };
	va_list arguments;

	shared_socket();
	va_start(arguments, server);
	for (int i = 0; i < MAX_ARGUMENTS && (options[i] = va_arg(arguments, const char *)); i++)
		;
	va_end(arguments);
	if (!launch(server, options))
		cr_assert_fail("the server did not start: %s", server_log(server));
}

void on_gpu_only_as(const char *configurations)
{
	char list[64], word[32];

	snprintf(list, sizeof(list), " cpu %s ", configurations);
	snprintf(word, sizeof(word), " %s%s ", test_engine(),
		 strcmp(request_memory(), "gpu") ? "" : ":gpu");
	if (!strstr(list, word))
		cr_skip_test("on a GPU this runs only as %s", configurations);
}

void server_stop(struct server *server)
{
	const int status = server->pid ? server_wait(server, SIGTERM) : 0;
	char *log = server_log(server);

	remove_folder(server->folder);
	cr_assert_eq(status, 0, "the server ended with wait status %#x: %s", status, log);
	free(log);
}

struct engine *open_test_engine(struct engine_config config)
{
	struct complaint why;
	struct engine *engine;

	shared_socket();
	config.name = test_engine();
	config.requests_in_gpu = strcmp(request_memory(), "gpu") == 0;
	cr_assert_eq(engine_open(&engine, &config, &why), 0, "%s", why.text);
	return engine;
}

/* SplitMix64, for which any seed will do. */
uint64_t random_next(uint64_t *state)
{
	uint64_t mixed = *state += 0x9e3779b97f4a7c15;

	mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
	mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
	return mixed ^ mixed >> 31;
}

uint32_t random_between(uint64_t *state, uint32_t low, uint32_t high)
{
	return low + (uint32_t)(random_next(state) % ((uint64_t)high - low + 1));
}

void random_fill(uint64_t *state, void *bytes, size_t count)
{
	for (size_t at = 0; at < count; at += sizeof(uint64_t)) {
		uint64_t word = random_next(state);

		if (count - at >= sizeof(word))
			memcpy((char *)bytes + at, &word, sizeof(word));
		else
			memcpy((char *)bytes + at, &word, count - at);
	}
}
