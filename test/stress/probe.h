/* A process that keeps one 64 x 64 request in flight, checks each answer and times it. */
#ifndef TEST_STRESS_PROBE_H
#define TEST_STRESS_PROBE_H

#include "producers/bench/latencies.h"
#include "test/process.h"

struct probe {
	pid_t pid;
	bool serving, stop;
	struct latencies latencies; /* to be read after probe_stop() */
};

/* Returns once it is being served. */
struct probe *probe_start(const char *socket);
void probe_stop(struct probe *probe);

#endif
