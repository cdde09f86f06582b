/* The command line. docs/man/pixring-bench.1 describes each option. */
#ifndef PRODUCERS_BENCH_OPTIONS_H
#define PRODUCERS_BENCH_OPTIONS_H

#include "gpu/engine.h"
#include "producers/bench/scene.h"

struct options {
	struct engine_config engine; /* its name is NULL for `attach` */
	const char *socket;
	uint32_t producers; /* 0: call the engine in this process */
	uint32_t idle;
	uint32_t depth; /* 0: not chosen yet */
	bool sleep, json;
	int ready_fd; /* -1: none */

	double load_per_s; /* 0: closed loop */
	bool even_arrivals;
	uint64_t requests;   /* 0: no limit */
	int64_t duration_ns; /* 0: no limit */
	int64_t warmup_ns, timeout_ns;
	uint64_t seed;

	const char *operation;
	uint32_t width, height, template_width, template_height;
	uint32_t bins, channels, bits, param;
	enum scene scene;
	bool fresh;
};

extern const char *const scene_names[];

/* Exits after --help, --version or wrong usage. */
void options_parse(struct options *options, int argc, char **argv);

_Noreturn void usage_error(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
