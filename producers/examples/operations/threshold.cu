#include <pixring_operation.cuh>

/* A pixel becomes 255 if it is at least the first parameter, and otherwise 0. */
__device__ int threshold(const pixring_job &job, void *shared, pixring_result &result)
{
	const uint32_t level = job.params.u32[0];

	if (level > 255)
		return -PIXRING_ERANGE;
	pixring_map<uint8_t>(job.input, job.output, [=](uint8_t v) { return v < level ? 0 : 255; });
	return 0;
}

PIXRING_OPERATION(threshold, .input = { PIXRING_TAKES(U8) },
		  .output = { PIXRING_TAKES(U8), PIXRING_SAME_SIZE }, .in_place = true)
