/* A run through a server, with a process for each producer. */
#ifndef BENCH_PROCESSES_H
#define BENCH_PROCESSES_H

#include "producers/bench/summary.h"

/* Asks the server what it is. Exits if none answers. */
void server_describe(const char *socket, struct setting *setting);

/* `tallies` is memory that forked children share. Returns false if a producer could not start or
 * died, once standard error has the cause. */
bool processes_run(const struct options *options, const struct workload *workload, bool crowded,
		   struct tally *tallies);

#endif
