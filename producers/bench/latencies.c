#include "producers/bench/latencies.h"

#include <sys/param.h>

void latencies_merge(struct latencies *into, const struct latencies *from)
{
	if (!from->count)
		return;
	into->min_ns = into->count ? MIN(into->min_ns, from->min_ns) : from->min_ns;
	into->max_ns = MAX(into->max_ns, from->max_ns);
	into->count += from->count;
	into->sum_ns += from->sum_ns;
	for (uint32_t bucket = 0; bucket < LATENCY_BUCKETS; bucket++)
		into->buckets[bucket] += from->buckets[bucket];
}

static uint64_t middle_of(uint64_t bucket)
{
	uint64_t shift = MAX(bucket >> LATENCY_STEP_BITS, 1) - 1;

	return ((bucket - (shift << LATENCY_STEP_BITS)) << shift) + (UINT64_C(1) << shift) / 2;
}

uint64_t latencies_percentile(const struct latencies *latencies, uint32_t per_mille)
{
	uint64_t rank = (latencies->count * per_mille + 999) / 1000, bucket = 0;

	if (rank >= latencies->count)
		return latencies->max_ns;
	for (uint64_t seen = latencies->buckets[0]; seen < rank;)
		seen += latencies->buckets[++bucket];
	return MIN(MAX(middle_of(bucket), latencies->min_ns), latencies->max_ns);
}
