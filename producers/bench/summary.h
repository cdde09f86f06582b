/* What a run found, as a table or as JSON. */
#ifndef PRODUCERS_BENCH_SUMMARY_H
#define PRODUCERS_BENCH_SUMMARY_H

#include "producers/bench/generator.h"
#include "producers/bench/setting.h"

/* Takes one tally for each producer, or one for a run in this process. Returns the exit status. */
int summary_print(const struct options *options, const struct setting *setting,
		  const struct workload *workload, const struct tally *tallies);

#endif
