/* Times what producers feel of others' faults, and prints `figure,us`: a small request's longest
 * pause while memory is unpinned, and how soon each way of waiting learns of the server's death. */
#include <err.h>
#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/wait.h>

#include "producers/common/private_server.h"
#include "test/stress/probe.h"

#define GIBIBYTE ((size_t)1 << 30)
#define SMALL_PRODUCERS 256

enum manner {
	WAITING,
	POLLING,
	EPOLLING,
	MANNERS
};

static struct private_server server;

static void print_figure(const char *name, int64_t ns)
{
	printf("%s,%.1f\n", name, (double)ns / MICROSECOND);
	fflush(stdout);
}

static struct pixring *producer_holding(size_t bytes)
{
	struct pixring *ring =
		require_connection((struct pixring_options){ .socket = server.socket });

	must_alloc(ring, bytes);
	return ring;
}

/* With no producers to leave, this is the floor: what the machine's own noise gives. */
static void time_unpinning(const char *figure, unsigned producers, size_t bytes_each)
{
	struct pixring *rings[SMALL_PRODUCERS];

	census_take(server.socket, 0);
	for (unsigned i = 0; i < producers; i++)
		rings[i] = producer_holding(bytes_each);

	const int64_t held_bytes = status_number(server.socket, "pinned_bytes");
	struct probe *probe = probe_start(server.socket);
	const int64_t probe_bytes = status_number(server.socket, "pinned_bytes") - held_bytes;

	for (unsigned i = 0; i < producers; i++)
		pixring_close(rings[i]);
	/* The probe's process maps these segments too; that keeps no pin. */
	census_take(server.socket, probe_bytes);
	probe_stop(probe);
	print_figure(figure, (int64_t)probe->latencies.max_ns);
}

static int collect(struct pixring *ring, enum manner manner, int epoll)
{
	struct pixring_completion done;
	struct epoll_event event;
	int count;

	do {
		if (manner == EPOLLING && pixring_arm(ring) == 0)
			epoll_wait(epoll, &event, 1, -1);
		count = manner == WAITING ? pixring_wait(ring, &done, 1, PATIENCE_NS)
					  : pixring_poll(ring, &done, 1);
	} while (!count);
	return count < 0 ? count : done.status;
}

/* Sets `*when_ns` to -1 while it is served, and then to the time of its error. */
static void work_until_error(enum manner manner, int64_t *when_ns)
{
	struct pixring *ring = producer_holding(0);
	const struct pixring_image image = pixring_grey(must_alloc(ring, 4096), 64, 64);
	const int epoll = epoll_create1(0);
	struct pixring_request request;
	int status = 0;

	epoll_ctl(epoll, EPOLL_CTL_ADD, pixring_fd(ring),
		  &(struct epoll_event){ .events = EPOLLIN });
	pixring_prep_invert(&request, image, image);
	while (!status) {
		pixring_submit(ring, &request, 1);
		status = collect(ring, manner, epoll);
		store_relaxed(when_ns, status ? clock_ns() : -1);
	}
	require(status == -ECONNRESET);
}

/* The server dies with 1 GiB pinned, which makes it slower to go. */
static void time_death(void)
{
	static const char *const figures[] = { "server_killed_waiting", "server_killed_polling",
					       "server_killed_epolling" };
	int64_t *when_ns = shared_with_children(MANNERS * sizeof(*when_ns));
	struct pixring *holder = producer_holding(GIBIBYTE);
	pid_t children[MANNERS];

	for (int manner = 0; manner < MANNERS; manner++) {
		children[manner] = in_child(work_until_error(manner, &when_ns[manner]));
		await(load_relaxed(&when_ns[manner]));
	}

	const int64_t killed_ns = clock_ns();

	child_kill(server.pid);
	print_figure("server_killed_until_gone", clock_ns() - killed_ns);
	for (int manner = 0; manner < MANNERS; manner++) {
		child_join(children[manner]);
		print_figure(figures[manner], when_ns[manner] - killed_ns);
	}
	pixring_close(holder);
	remove_folder(dirname(server.socket));
}

int main(int argc, char **argv)
{
	char *programs;

	if (argc > 1 && strcmp(argv[1], "--engine") != 0)
		errx(2, "usage: fault-timings [--engine NAME [pixringd's other options]]");
	/* This program lies in the build's test/, and the server one folder up. */
	require(asprintf(&programs, "%s/..", dirname(argv[0])) > 0);
	setenv("PATH", programs, 1);
	free(programs);
	if (private_server_start(&server, (const char *const *)argv + 1))
		return 1;

	puts("figure,us");
	time_unpinning("longest_pause_undisturbed", 0, 0);
	time_unpinning("longest_pause_unpinning_1_gib", 1, GIBIBYTE);
	time_unpinning("longest_pause_unpinning_256_producers", SMALL_PRODUCERS, 0);
	time_death();
	return 0;
}
