#include "test/peers/peer.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "producers/bench/scene.h"
#include "server/reference_job.h"

static _Alignas(CACHE_PAIR) uint8_t inputs[SAMPLES][PIXELS], answers[SAMPLES][PIXELS];

int64_t peer_start(int argc, char **argv)
{
	double seconds = argc == 2 ? strtod(argv[1], NULL) : 0;
	uint64_t state = 1;

	if (!(seconds > 0 && seconds <= 60))
		errx(2, "give one argument: the seconds to spend on each row, up to 60");
	for (int i = 0; i < SAMPLES; i++) {
		struct pixring_job job = {
			.input = { inputs[i], SIDE, SIDE, SIDE, PIXRING_U8, 1, 8, 0 },
			.output = { answers[i], SIDE, SIDE, SIDE, PIXRING_U8, 1, 8, 0 },
			.params.quantize.levels = LEVELS,
			.operation = PIXRING_QUANTIZE,
		};

		scene_draw(&job.input, SCENE_RANDOM, &state);
		if (reference_run_job(&job, &(union pixring_result){ 0 }))
			errx(1, "no memory for the reference to run");
	}
	setlinebuf(stdout);
	puts("name,workers,depth,p50_us,p99_us,throughput_per_s");
	return (int64_t)(seconds * SECOND);
}

const uint8_t *sample_input(uint64_t sample)
{
	return inputs[sample % SAMPLES];
}

void sample_check(uint64_t sample, const uint8_t *output)
{
	if (memcmp(output, answers[sample % SAMPLES], sizeof(*answers)) != 0)
		errx(1, "a result differs from the reference");
}

void peer_print(const char *name, uint32_t workers, uint32_t depth,
		const struct latencies *latencies, double images_per_s)
{
	printf("%s,%u,%u,", name, workers, depth);
	if (latencies)
		printf("%.3f,%.3f", (double)latencies_percentile(latencies, 500) / MICROSECOND,
		       (double)latencies_percentile(latencies, 990) / MICROSECOND);
	else
		printf(",");
	printf(images_per_s ? ",%.0f\n" : ",\n", images_per_s);
}
