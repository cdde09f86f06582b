/* Sums across a whole warp: all 32 lanes must call these together. */
#ifndef GPU_OPS_WARP_CUH
#define GPU_OPS_WARP_CUH

#include <stdint.h>

constexpr uint32_t WARP = 32, ALL_LANES = 0xffffffff;

/* Volatile, so that what follows from it is worked out where it is needed. Worked out once, it
 * would sit in registers that a resident block does not have. */
__device__ inline uint32_t fresh_lane()
{
	uint32_t lane;

	asm volatile("mov.u32 %0, %%laneid;" : "=r"(lane));
	return lane;
}

__device__ inline uint32_t warp_sum(uint32_t value)
{
#if __CUDA_ARCH__ >= 800
	return __reduce_add_sync(ALL_LANES, value);
#else
	for (uint32_t distance = 1; distance < WARP; distance *= 2)
		value += __shfl_xor_sync(ALL_LANES, value, distance);
	return value;
#endif
}

__device__ inline uint32_t warp_min(uint32_t value)
{
#if __CUDA_ARCH__ >= 800
	return __reduce_min_sync(ALL_LANES, value);
#else
	for (uint32_t distance = 1; distance < WARP; distance *= 2)
		value = min(value, __shfl_xor_sync(ALL_LANES, value, distance));
	return value;
#endif
}

/* The sum of this lane's value and those of the lanes below it. */
__device__ inline uint32_t warp_running_sum(uint32_t value)
{
#pragma unroll
	for (uint32_t distance = 1; distance < WARP; distance *= 2) {
		uint32_t below = __shfl_up_sync(ALL_LANES, value, distance);

		if (threadIdx.x % WARP >= distance)
			value += below;
	}
	return value;
}

#endif
