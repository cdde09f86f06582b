/* A histogram of durations, of fixed size. It is exact below 512 ns; above that each doubling has
 * 256 buckets, so a percentile is within 0.2% of a duration that was recorded. All zero is empty.
 */
#ifndef PRODUCERS_BENCH_LATENCIES_H
#define PRODUCERS_BENCH_LATENCIES_H

#include <stdint.h>

#define LATENCY_STEP_BITS 8
#define LATENCY_RANGE_BITS 42 /* over an hour; longer ones share the last bucket */
#define LATENCY_BUCKETS ((LATENCY_RANGE_BITS - LATENCY_STEP_BITS + 1) << LATENCY_STEP_BITS)

struct latencies {
	uint64_t count, min_ns, max_ns;
	double sum_ns;
	uint64_t buckets[LATENCY_BUCKETS];
};

static inline void latencies_add(struct latencies *latencies, uint64_t ns)
{
	uint64_t shift = 63 - __builtin_clzll(ns >> LATENCY_STEP_BITS | 1);
	uint64_t bucket = (shift << LATENCY_STEP_BITS) + (ns >> shift);

	latencies->buckets[bucket < LATENCY_BUCKETS ? bucket : LATENCY_BUCKETS - 1]++;
	if (!latencies->count++ || ns < latencies->min_ns)
		latencies->min_ns = ns;
	if (ns > latencies->max_ns)
		latencies->max_ns = ns;
	latencies->sum_ns += (double)ns;
}

void latencies_merge(struct latencies *into, const struct latencies *from);

/* The least duration that `per_mille` thousandths of them do not exceed; 0 if there are none. */
uint64_t latencies_percentile(const struct latencies *latencies, uint32_t per_mille);

#endif
