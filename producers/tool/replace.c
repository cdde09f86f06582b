#include "producers/tool/replace.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "producers/tool/say.h"

static mode_t new_file_mode;

/* Each side stores its own word and then reads the other's, so one of them sees both. */
static atomic_int writers, fatal_signal;

static void on_signal(int number)
{
	fatal_signal = number;
	if (!writers)
		raise(number);
}

void replace_set_up(void)
{
	static const int signals[] = { SIGINT, SIGTERM, SIGHUP };
	struct sigaction wait = { .sa_handler = on_signal, .sa_flags = SA_RESETHAND | SA_RESTART };
	struct sigaction old;
	mode_t mask = umask(0);

	umask(mask);
	new_file_mode = 0666 & ~mask;
	signal(SIGXFSZ, SIG_IGN);
	for (size_t i = 0; i < sizeof(signals) / sizeof(*signals); i++)
		if (!sigaction(signals[i], NULL, &old) && old.sa_handler != SIG_IGN)
			sigaction(signals[i], &wait, NULL);
}

/* Returns 0 or -errno. */
static int write_and_rename(const char *path, mode_t mode, const char *bytes, size_t size)
{
	char temporary[PATH_MAX + 16];
	ssize_t written = 0;

	snprintf(temporary, sizeof(temporary), "%.*s.pixring-XXXXXX", (int)(basename(path) - path),
		 path);

	int fd = mkstemp(temporary), status = 0;

	if (fd < 0)
		return -errno;
	fchmod(fd, mode); /* some file systems have no modes */
	for (; size && (written = write(fd, bytes, size)) >= 0; size -= written)
		bytes += written;
	if (written < 0)
		status = -errno;
	if (close(fd) || (!status && rename(temporary, path)))
		status = -errno;
	if (status)
		unlink(temporary);
	return status;
}

bool replace_file(const char *path, const void *bytes, size_t size)
{
	char target[PATH_MAX];
	struct stat old;
	bool exists = realpath(path, target) && !stat(target, &old);
	int status = 0;

	if (exists && !S_ISREG(old.st_mode))
		return say("%s: cannot write: it is not a regular file", path);
	if (exists && access(target, W_OK))
		return say("%s: cannot write: %s", path, strerror(errno));

	writers++;
	if (!fatal_signal)
		status = write_and_rename(exists ? target : path,
					  exists ? old.st_mode & 0777 : new_file_mode, bytes, size);
	if (!--writers && fatal_signal)
		raise(fatal_signal);
	return !status || say("%s: cannot write: %s", path, strerror(-status));
}
