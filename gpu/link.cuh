/* All memory ordering in device code goes through these. "System" reaches the host; "device" only
 * other blocks. The link has no atomic read-modify-write, and none is needed. */
#ifndef GPU_LINK_CUH
#define GPU_LINK_CUH

#include <stdint.h>

/* Also drops what this multiprocessor has cached, so later plain loads see rewritten pixels. */
__device__ inline uint64_t load_acquire_system(const uint64_t *word)
{
	uint64_t value;

	asm volatile("ld.acquire.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
	return value;
}

__device__ inline void store_release_system(uint64_t *word, uint64_t value)
{
	asm volatile("st.release.sys.global.u64 [%0], %1;" ::"l"(word), "l"(value) : "memory");
}

__device__ inline uint64_t load_relaxed_system(const uint64_t *word)
{
	uint64_t value;

	asm volatile("ld.relaxed.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
	return value;
}

__device__ inline uint64_t load_relaxed_device(const uint64_t *word)
{
	uint64_t value;

	asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
	return value;
}

__device__ inline void store_relaxed_device(uint64_t *word, uint64_t value)
{
	asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(word), "l"(value) : "memory");
}

#endif
