/* pixringd and the example as programs: options, exit codes, default sockets and signals. */
#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "shm/protocol.h"
#include "test/harness.h"
#include "test/traffic.h"

static char folder[] = "/tmp/pixring-test-XXXXXX", out[4096], errors[4096];

static const char *in_folder(const char *name)
{
	static char path[sizeof(folder) + 32];

	snprintf(path, sizeof(path), "%s/%s", folder, name);
	return path;
}

/* Every default then leads into the folder. */
static void make_folder(void)
{
	cr_assert(mkdtemp(folder));
	setenv("XDG_RUNTIME_DIR", folder, 1);
	unsetenv("PIXRING_SOCKET");
	unsetenv("NOTIFY_SOCKET");
}

static void clean_up(void)
{
	remove_folder(folder);
}

TestSuite(command, .init = make_folder, .fini = clean_up, .timeout = TEST_TIMEOUT_S);

struct program {
	pid_t pid;
	int in[2], out[2], errors[2];
};

#define ARGUMENTS(...) ((const char *[]){ __VA_ARGS__, NULL })
#define PIXRINGD(...) ARGUMENTS("pixringd", "--engine=cpu", "--lifeline-fd=0", __VA_ARGS__)

static struct program start(const char **arguments)
{
	struct program program;

	cr_assert(!pipe2(program.in, O_CLOEXEC) && !pipe2(program.out, O_CLOEXEC) &&
		  !pipe2(program.errors, O_CLOEXEC));
	program.pid = child_fork();
	if (!program.pid) {
		dup2(program.in[0], STDIN_FILENO);
		dup2(program.out[1], STDOUT_FILENO);
		dup2(program.errors[1], STDERR_FILENO);
		execv(built_path(arguments[0]), (char **)arguments);
		_exit(127);
	}
	close(program.out[1]);
	close(program.errors[1]);
	return program;
}

/* Cuts the lifeline, fills `out` and `errors`, and returns the exit code. */
static int finish(struct program program)
{
	int status;

	close(program.in[1]);
	cr_assert(waitpid(program.pid, &status, 0) == program.pid && WIFEXITED(status));
	memset(out, 0, sizeof(out));
	memset(errors, 0, sizeof(errors));
	cr_assert(read(program.out[0], out, sizeof(out) - 1) >= 0 &&
		  read(program.errors[0], errors, sizeof(errors) - 1) >= 0);
	return WEXITSTATUS(status);
}

static void assert_exits(const char **arguments, int code, const char *words)
{
	const int got = finish(start(arguments));

	cr_assert(got == code && strstr(code ? errors : out, words) && !(code ? *out : *errors),
		  "not %d and \"%s\" but %d: %s%s", code, words, got, out, errors);
}

static struct program serve(const char *option)
{
	const struct program server = start(PIXRINGD("--ready-fd=1", option));
	char newline;

	cr_assert_eq(read(server.out[0], &newline, 1), 1);
	return server;
}

Test(command, help_and_version_go_to_standard_output)
{
	assert_exits(PIXRINGD("--help"), 0, "Usage: pixringd");
	assert_exits(PIXRINGD("--version"), 0, "pixringd " PIXRING_VERSION "\n");
}

Test(command, wrong_usage_exits_2_and_names_the_option)
{
	static const char *const wrong[][2] = {
		{ "--engine", "gpu" },
		{ "--engine", "auto|queue" },
		{ "--threads", "0" },
		{ "--threads", "1025" },
		{ "--blocks", "-1" },
		{ "--device", "1x" },
		{ "--request-memory", "" },
		{ "--max-producers", "4097" },
		{ "--max-total-bytes", "1T" },
		{ "--max-producer-bytes", "99999999999G" },
		{ "--idle-ms", "18446744073709551617" },
		{ "--group", "no such group" },
		{ "--socket" },
		{ "--frobnicate" },
		{ "stray" },
	};

	for (size_t i = 0; i < COUNT_OF(wrong); i++)
		assert_exits(PIXRINGD(wrong[i][0], wrong[i][1]), 2, wrong[i][0]);
}

Test(command, a_server_that_cannot_start_exits_1_and_harms_no_file)
{
	char too_long[200] = { 0 };

	memset(too_long, 'x', sizeof(too_long) - 1);
	assert_exits(PIXRINGD("--socket", too_long), 1, "1 to 107 bytes");
	assert_exits(PIXRINGD("--socket", in_folder("missing/socket")), 1, "cannot listen");
	assert_exits(PIXRINGD("--request-memory", "gpu"), 1, "no GPU memory");
	cr_assert_eq(rmdir(in_folder("pixring")), 0, "something was left behind");

	close(creat(in_folder("precious"), 0600));
	assert_exits(PIXRINGD("--socket", in_folder("precious")), 1, "cannot listen");
	cr_assert_eq(access(in_folder("precious"), F_OK), 0);
}

Test(command, a_second_server_is_refused_and_the_first_goes_on)
{
	const struct program first = serve(NULL);

	assert_exits(PIXRINGD("--quiet"), 1, "already running");
	traffic_run((struct traffic_plan){ .socket = in_folder("pixring/socket"), .depth = 1 }, 10);
	cr_assert_eq(finish(first), 0);
}

Test(command, the_default_socket_is_private_and_the_example_finds_it)
{
	const struct program server = serve("--remove-folder");
	struct stat file;

	cr_assert(!stat(in_folder("pixring"), &file) && file.st_mode == (S_IFDIR | 0700));
	cr_assert(!stat(in_folder("pixring/socket"), &file) && file.st_mode == (S_IFSOCK | 0600));
	assert_exits(ARGUMENTS("examples/quantize"), 0, "0 128 128 192\n");
	cr_assert_eq(finish(server), 0);
	cr_assert(strstr(errors, "cpu engine") && access(in_folder("pixring"), F_OK));
}

Test(command, a_default_folder_that_others_could_write_to_is_refused)
{
	cr_assert(!mkdir(in_folder("pixring"), 0700) && !chmod(in_folder("pixring"), 0777));
	assert_exits(PIXRINGD("--quiet"), 1, "this user's alone");
	cr_assert(!rmdir(in_folder("pixring")) && !symlink(".", in_folder("pixring")));
	assert_exits(PIXRINGD("--quiet"), 1, "this user's alone");
}

Test(command, the_option_overrides_the_variable_which_overrides_the_default)
{
	const struct program by_default = serve(NULL);
	char option[100];

	setenv("PIXRING_SOCKET", in_folder("variable"), 1);
	assert_exits(ARGUMENTS("examples/quantize"), 1, "no server listens");
	snprintf(option, sizeof(option), "--socket=%s", in_folder("option"));

	const struct program by_variable = serve(NULL), by_option = serve(option);

	cr_assert_eq(status_number(NULL, "\"pid\""), by_variable.pid);
	cr_assert_eq(status_number(in_folder("option"), "\"pid\""), by_option.pid);
	cr_assert(!finish(by_default) && !finish(by_variable) && !finish(by_option));
}

Test(command, the_example_runs_on_the_engine)
{
	setenv("PIXRING_SOCKET", shared_socket(), 1);
	assert_exits(ARGUMENTS("examples/quantize"), 0, "0 128 128 192\n");
}

static void assert_notified(int manager, const char *state)
{
	char heard[32] = "";

	cr_assert(becomes_readable(manager, PATIENCE_NS) &&
		  read(manager, heard, sizeof(heard) - 1) > 0);
	cr_assert_str_eq(heard, state);
}

Test(command, a_service_manager_hears_ready_and_stopping_at_a_path_or_an_abstract_name)
{
	for (int abstract = 0; abstract < 2; abstract++) {
		const int manager = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
		struct sockaddr_un address = { AF_UNIX, "@" };

		strcpy(address.sun_path + abstract, in_folder("notify"));
		setenv("NOTIFY_SOCKET", address.sun_path, 1);

		const socklen_t size = SUN_LEN(&address);

		address.sun_path[0] *= !abstract;
		cr_assert_eq(bind(manager, (struct sockaddr *)&address, size), 0);

		const struct program server = start(PIXRINGD("--quiet"));

		assert_notified(manager, "READY=1");
		cr_assert_eq(status_number(in_folder("pixring/socket"), "\"pid\""), server.pid);
		cr_assert(finish(server) == 0 && !*errors);
		assert_notified(manager, "STOPPING=1");
	}
}

/* The server is frozen until the signal is pending, so all the work is still to do. */
static void assert_finishes_work(struct server *server, int signal)
{
	struct pixring_completion done;
	struct traffic traffic;

	traffic_open(&traffic, (struct traffic_plan){ .socket = server->socket,
						      .depth = 256,
						      .large_one_in = 50 });
	pixring_free(traffic.ring, must_alloc(traffic.ring, 32 << 20));
	child_freeze(server->pid);
	traffic_fill(&traffic);
	kill(server->pid, signal);
	cr_assert_eq(server_wait(server, SIGCONT), 0);
	cr_assert_neq(access(server->socket, F_OK), 0);

	traffic_drain(&traffic);
	assert_fails(pixring_wait(traffic.ring, &done, 1, PATIENCE_NS), -ECONNRESET, "stopped");
	pixring_close(traffic.ring);
	server_stop(server);
}

Test(command, sigterm_finishes_accepted_work)
{
	struct server server = { 0 };

	on_gpu_only_as("auto");
	server_start(&server, NULL);
	assert_finishes_work(&server, SIGTERM);
}

Test(command, sigint_finishes_accepted_work)
{
	struct server server = { 0 };

	server_start(&server, ON_CPU, NULL);
	assert_finishes_work(&server, SIGINT);
}
