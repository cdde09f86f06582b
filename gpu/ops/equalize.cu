/* equalize: a table from the running counts. Equals reference_equalize(). */
#include "gpu/ops/tone_block.cuh"
#include "gpu/ops/values.cuh"

struct equalize_level {
	uint32_t top;

	__device__ equalize_level(const pixring_job &job) : top(top_value(job.input))
	{
	}

	/* Entries below the lowest value are nonsense, and no pixel looks them up. */
	__device__ uint32_t operator()(uint32_t v, uint32_t cumulative, uint32_t lowest_count,
				       uint32_t pixels) const
	{
		if (lowest_count == pixels)
			return v;

		const float scale = (float)top / (float)(pixels - lowest_count);

		return min(__float2uint_rn((float)(cumulative - lowest_count) * scale), top);
	}
};

__device__ inline int equalize_block(const pixring_job &job, void *shared, pixring_result &)
{
	tone_block<equalize_level>(job, shared);
	return 0;
}

#ifndef BLOCK_LANE_ONLY
#include "gpu/ops/tone_grid.cuh"

const gpu_operation gpu_equalize = tone_operation<equalize_level>();
#endif
