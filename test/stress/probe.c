#include "test/stress/probe.h"

#include "reference/reference.h"

#define SIDE 64
#define PIXELS ((size_t)SIDE * SIDE)

static void time_requests(struct probe *probe, const char *socket)
{
	struct pixring *ring = require_connection((struct pixring_options){ .socket = socket });
	uint8_t *input = must_alloc(ring, PIXELS), *output = must_alloc(ring, PIXELS);
	uint8_t right[PIXELS];
	struct pixring_request request;

	for (size_t i = 0; i < PIXELS; i++)
		input[i] = (uint8_t)rand();
	reference_quantize(view_grey(input, SIDE, SIDE), view_grey(right, SIDE, SIDE), 4, false);
	pixring_prep_quantize(&request, pixring_grey(input, SIDE, SIDE),
			      pixring_grey(output, SIDE, SIDE), 4, 0);
	require(pixring_run(ring, &request, NULL) == 0); /* wakes the server */
	store_relaxed(&probe->serving, true);

	while (!load_relaxed(&probe->stop)) {
		memset(output, 1, PIXELS);

		const int64_t start_ns = clock_ns();

		require(pixring_run(ring, &request, NULL) == 0);
		latencies_add(&probe->latencies, clock_ns() - start_ns);
		require(memcmp(output, right, PIXELS) == 0);
	}
}

struct probe *probe_start(const char *socket)
{
	struct probe *probe = shared_with_children(sizeof(*probe));

	probe->pid = in_child(time_requests(probe, socket));
	await(load_relaxed(&probe->serving));
	return probe;
}

void probe_stop(struct probe *probe)
{
	store_relaxed(&probe->stop, true);
	child_join(probe->pid);
}
