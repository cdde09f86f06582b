#include "gpu/toolkit.h"

#include <cuda_runtime_api.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

/* It is sought where the system keeps libraries, then in the toolkit that built us. */
void *toolkit_open(const char *name, struct complaint *why)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), CUDA_HOME "/lib64/lib%s.so.%d", name, CUDART_VERSION / 1000);

	const char *file = strrchr(path, '/') + 1;
	void *library = dlopen(file, RTLD_NOW) ?: dlopen(path, RTLD_NOW);

	if (!library)
		complain(why, -ENOENT,
			 "loading an operation needs %s; install it from the CUDA Toolkit (%s)",
			 file, dlerror());
	return library;
}
