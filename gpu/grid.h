/* The resident grid: its size, its rings, and its coming and going. Blocks leave only between jobs
 * and remember their place, so the rings can be filled whether or not the grid is up. */
#ifndef GPU_GRID_H
#define GPU_GRID_H

#include "gpu/dispatch.h"
#include "gpu/module.h"
#include "gpu/window.h"

struct grid {
	const struct module *module;
	uint32_t blocks, threads;
	uint32_t spread; /* blocks that it takes to fill the link */
	struct dispatch_memory memory;

	bool up;
	struct grid_arguments arguments;
	cudaStream_t stream;
	struct span host; /* pinned */
	struct window window;
};

/* With `beside_streams` it leaves room for every operation's large-job kernels. Call grid_close()
 * even after a failure. */
int grid_open(struct grid *grid, const struct module *module, const struct cudaDeviceProp *device,
	      const struct engine_config *config, bool beside_streams, struct complaint *why);
void grid_close(struct grid *grid);

/* One thread calls these. Each returns 0, or -EIO after a GPU fault. */
int grid_start(struct grid *grid, struct complaint *why); /* returns once all blocks are resident */
int grid_stop(struct grid *grid, struct complaint *why);  /* returns once all have left */
int grid_check(const struct grid *grid, struct complaint *why);

#endif
