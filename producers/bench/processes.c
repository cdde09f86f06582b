#include "producers/bench/processes.h"

#include <err.h>
#include <errno.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shm/clock.h"

/* A barrier is a pipe, which ends when every process has either arrived or died. */
static void barrier_wait(const int barrier[2])
{
	char nothing;

	close(barrier[1]);
	TEMP_FAILURE_RETRY(read(barrier[0], &nothing, 1));
	close(barrier[0]);
}

/* When the last producer became ready, or 0 if one never did. */
static int64_t common_start_ns(const struct tally *tallies, uint32_t count)
{
	int64_t start_ns = 0;

	for (uint32_t i = 0; i < count; i++) {
		if (!tallies[i].ready_ns)
			return 0;
		start_ns = MAX(start_ns, tallies[i].ready_ns);
	}
	return start_ns;
}

/* Arriving and leaving make the server pin and unpin, so nobody does either while others run. */
static _Noreturn void produce(const struct options *options, const struct workload *workload,
			      bool crowded, struct tally *tallies, uint32_t index,
			      const int start[2], const int finish[2])
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	prctl(PR_SET_TIMERSLACK, 1);

	struct port *port = server_port_open(options, workload, crowded);
	struct generator *generator =
		generator_make(port, options, workload, index, &tallies[index]);

	tallies[index].ready_ns = clock_ns();
	barrier_wait(start);

	int64_t start_ns = common_start_ns(tallies, options->producers);

	if (start_ns)
		generator_run(generator, start_ns);
	barrier_wait(finish);
	generator_finish(generator);
	port->close(port);
	_exit(0);
}

static bool reap(pid_t child)
{
	int status = -1;

	TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
	if (WIFSIGNALED(status))
		warnx("producer %d died: %s", child, strsignal(WTERMSIG(status)));
	return !status;
}

bool processes_run(const struct options *options, const struct workload *workload, bool crowded,
		   struct tally *tallies)
{
	struct pixring *idle[options->idle + 1];
	pid_t children[options->producers];
	int start[2], finish[2];
	bool all_ran = true;

	for (uint32_t i = 0; i < options->idle; i++)
		if (pixring_connect(&idle[i],
				    &(struct pixring_options){ .socket = options->socket }))
			errx(1, "%s", pixring_error());
	if (pipe(start) || pipe(finish))
		err(1, "cannot make a pipe");
	for (uint32_t i = 0; i < options->producers; i++) {
		children[i] = fork();
		if (children[i] < 0)
			err(1, "cannot start producer %u", i + 1);
		if (!children[i])
			produce(options, workload, crowded, tallies, i, start, finish);
	}
	barrier_wait(start);
	generators_announce(options);
	barrier_wait(finish);
	for (uint32_t i = 0; i < options->producers; i++)
		all_ran &= reap(children[i]);
	for (uint32_t i = 0; i < options->idle; i++)
		pixring_close(idle[i]);
	return all_ran;
}
