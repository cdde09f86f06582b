/* The CUDA device, and host memory that it can reach. */
#ifndef GPU_DEVICE_H
#define GPU_DEVICE_H

#include <cuda_runtime_api.h>
#include <errno.h>

#include "gpu/engine.h"

/* Returns -EIO from the calling function, with a complaint, if a CUDA call fails. */
#define TRY_CUDA(call, why)                                                                        \
	do {                                                                                       \
		const cudaError_t tried = (call);                                                  \
		if (tried)                                                                         \
			return device_complain(why, #call, tried);                                 \
	} while (0)

int device_complain(struct complaint *why, const char *call, cudaError_t error);

/* Makes the device this thread's. Returns -ENODEV if it is absent or cannot run pixring. */
int device_open(int device, struct cudaDeviceProp *properties, struct complaint *why);

/* The GPU sees pinned memory at its host address. Does not wait for running kernels. After a
 * failure, `memory` is cut down to the part that did get pinned. */
int device_pin(struct span *memory, struct complaint *why);

/* Unpins the first piece of `memory`, and takes it off. Waits for every running kernel. */
void device_unpin_piece(struct span *memory);

#endif
