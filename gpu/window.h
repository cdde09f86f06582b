/* GPU memory that the CPU can write, through the PCIe BAR. CUDA has no such thing, but Vulkan has,
 * and CUDA can import it. The mapping is write-combined: never read it, and follow writes with
 * fence_write_combined(). */
#ifndef GPU_WINDOW_H
#define GPU_WINDOW_H

#include "gpu/engine.h"

struct window {
	void *host, *device; /* the same zeroed bytes, as each processor addresses them */
	struct window_handles *handles;
};

/* On this thread's CUDA device. Loads Vulkan, which nothing else needs. */
int window_open(struct window *window, size_t bytes, struct complaint *why);

/* Waits for running kernels. Takes a zeroed window, or one that failed to open. */
void window_close(struct window *window);

#endif
