/* Keeps a running server under mixed load from producers that are killed at random. Fails if any
 * result is wrong or lost, or if the server holds more at the end than after the first tenth. The
 * server must have no other producers, and be of this user, for its /proc files. */
#include <err.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>

#include "test/stress/probe.h"
#include "test/traffic.h"

#define VICTIMS 4
#define MEAN_KILL_GAP_US 20000

struct totals {
	uint64_t kills, completed[VICTIMS];
	struct latencies latencies;
};

static void work_until_killed(const char *socket, unsigned seed, uint64_t *completed)
{
	struct traffic_plan plan = { .socket = socket, .seed = seed };
	struct traffic traffic;

	plan.depth = 1 + rand_r(&seed) % 64;
	plan.large_one_in = rand_r(&seed) % 2 ? 50 : 0;
	plan.flags = rand_r(&seed) % 2 ? PIXRING_NO_SPIN : 0;
	traffic_open(&traffic, plan);
	for (const uint64_t earlier = *completed;; *completed = earlier + traffic.completed) {
		traffic_fill(&traffic);
		traffic_collect(&traffic);
	}
}

static void kill_at_random(const char *socket, int64_t until_ns, struct totals *totals)
{
	pid_t victims[VICTIMS] = { 0 };

	while (clock_ns() < until_ns) {
		const unsigned which = rand() % VICTIMS, seed = rand();

		if (victims[which]) {
			child_kill(victims[which]);
			totals->kills++;
		}
		victims[which] =
			in_child(work_until_killed(socket, seed, &totals->completed[which]));
		usleep(rand() % (2 * MEAN_KILL_GAP_US));
	}
	for (unsigned i = 0; i < VICTIMS; i++)
		if (victims[i])
			child_kill(victims[i]);
}

/* A victim may die before it misses a result, so two producers live through it all. */
static struct census soak(const char *socket, double seconds, struct totals *totals)
{
	struct probe *probe = probe_start(socket);
	struct bystander *survivor = bystander_start(
		(struct traffic_plan){ .socket = socket, .depth = 32, .large_one_in = 50 });

	kill_at_random(socket, clock_ns() + (int64_t)(seconds * SECOND), totals);
	totals->completed[0] += load_relaxed(&survivor->completed);
	bystander_stop(survivor);
	probe_stop(probe);
	latencies_merge(&totals->latencies, &probe->latencies);
	return census_take(socket, 0);
}

static void report(const struct totals *totals, struct census before, struct census after)
{
	uint64_t completed = totals->latencies.count;

	for (unsigned i = 0; i < VICTIMS; i++)
		completed += totals->completed[i];
	printf("%" PRIu64 " results checked, %" PRIu64 " producers killed\n", completed,
	       totals->kills);
	printf("bystander: %" PRIu64 " small requests, p99.9 %.1f us, worst %.1f us\n",
	       totals->latencies.count,
	       (double)latencies_percentile(&totals->latencies, 999) / MICROSECOND,
	       (double)totals->latencies.max_ns / MICROSECOND);
	census_print(stdout, "server when warm", before);
	census_print(stdout, "server at the end", after);
	fflush(stdout);
}

int main(int argc, char **argv)
{
	static const struct option options[] = { { "socket", required_argument, NULL, 's' },
						 { "seconds", required_argument, NULL, 't' },
						 { 0 } };
	const char *socket = NULL;
	double seconds = 180;

	for (int key; (key = getopt_long(argc, argv, "", options, NULL)) != -1;) {
		if (key == 's')
			socket = optarg;
		else
			seconds = key == 't' ? strtod(optarg, NULL) : 0;
	}
	if (!(seconds > 0 && seconds < 1e9) || optind < argc)
		errx(2, "usage: soak [--socket PATH] [--seconds N]");

	struct totals *totals = shared_with_children(sizeof(*totals));
	const struct census before = soak(socket, seconds * 0.1, totals);
	const struct census after = soak(socket, seconds * 0.9, totals);

	report(totals, before, after);
	census_require_no_growth(before, after);
	return 0;
}
