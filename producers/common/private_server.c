#include "producers/common/private_server.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* In the child. dup() gives descriptors that survive the exec. */
static _Noreturn void exec_server(const char *socket, int ready, int lifeline,
				  const char *const *options)
{
	char ready_option[32], lifeline_option[32], self[PATH_MAX] = "", *beside;
	size_t count = 0;

	while (options[count])
		count++;

	const char *fixed[] = { "pixringd", "--quiet",    "--remove-folder", "--socket",
				socket,     ready_option, lifeline_option };
	const char *argv[sizeof(fixed) / sizeof(*fixed) + count + 1];

	snprintf(ready_option, sizeof(ready_option), "--ready-fd=%d", dup(ready));
	snprintf(lifeline_option, sizeof(lifeline_option), "--lifeline-fd=%d", dup(lifeline));
	memcpy(mempcpy(argv, fixed, sizeof(fixed)), options, (count + 1) * sizeof(*options));

	setsid(); /* Ctrl-C is for the program; the server follows by its lifeline */
	if (readlink("/proc/self/exe", self, sizeof(self) - 1) > 0 &&
	    asprintf(&beside, "%s/pixringd", dirname(self)) > 0)
		execv(beside, (char **)argv);
	execvp("pixringd", (char **)argv);
	warn("cannot run pixringd from beside this program or from PATH");
	_exit(1);
}

static int launch(struct private_server *server, const char *const *options)
{
	int ready[2], lifeline[2];
	char newline;

	if (pipe2(ready, O_CLOEXEC) || pipe2(lifeline, O_CLOEXEC) || (server->pid = fork()) < 0) {
		warn("cannot start a private pixringd");
		return -EAGAIN;
	}
	if (!server->pid)
		exec_server(server->socket, ready[1], lifeline[0], options);
	close(ready[1]);
	close(lifeline[0]);
	server->lifeline = lifeline[1];

	ssize_t got = TEMP_FAILURE_RETRY(read(ready[0], &newline, 1));

	close(ready[0]);
	if (got == 1)
		return 0;
	private_server_stop(server);
	warnx("the private pixringd did not start");
	return -EIO;
}

int private_server_start(struct private_server *server, const char *const *options)
{
	const char *temporary = getenv("TMPDIR");
	char folder[PATH_MAX - sizeof("/socket")];

	/* A socket's whole path has at most 107 bytes. */
	if (!temporary || !*temporary || strlen(temporary) + strlen("/pixring-XXXXXX/socket") > 107)
		temporary = P_tmpdir;
	snprintf(folder, sizeof(folder), "%s/pixring-XXXXXX", temporary);
	if (!mkdtemp(folder)) {
		warn("cannot make a folder for a private pixringd in %s (set TMPDIR)", temporary);
		return -EIO;
	}
	snprintf(server->socket, sizeof(server->socket), "%s/socket", folder);

	int status = launch(server, options);

	if (status)
		rmdir(folder);
	return status;
}

int private_server_stop(struct private_server *server)
{
	int status = -1;

	close(server->lifeline);
	TEMP_FAILURE_RETRY(waitpid(server->pid, &status, 0));
	return status ? -EIO : 0;
}
