#include <stdlib.h>

#include "producers/bench/latencies.h"
#include "test/harness.h"

#define COUNT 10000

TestSuite(latencies, .timeout = TEST_TIMEOUT_S);

static struct latencies first, second;

static int ascending(const void *a, const void *b)
{
	return (*(const uint64_t *)a > *(const uint64_t *)b) -
	       (*(const uint64_t *)a < *(const uint64_t *)b);
}

Test(latencies, short_ones_are_exact)
{
	cr_assert_eq(latencies_percentile(&first, 500), 0);
	for (uint64_t ns = 500; ns > 0; ns--)
		latencies_add(&first, ns);
	cr_assert_eq(latencies_percentile(&first, 500), 250);
	cr_assert_eq(latencies_percentile(&first, 990), 495);
	cr_assert_eq(latencies_percentile(&first, 999), 500);
}

Test(latencies, merged_percentiles_are_within_a_500th_of_the_sorted_durations)
{
	static uint64_t durations[COUNT];
	uint64_t state = 1;
	double sum_ns = 0;

	for (int i = 0; i < COUNT; i++) {
		durations[i] = random_next(&state) >> (24 + i % 36);
		sum_ns += (double)durations[i];
		latencies_add(i % 3 ? &first : &second, durations[i]);
	}
	latencies_merge(&first, &second);
	qsort(durations, COUNT, sizeof(*durations), ascending);
	cr_assert_eq(first.min_ns, durations[0]);
	cr_assert_eq(first.max_ns, durations[COUNT - 1]);
	cr_assert_float_eq(first.sum_ns, sum_ns, 0.5);
	for (uint32_t per_mille = 1; per_mille <= 1000; per_mille++) {
		int64_t exact = (int64_t)durations[per_mille * COUNT / 1000 - 1];
		int64_t found = (int64_t)latencies_percentile(&first, per_mille);

		cr_assert_leq(llabs(found - exact), exact / 500, "at %u per mille", per_mille);
	}
}

Test(latencies, any_duration_can_be_recorded)
{
	latencies_add(&first, 7);
	latencies_add(&first, UINT64_MAX);
	latencies_merge(&first, &second);
	cr_assert_eq(first.min_ns, 7);
	cr_assert_eq(latencies_percentile(&first, 500), 7);
	cr_assert_eq(latencies_percentile(&first, 990), UINT64_MAX);
}
