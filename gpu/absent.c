/* Stands for the GPU engines in a build with no CUDA Toolkit. */
#include <errno.h>

#include "gpu/engine.h"

static int absent(struct complaint *why)
{
	return complain(
		why, -ENODEV,
		"this pixring was built without CUDA; install the CUDA Toolkit, 12.8 or newer, and build again");
}

int gpu_engine_open(struct engine **engine, const struct engine_config *config,
		    struct complaint *why)
{
	(void)engine, (void)config;
	return absent(why);
}

int gpu_check_operations(const char *const *files, uint32_t file_count, struct complaint *why)
{
	(void)files, (void)file_count;
	return absent(why);
}
