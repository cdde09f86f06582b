/* How many blocks of a kernel can be resident at once. Arithmetic only. */
#ifndef GPU_RESIDENCY_H
#define GPU_RESIDENCY_H

#include <cuda_runtime_api.h>
#include <stdint.h>

/* What one block needs. */
struct footprint {
	uint32_t threads;
	uint32_t registers;    /* for each thread */
	uint32_t shared_bytes; /* static and dynamic */
};

/* Blocks of `kernel` that fit on one multiprocessor: alone if `guest` is NULL, and otherwise
 * beside one block of `guest`, however their warps fall. */
uint32_t residency_blocks(const struct cudaDeviceProp *device, const struct footprint *kernel,
			  const struct footprint *guest);

#endif
