/* The CUDA Toolkit's compiler and linker are large, and are loaded only to load operations. */
#ifndef GPU_TOOLKIT_H
#define GPU_TOOLKIT_H

#include <dlfcn.h>
#include <errno.h>

#include "gpu/engine.h"

/* For lists of a library's functions: a struct's member for each, and a statement that sets it in
 * `calls` from `library`, or returns with a complaint in `why`. */
#define TOOLKIT_DECLARE(name) __typeof__(name) *(name);
#define TOOLKIT_FIND(name)                                                                         \
	if (!(calls->name = dlsym(library, #name)))                                                \
		return complain(why, -ENOENT, "%s", dlerror());

/* Opens "nvrtc" or "nvJitLink" for good. Returns NULL after a complaint. */
void *toolkit_open(const char *name, struct complaint *why);

/* Machine code, which its receiver frees. */
struct cubin {
	void *data;
	size_t bytes;
};

/* compile.c: makes users' files into the pixring_run_loaded() and pixring_signatures[] of
 * gpu/resident.cu, for sm_`architecture`. */
int toolkit_compile(const char *const *files, uint32_t file_count, int architecture,
		    struct cubin *operations, struct complaint *why);

/* linker.c: joins those to the kernels, which were compiled with pixring. */
int toolkit_link(struct cubin operations, int architecture, struct cubin *kernels,
		 struct complaint *why);

#endif
