/* The caller's own CPU as a peer: quantize, tuned, on one core and on all. Each core's images stay
 * in its cache, which is the best case. */
#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "test/peers/peer.h"

#ifdef __x86_64__
#include <immintrin.h>

/* The whole table is four registers, and one instruction looks 64 pixels up in half of it. */
__attribute__((target("avx512vbmi,avx512bw"))) static void
look_up_wide(const uint8_t *table, const uint8_t *input, uint8_t *output)
{
	__m512i parts[4];

	memcpy(parts, table, sizeof(parts));
	for (int i = 0; i < PIXELS; i += 64) {
		__m512i pixels = _mm512_loadu_si512(input + i);
		__m512i dark = _mm512_permutex2var_epi8(parts[0], pixels, parts[1]);
		__m512i light = _mm512_permutex2var_epi8(parts[2], pixels, parts[3]);

		_mm512_storeu_si512(output + i, _mm512_mask_blend_epi8(_mm512_movepi8_mask(pixels),
								       dark, light));
	}
}
#endif

static void look_up(const uint8_t *restrict table, const uint8_t *restrict input,
		    uint8_t *restrict output)
{
#ifdef __x86_64__
	if (__builtin_cpu_supports("avx512vbmi")) {
		look_up_wide(table, input, output);
		return;
	}
#endif
#pragma GCC unroll 8
	for (int i = 0; i < PIXELS; i++)
		output[i] = table[input[i]];
}

/* Four sets of counts, so that an increment seldom waits for the one before. */
static void quantize(const uint8_t *input, uint8_t *output)
{
	uint32_t counts[4][256] = { 0 }, cumulative = 0;
	uint8_t table[256];

	for (int i = 0; i < PIXELS; i += 8) {
		uint64_t eight;

		memcpy(&eight, input + i, sizeof(eight));
#pragma GCC unroll 8
		for (int k = 0; k < 8; k++)
			counts[k % 4][eight >> 8 * k & 255]++;
	}
	for (int v = 0; v < 256; v++) {
		cumulative += counts[0][v] + counts[1][v] + counts[2][v] + counts[3][v];
		table[v] = MIN(LEVELS * cumulative / PIXELS, LEVELS - 1) * (256 / LEVELS);
	}
	look_up(table, input, output);
}

struct core {
	pthread_t thread;
	int64_t stop_ns;
	struct latencies latencies;
};

static void *work(void *argument)
{
	struct core *core = argument;
	_Alignas(CACHE_PAIR) uint8_t outputs[SAMPLES][PIXELS];
	uint64_t done = 0;

	for (int64_t now_ns = clock_ns(); now_ns < core->stop_ns || done < SAMPLES; done++) {
		int64_t start_ns = now_ns;

		quantize(sample_input(done), outputs[done % SAMPLES]);
		now_ns = clock_ns();
		latencies_add(&core->latencies, now_ns - start_ns);
	}
	for (int i = 0; i < SAMPLES; i++)
		sample_check(i, outputs[i]);
	return NULL;
}

static void measure(const char *name, uint32_t count, int64_t duration_ns)
{
	struct core *cores = calloc(count, sizeof(*cores));
	struct latencies all = { 0 };
	int64_t start_ns = clock_ns();

	if (!cores)
		errx(1, "no memory");
	for (uint32_t i = 0; i < count; i++) {
		cores[i].stop_ns = start_ns + duration_ns;
		if (pthread_create(&cores[i].thread, NULL, work, &cores[i]))
			errx(1, "cannot start a thread");
	}
	for (uint32_t i = 0; i < count; i++) {
		pthread_join(cores[i].thread, NULL);
		latencies_merge(&all, &cores[i].latencies);
	}
	peer_print(name, count, 1, &all,
		   (double)all.count * SECOND / (double)(clock_ns() - start_ns));
	free(cores);
}

int main(int argc, char **argv)
{
	int64_t duration_ns = peer_start(argc, argv);
	cpu_set_t cores;

	if (sched_getaffinity(0, sizeof(cores), &cores))
		err(1, "cannot count the cores");
	measure("one CPU core", 1, duration_ns);
	measure("all CPU cores", CPU_COUNT(&cores), duration_ns);
	return 0;
}
