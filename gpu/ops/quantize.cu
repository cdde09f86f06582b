/* quantize: a table from the running counts. Equals reference_quantize(). */
#include "gpu/ops/tone_block.cuh"
#include "gpu/ops/values.cuh"

/* The divisions are done here, while the pixels are still on their way. */
struct quantize_level {
	uint32_t levels, highest, top, step, inverse;

	__device__ quantize_level(const pixring_job &job)
	    : levels(job.params.quantize.levels),
	      highest(job.params.quantize.flags & PIXRING_QUANTIZE_WRAP ? levels : levels - 1),
	      top(top_value(job.input)), step((top + 1) / levels),
	      inverse(0xffffffffu / (job.input.width * job.input.height))
	{
	}

	__device__ uint32_t operator()(uint32_t, uint32_t cumulative, uint32_t,
				       uint32_t pixels) const
	{
		uint32_t level = __umulhi(levels * cumulative, inverse); /* exact, or one short */

		level += levels * cumulative - level * pixels >= pixels;
		if (__umulhi(levels, pixels))
			level = (uint64_t)levels * cumulative / pixels;
		return min(level, highest) * step & top;
	}
};

__device__ inline int quantize_block(const pixring_job &job, void *shared, pixring_result &)
{
	tone_block<quantize_level>(job, shared);
	return 0;
}

#ifndef BLOCK_LANE_ONLY
#include "gpu/ops/tone_grid.cuh"

const gpu_operation gpu_quantize = tone_operation<quantize_level>();
#endif
