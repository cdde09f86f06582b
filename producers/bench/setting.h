/* What serves a run's requests. */
#ifndef PRODUCERS_BENCH_SETTING_H
#define PRODUCERS_BENCH_SETTING_H

#include "producers/bench/options.h"

struct setting {
	char engine[16], device[256], request_memory[8];
	uint32_t blocks, threads;
	bool crowded; /* the threads that would spin outnumber the cores */
};

struct setting setting_of_engine(const struct engine *engine, const struct options *options);

/* Asks the server at the options' socket. Exits if none answers. */
struct setting setting_of_server(const struct options *options);

#endif
