/* What the kernels that spread an image over the GPU share. */
#ifndef GPU_OPS_GRID_CUH
#define GPU_OPS_GRID_CUH

#include <algorithm>

#include "gpu/operation.h"
#include "gpu/ops/values.cuh"
#include "gpu/ops/warp.cuh"
#include "shm/image.h"

/* One block of these, at 64 registers a thread, is what the resident grid leaves room for. */
constexpr uint32_t GRID_THREADS = 512;

#define GRID_KERNEL static __global__ __launch_bounds__(GRID_THREADS, 2)
#define LISTED(...)                                                                                \
	{                                                                                          \
		(const void *)__VA_ARGS__, GRID_THREADS, 0                                         \
	}
#define WITH_COUNT(list) list, sizeof(list) / sizeof(*list)

__host__ __device__ inline uint64_t divide_up(uint64_t dividend, uint64_t divisor)
{
	return (dividend + divisor - 1) / divisor;
}

inline bool has_8_bits(const pixring_job *job)
{
	return job->input.type == PIXRING_U8;
}

/* How many blocks share `bytes` of pixels: two for each multiprocessor, while that gives every
 * thread from 1 to 16 chunks. More would spend their time setting up; fewer would run for long. */
inline uint32_t blocks_for(const launch *launch, uint64_t bytes)
{
	const uint64_t most = divide_up(bytes, GRID_THREADS * CHUNK_BYTES);

	return std::clamp<uint64_t>(2 * launch->multiprocessors, divide_up(most, 16), most);
}

/* Calls `use(index, values, bytes)` for this thread's chunks of a packed image, of which each block
 * takes one stretch. Only the image's last chunk has fewer `bytes` than CHUNK_BYTES. */
template <class Use>
__device__ inline void for_each_grid_chunk(const pixring_image &image, Use use)
{
	constexpr uint32_t IN_FLIGHT = 4;
	const uint4 *chunks = (const uint4 *)image.data;
	const uint32_t whole = image_bytes(&image) / CHUNK_BYTES;
	const uint32_t rest = image_bytes(&image) % CHUNK_BYTES;
	const uint32_t stretch = (whole / (gridDim.x * WARP) + 1) * WARP;
	const uint32_t end = min(whole, (blockIdx.x + 1) * stretch);

	for (uint32_t first = blockIdx.x * stretch + threadIdx.x; first < end;
	     first += IN_FLIGHT * GRID_THREADS) {
		uint4 loaded[IN_FLIGHT];

#pragma unroll
		for (uint32_t i = 0; i < IN_FLIGHT; i++)
			loaded[i] = chunks[min(first + i * GRID_THREADS, end - 1)];
#pragma unroll
		for (uint32_t i = 0; i < IN_FLIGHT; i++)
			if (first + i * GRID_THREADS < end)
				use(first + i * GRID_THREADS, loaded[i], CHUNK_BYTES);
	}
	if (rest && blockIdx.x == gridDim.x - 1 && threadIdx.x == 0)
		use(whole, chunks[whole], rest);
}

/* Each chunk of the output becomes `map(values)` of the input's. */
template <class Map>
__device__ inline void map_grid_chunks(const pixring_job &job, Map map)
{
	for_each_grid_chunk(job.input, [&](uint32_t index, const uint4 &values, uint32_t) {
		((uint4 *)job.output.data)[index] = map(values);
	});
}

/* Threads that add up together: here, a block of whole warps. */
struct block_team {
	const uint32_t size = blockDim.x, rank = threadIdx.x;

	/* The sum of the values of the threads before this one, and of all. */
	__device__ uint32_t sum_before(uint32_t value, uint32_t &total) const
	{
		__shared__ uint32_t warp_totals[GRID_THREADS / WARP];
		const uint32_t lane = rank % WARP, running = warp_running_sum(value);

		if (lane == WARP - 1)
			warp_totals[rank / WARP] = running;
		__syncthreads();

		const uint32_t theirs = lane < size / WARP ? warp_totals[lane] : 0;

		__syncthreads();
		total = warp_sum(theirs);
		return warp_sum(lane < rank / WARP ? theirs : 0) + running - value;
	}
};

#endif
