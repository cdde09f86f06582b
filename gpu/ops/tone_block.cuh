/* One block gives an 8-bit image new tones: it counts the values, turns the running counts into a
 * table, and looks each pixel up. quantize and equalize differ only in the table's formula,
 *
 *	uint32_t level(uint32_t v, uint32_t cumulative, uint32_t lowest_count, uint32_t pixels)
 *
 * which gets C[v], the count of the lowest value present, and N. */
#ifndef GPU_OPS_TONE_BLOCK_CUH
#define GPU_OPS_TONE_BLOCK_CUH

#include "gpu/operation.h"
#include "gpu/ops/pixels.cuh"
#include "gpu/ops/warp.cuh"

constexpr uint32_t KEPT_CHUNKS = 1536;

struct tone_shared {
	uint32_t counts[256];
	uint8_t table[256];
	uint4 kept[KEPT_CHUNKS]; /* the image's start, so that it crosses the link only once */
};

static_assert(sizeof(tone_shared) <= BLOCK_SHARED_BYTES);

__device__ inline void tone_count(uint32_t *counts, const uint4 &pixels)
{
#pragma unroll
	for (int i = 0; i < CHUNK_BYTES; i++)
		atomicAdd(&counts[byte_of(pixels, i)], 1);
}

/* Each whole warp fills 32 entries at a time. It adds up the counts below them for itself, which is
 * quicker than a barrier. A block with no whole warp leaves it all to thread 0. */
template <class Level>
__device__ inline void tone_fill_table(const uint32_t *counts, uint8_t *table, uint32_t pixels,
				       Level level)
{
	const uint32_t lane = threadIdx.x % WARP, warps = blockDim.x / WARP;

	if (!warps) {
#pragma unroll 1
		for (uint32_t v = 0, cumulative = 0, lowest_count = 0; v < 256 && !lane; v++) {
			cumulative += counts[v];
			lowest_count = lowest_count ? lowest_count : cumulative;
			table[v] = level(v, cumulative, lowest_count, pixels);
		}
		return;
	}
	if (threadIdx.x / WARP == warps)
		return;

#pragma unroll 1
	for (uint32_t v = threadIdx.x; v < 256; v += warps * WARP) {
		uint32_t below = 0, lowest = 255;

#pragma unroll
		for (int first = 256 - WARP; first >= 0; first -= WARP) {
			uint32_t count = counts[first + lane];

			below += first + lane < v ? count : 0;
			lowest = count ? first + lane : lowest;
		}
		table[v] = level(v, warp_sum(below) + warp_running_sum(counts[v]),
				 counts[warp_min(lowest)], pixels);
	}
}

/* Any size, stride and alignment. */
template <class Level>
__device__ inline void tone_any(const pixring_job &job, tone_shared &tones, Level level)
{
	const chunking chunks = chunk_anyhow(job.input, job.output);

	for (uint32_t v = threadIdx.x; v < 256; v += blockDim.x)
		tones.counts[v] = 0;
	__syncthreads();

	for_each_chunk_of(job.input, chunks, [&](const chunk &at, const uint4 &pixels) {
		if (at.index < KEPT_CHUNKS)
			tones.kept[at.index] = pixels;
		tone_count(tones.counts, pixels);
		if (at.count < CHUNK_BYTES)
			atomicSub(&tones.counts[0], CHUNK_BYTES - at.count);
	});
	__syncthreads();

	tone_fill_table(tones.counts, tones.table, job.input.width * job.input.height, level);
	__syncthreads();

	for_each_chunk(
		chunks,
		[&](const chunk &at) {
			return at.index < KEPT_CHUNKS ? tones.kept[at.index]
						      : load_chunk(job.input, at);
		},
		[&](const chunk &at, const uint4 &pixels) {
			store_chunk(job.output, at,
				    map_bytes(pixels, [&](uint32_t v) { return tones.table[v]; }));
		});
}

template <class Level>
__device__ inline void tone_block(const pixring_job &job, void *shared)
{
	tone_shared &tones = *(tone_shared *)shared;
	const uint32_t width = job.input.width, count = width * job.input.height;
	const uint64_t crooked = (uint64_t)job.input.data | (uint64_t)job.output.data | count;

	if (crooked % CHUNK_BYTES || count > blockDim.x * CHUNK_BYTES ||
	    job.input.stride != width || job.output.stride != width) {
		tone_any(job, tones, Level(job));
		return;
	}

	/* A packed, aligned image of at most one chunk a thread stays in registers. Every
	 * instruction on this path is latency, so the load goes first. */
	const bool busy = threadIdx.x * CHUNK_BYTES < count;
	const uint4 pixels = busy ? ((const uint4 *)job.input.data)[threadIdx.x] : uint4{};
	const Level level(job);

	for (uint32_t v = threadIdx.x; v < 256; v += blockDim.x)
		tones.counts[v] = 0;
	__syncthreads();
	if (busy)
		tone_count(tones.counts, pixels);
	__syncthreads();
	tone_fill_table(tones.counts, tones.table, count, level);
	__syncthreads();
	if (busy)
		((uint4 *)job.output.data)[threadIdx.x] =
			map_bytes(pixels, [&](uint32_t v) { return tones.table[v]; });
}

#endif
