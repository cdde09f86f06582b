/* Where a generator's requests go: to an engine in this process, or through libpixring to a server.
 * A port has `depth` buffers, and a request is known by its buffer's number. Opening one exits on
 * failure, with the cause. */
#ifndef PRODUCERS_BENCH_PORT_H
#define PRODUCERS_BENCH_PORT_H

#include "producers/bench/workload.h"

#define PORT_BATCH 32

struct port {
	/* Up to PORT_BATCH at once. Both return how many, or -1 with the cause in `failure`. */
	int (*submit)(struct port *port, const uint32_t *buffers, uint32_t count);
	/* May sleep, if the port is one that does, for up to `may_sleep_ns`. */
	int (*collect)(struct port *port, struct pixring_completion *completions, uint32_t count,
		       int64_t may_sleep_ns);
	/* As an engine's. May be NULL. */
	const char *(*tend)(struct port *port, int64_t now_ns);
	/* With nothing in flight. */
	void (*close)(struct port *port);

	uint8_t *memory; /* the buffers, one after another */
	bool crowded;    /* there are too few cores to spin on */
	const char *failure;
};

struct port *engine_port_open(struct engine *engine, const struct options *options,
			      const struct workload *workload, bool crowded);
struct port *server_port_open(const struct options *options, const struct workload *workload,
			      bool crowded);

#endif
