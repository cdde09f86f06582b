/* A batched binary search. The input is a row of keys and the operand a sorted row of values, both
 * of int32. The output gives each key's first index among the values, or -1, and result.u32[0]
 * counts the keys that were found.
 *
 * Each step of a search would wait for the link, but all searches begin with the same steps. So the
 * block first gathers evenly spaced values, the top of the tree, in shared memory. */
#include <pixring_operation.cuh>

constexpr uint32_t TOP = 4096;

/* The first index in [low, high) whose value is not below the key; `high` if there is none. It ends
 * and stays in range even if the values are not sorted, or change. */
__device__ uint32_t lower_bound(const int32_t *values, uint32_t low, uint32_t high, int32_t key)
{
	while (low < high) {
		const uint32_t middle = (low + high) / 2;

		if (values[middle] < key)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

__device__ int search(const pixring_job &job, void *shared, pixring_result &result)
{
	const int32_t *keys = pixring_row<int32_t>(job.input, 0);
	const int32_t *values = pixring_row<int32_t>(job.operand, 0);
	const uint32_t count = job.operand.width;
	const uint32_t step = (count + TOP - 1) / TOP, runs = (count + step - 1) / step;
	int32_t *last = (int32_t *)shared; /* of each run of `step` values */

	if (job.input.height != 1 || job.operand.height != 1)
		return -PIXRING_EINVAL;
	for (uint32_t run = threadIdx.x; run < runs; run += blockDim.x)
		last[run] = values[min((run + 1) * step, count) - 1];
	__syncthreads();

	for (uint32_t i = threadIdx.x; i < job.input.width; i += blockDim.x) {
		const int32_t key = keys[i];
		const uint32_t run = lower_bound(last, 0, runs, key);
		const uint32_t end = min((run + 1) * step, count) - 1;
		const uint32_t at = lower_bound(values, min(run * step, end), end, key);
		const bool found = run < runs && (at == end ? last[run] : values[at]) == key;

		pixring_row<int32_t>(job.output, 0)[i] = found ? (int32_t)at : -1;
		if (found)
			atomicAdd(&result.u32[0], 1);
	}
	return 0;
}

PIXRING_OPERATION(search, .input = { .types = PIXRING_TAKES(I32), .max_pixels = 1 << 16 },
		  .operand = { PIXRING_TAKES(I32) },
		  .output = { PIXRING_TAKES(I32), PIXRING_SAME_SIZE }, .in_place = true,
		  .shared_bytes = TOP * sizeof(int32_t))
