/* Counting across the grid. A block counts in shared memory, where even a warp's worth of equal
 * keys is cheap, and adds what it found to the totals in GPU memory once. */
#ifndef GPU_OPS_TALLY_CUH
#define GPU_OPS_TALLY_CUH

#include "gpu/ops/grid.cuh"

constexpr uint32_t TALLY_WORDS = 7168; /* 28 KiB fit beside the resident grid on every GPU */

/* One thread for every four words. */
GRID_KERNEL void tally_clear(uint32_t *totals, uint32_t count, uint64_t *also)
{
	const uint32_t first = 4 * (blockIdx.x * GRID_THREADS + threadIdx.x);

	if (first < count)
		*(uint4 *)&totals[first] = {};
	if (first == 0 && also)
		*also = 0;
}

/* Zeroes the totals, and one more word if `also` is set. */
inline void tally_queue_clear(const launch *launch, uint32_t *totals, uint32_t count,
			      uint64_t *also = nullptr)
{
	tally_clear<<<divide_up(count, 4 * GRID_THREADS), GRID_THREADS, 0, launch->stream>>>(
		totals, count, also);
}

template <class Walk>
__device__ inline void tally_every_key(uint32_t *totals, uint32_t keys, uint32_t *counts, Walk walk)
{
	for (uint32_t key = threadIdx.x; key < keys; key += blockDim.x)
		counts[key] = 0;
	__syncthreads();
	walk([&](uint32_t key) { atomicAdd(&counts[key], 1); });
	__syncthreads();
	for (uint32_t key = threadIdx.x; key < keys; key += blockDim.x)
		if (counts[key])
			atomicAdd(&totals[key], counts[key]);
}

/* With more keys than counters, a counter belongs to the first key that hashes to it, and other
 * keys go straight to the totals. Common keys tend to come first, and they are the ones that would
 * queue up at one address there. */
template <class Walk>
__device__ inline void tally_common_keys(uint32_t *totals, uint32_t *words, Walk walk)
{
	constexpr uint32_t SLOTS = TALLY_WORDS / 2, NOBODY = ~0u, GOLDEN_RATIO = 0x9e3779b9;
	uint32_t *counts = words, *owners = words + SLOTS;

	for (uint32_t slot = threadIdx.x; slot < SLOTS; slot += blockDim.x) {
		counts[slot] = 0;
		owners[slot] = NOBODY;
	}
	__syncthreads();
	walk([&](uint32_t key) {
		const uint32_t slot = __umulhi(key * GOLDEN_RATIO, SLOTS);
		uint32_t owner = *(volatile uint32_t *)&owners[slot];

		if (owner == NOBODY)
			owner = atomicCAS(&owners[slot], NOBODY, key);
		if (owner == NOBODY || owner == key)
			atomicAdd(&counts[slot], 1);
		else
			atomicAdd(&totals[key], 1);
	});
	__syncthreads();
	for (uint32_t slot = threadIdx.x; slot < SLOTS; slot += blockDim.x)
		if (counts[slot])
			atomicAdd(&totals[owners[slot]], counts[slot]);
}

/* The whole block calls this. It calls `walk(count)` once in each thread, and every `count(key)`
 * that follows, for a key under `keys`, adds 1 to totals[key]. */
template <class Walk>
__device__ inline void tally(uint32_t *totals, uint32_t keys, Walk walk)
{
	__shared__ uint32_t words[TALLY_WORDS];

	if (keys <= TALLY_WORDS)
		tally_every_key(totals, keys, words, walk);
	else
		tally_common_keys(totals, words, walk);
}

#endif
