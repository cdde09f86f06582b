/* The two kernels that run jobs a block at a time, as built with pixring or with loaded operations
 * linked in. Both launch through cudaLaunchKernel(). */
#ifndef GPU_MODULE_H
#define GPU_MODULE_H

#include <cuda_runtime_api.h>

#include "gpu/block_ring.h"
#include "gpu/engine.h"

#define ONE_BLOCK_THREADS 1024

/* Pinned memory is registered in pieces that end at multiples of this address, so that no one
 * unpinning takes long. Kernels reach across pieces, at host addresses; one copy must not. */
#define PIN_PIECE_BYTES ((uint64_t)32 << 20)

struct module {
	const void *resident;  /* (struct grid_arguments) */
	const void *one_block; /* (struct pixring_job, struct block_report *) */
	uint32_t shared_bytes; /* dynamic shared memory that both need */
	cudaLibrary_t library; /* NULL unless linked at run time */
};

/* Adds the operations in the configured files, if any, to the catalogue. */
int module_load(struct module *module, const struct cudaDeviceProp *device,
		const struct engine_config *config, struct catalogue *catalogue,
		struct complaint *why);
void module_unload(struct module *module);

#endif
