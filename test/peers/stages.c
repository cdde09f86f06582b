/* Splits the round trip of one 64 x 64 quantize into stages, for each placement of the requests.
 * Prints medians as CSV. */
#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>

#include "pixring.h"
#include "producers/bench/latencies.h"
#include "producers/bench/scene.h"
#include "server/engines.h"
#include "shm/clock.h"

#define SIDE 64
#define PIXELS ((size_t)SIDE * SIDE)
#define ROUNDS 20000
#define CALIBRATION_NS 2000000

static const char *const block_stages[] = { "block: fetch the pixels", "block: count",
					    "block: scan and make the table",
					    "block: look up and store", "block: release fence" };

#define BLOCK_STAGES (sizeof(block_stages) / sizeof(*block_stages))

static double take_median(struct latencies *latencies)
{
	const uint64_t median = latencies_percentile(latencies, 500);

	*latencies = (struct latencies){ 0 };
	return (double)median;
}

/* Returns how long enqueue() took. */
static int64_t round_trip(struct engine *engine, const struct task *task, struct outcome *outcome)
{
	const int64_t start_ns = clock_ns();

	if (!engine->enqueue(engine, task))
		errx(1, "an empty engine is full");

	const int64_t enqueue_ns = clock_ns() - start_ns;

	for (uint32_t spins = 1; !engine->dequeue(engine, outcome); spins++) {
		const char *fault = spins % 65536 ? NULL : engine->tend(engine, clock_ns());

		if (fault)
			errx(1, "%s", fault);
	}
	return enqueue_ns;
}

static struct task make_task(const struct engine *engine, uint8_t *pixels)
{
	struct task task = { .job = { .input = pixring_grey(pixels, SIDE, SIDE),
				      .output = pixring_grey(pixels + PIXELS, SIDE, SIDE),
				      .params.quantize.levels = 4,
				      .operation = PIXRING_QUANTIZE } };

	if (check_job(&engine->catalogue, &task.job, &task.work_ns))
		errx(1, "the job is refused");
	return task;
}

static void print_stages(const char *placement, struct engine *engine, uint8_t *pixels)
{
	static struct latencies whole, enqueue, cycles[BLOCK_STAGES];
	const struct task quantize = make_task(engine, pixels);
	struct task timed = quantize;
	struct outcome outcome;

	timed.job.operation = PIXRING_FIRST_LOADED; /* stages_kernel.cu */
	for (int round = 0; round < ROUNDS; round++) {
		const int64_t start_ns = clock_ns();
		const int64_t enqueue_ns = round_trip(engine, &quantize, &outcome);

		latencies_add(&whole, clock_ns() - start_ns);
		latencies_add(&enqueue, enqueue_ns);
	}
	for (int round = 0; round < ROUNDS; round++) {
		round_trip(engine, &timed, &outcome);
		for (size_t i = 0; i < BLOCK_STAGES; i++)
			latencies_add(&cycles[i], outcome.result.u32[i]);
	}
	timed.job.params.u32[7] = CALIBRATION_NS;
	round_trip(engine, &timed, &outcome);

	const double cycle_ns = (double)CALIBRATION_NS / outcome.result.u32[0];
	const double whole_ns = take_median(&whole), enqueue_ns = take_median(&enqueue);
	double rest_ns = whole_ns - enqueue_ns;

	printf("%s,host: write the request,%.2f\n", placement, enqueue_ns / 1e3);
	for (size_t i = 0; i < BLOCK_STAGES; i++) {
		const double ns = take_median(&cycles[i]) * cycle_ns;

		printf("%s,%s,%.2f\n", placement, block_stages[i], ns / 1e3);
		rest_ns -= ns;
	}
	printf("%s,the rest: request and response cross the link,%.2f\n", placement, rest_ns / 1e3);
	printf("%s,whole round trip in-process,%.2f\n", placement, whole_ns / 1e3);
}

int main(void)
{
	struct engine_config config = { .name = "auto" };
	const struct span memory = { mmap(NULL, 2 * PIXELS, PROT_READ | PROT_WRITE,
					  MAP_SHARED | MAP_ANONYMOUS, -1, 0),
				     2 * PIXELS };
	uint64_t seed = 1;

	if (memory.base == MAP_FAILED)
		err(1, "mmap");
	for (size_t i = 0; i < PIXELS; i++)
		memory.base[i] = (uint8_t)scene_random(&seed);

	puts("placement,stage,us");
	for (int in_gpu = 0; in_gpu < 2; in_gpu++) {
		struct complaint why;
		struct engine *engine;

		config.requests_in_gpu = in_gpu;

		int status = engine_open(&engine, &config, &why);

		if (status == -ENOENT && in_gpu) {
			warnx("%s", why.text);
			break;
		}
		if (status || engine->pin(engine, memory, &why))
			errx(1, "%s", why.text);
		print_stages(in_gpu ? "gpu" : "host", engine, memory.base);
		engine->unpin(engine, &memory, 1);
		engine->close(engine);
	}
	return 0;
}
