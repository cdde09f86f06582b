/* A run through a server, with a process for each producer. */
#ifndef PRODUCERS_BENCH_PROCESSES_H
#define PRODUCERS_BENCH_PROCESSES_H

#include "producers/bench/generator.h"

/* `tallies` is memory that forked children share. Returns false if a producer could not start or
 * died, once standard error has the cause. */
bool processes_run(const struct options *options, const struct workload *workload, bool crowded,
		   struct tally *tallies);

#endif
