/* What a run found, as a table or as JSON. */
#ifndef BENCH_SUMMARY_H
#define BENCH_SUMMARY_H

#include "producers/bench/generator.h"

/* What served the requests. */
struct setting {
	char engine[16], device[256], request_memory[8];
	uint32_t blocks, threads;
	bool crowded;
};

/* Takes one tally for each producer, or one for a run in this process. Returns the exit status. */
int summary_print(const struct options *options, const struct setting *setting,
		  const struct workload *workload, const struct tally *tallies);

#endif
