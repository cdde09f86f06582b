/* invert: each thread turns a chunk at a time. Equals reference_invert(). */
#include "gpu/operation.h"
#include "gpu/ops/values.cuh"

__device__ inline uint4 invert_bytes(const uint4 &pixels)
{
	return { ~pixels.x, ~pixels.y, ~pixels.z, ~pixels.w };
}

__device__ inline int invert_block(const pixring_job &job, void *, pixring_result &)
{
	for_each_chunk_of(job.input, chunk_anyhow(job.input, job.output),
			  [&](const chunk &at, const uint4 &pixels) {
				  store_chunk(job.output, at, invert_bytes(pixels));
			  });
	return 0;
}

#ifndef BLOCK_LANE_ONLY
#include "gpu/ops/grid.cuh"

/* blocks_for() the image. */
GRID_KERNEL void invert_image(pixring_job job)
{
	const uint32_t top = top_value(job.input);
	auto invert = [&](uint32_t, uint32_t v) { return top - min(v, top); };

	map_grid_chunks(job, [&](const uint4 &pixels) {
		return top == 255 ? invert_bytes(pixels) : map_values<uint16_t>(pixels, invert);
	});
}

static cudaError_t invert_launch(const launch *launch)
{
	const uint32_t blocks = blocks_for(launch, image_bytes(&launch->job.input));

	invert_image<<<blocks, GRID_THREADS, 0, launch->stream>>>(launch->job);
	return cudaGetLastError();
}

static const kernel kernels[] = { LISTED(invert_image) };

const gpu_operation gpu_invert = { has_8_bits, nullptr, invert_launch, WITH_COUNT(kernels),
				   READS_ONCE | WRITES_ONCE };
#endif
