/* Links loaded operations into the kernels, through nvJitLink. To compile the built-in operations
 * again with them would take seconds. */
#include <nvJitLink.h>
#include <stdio.h>

#include "gpu/toolkit.h"

/* gpu/resident.cu as the makefile compiles it WITH_LOADED: relocatable, for every architecture. */
extern const char unlinked_start[] __attribute__((visibility("hidden")));
extern const char unlinked_end[] __attribute__((visibility("hidden")));
__asm__(".pushsection .rodata\n"
	".balign 16\n"
	"unlinked_start: .incbin \"" UNLINKED "\"\n"
	"unlinked_end:\n"
	".popsection");

#define FOR_EACH_CALL(X)                                                                           \
	X(nvJitLinkCreate)                                                                         \
	X(nvJitLinkAddData)                                                                        \
	X(nvJitLinkComplete)                                                                       \
	X(nvJitLinkGetErrorLogSize)                                                                \
	X(nvJitLinkGetErrorLog)                                                                    \
	X(nvJitLinkGetLinkedCubinSize)                                                             \
	X(nvJitLinkGetLinkedCubin)                                                                 \
	X(nvJitLinkDestroy)

struct linker {
	FOR_EACH_CALL(TOOLKIT_DECLARE)
};

static int load_linker(struct linker *calls, struct complaint *why)
{
	void *library = toolkit_open("nvJitLink", why);

	if (!library)
		return -ENOENT;
	FOR_EACH_CALL(TOOLKIT_FIND)
	return 0;
}

static int report_errors(const struct linker *linker, nvJitLinkHandle link, struct complaint *why)
{
	size_t bytes = 0;

	linker->nvJitLinkGetErrorLogSize(link, &bytes);

	char *log = calloc(bytes + 1, 1);

	if (log)
		linker->nvJitLinkGetErrorLog(link, log);
	complain(why, -EINVAL, "an operation does not link:\n%s", log ? log : "");
	free(log);
	return -EINVAL;
}

int toolkit_link(struct cubin operations, int architecture, struct cubin *kernels,
		 struct complaint *why)
{
	char target[32];
	struct linker linker = { 0 };
	nvJitLinkHandle link;
	int status = load_linker(&linker, why);

	if (status)
		return status;
	snprintf(target, sizeof(target), "-arch=sm_%d", architecture);
	if (linker.nvJitLinkCreate(&link, 1, (const char *[]){ target }))
		return complain(why, -EINVAL,
				"nvJitLink cannot link for sm_%d; upgrade the CUDA Toolkit",
				architecture);
	if (linker.nvJitLinkAddData(link, NVJITLINK_INPUT_FATBIN, unlinked_start,
				    unlinked_end - unlinked_start, "pixring") ||
	    linker.nvJitLinkAddData(link, NVJITLINK_INPUT_CUBIN, operations.data, operations.bytes,
				    "loaded operations") ||
	    linker.nvJitLinkComplete(link))
		status = report_errors(&linker, link, why);
	else if (linker.nvJitLinkGetLinkedCubinSize(link, &kernels->bytes) ||
		 !(kernels->data = malloc(kernels->bytes)) ||
		 linker.nvJitLinkGetLinkedCubin(link, kernels->data))
		status = complain(why, -ENOMEM, "nvJitLink is out of memory");
	linker.nvJitLinkDestroy(&link);
	return status;
}
