/* One producer's load, and the tally of what became of it. */
#ifndef PRODUCERS_BENCH_GENERATOR_H
#define PRODUCERS_BENCH_GENERATOR_H

#include "producers/bench/latencies.h"
#include "producers/bench/port.h"

/* A request is late when the generator sends it this long after it was due, with room all along. */
#define LATE_NS 10000

struct tally {
	alignas(CACHE_PAIR) int64_t ready_ns; /* when its producer could first have started */
	/* Warm-up included. */
	uint64_t errors, mismatches, lost;
	char failure[256]; /* the cause of the first error */
	/* After warm-up. */
	uint64_t sent, late;
	double offered_per_s;
	int64_t begin_ns, end_ns;
	struct latencies latencies; /* of the requests that succeeded */
};

/* From now on SIGINT or SIGTERM, to this process or a child, ends every generator's run. Call it
 * once, before any is made. */
void generators_heed_signals(void);

/* Tells whoever asked, with --ready-fd, that the load begins. */
void generators_announce(const struct options *options);

/* Fills the port's buffers for producer number `index`. */
struct generator *generator_make(struct port *port, const struct options *options,
				 const struct workload *workload, uint32_t index,
				 struct tally *tally);

/* Warms up from `start_ns`, measures, and waits for what is in flight. An error ends it early. */
void generator_run(struct generator *generator, int64_t start_ns);

/* Checks the outputs that were left in place, and frees the generator. */
void generator_finish(struct generator *generator);

#endif
