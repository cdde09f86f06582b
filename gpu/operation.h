/* What each file in gpu/ops/ gives the engines.
 *
 * gpu/ops/NAME.cu opens with `NAME_block`, the function that one block runs for a small job, as
 * pixring_operation.cuh describes it. gpu/resident.cu includes that much, with BLOCK_LANE_ONLY
 * defined. The rest of the file holds the kernels that spread a large job over the GPU, and
 * `gpu_NAME`. */
#ifndef GPU_OPERATION_H
#define GPU_OPERATION_H

#define BLOCK_SHARED_BYTES 28672 /* what a built-in NAME_block may use */

#ifndef BLOCK_LANE_ONLY

#include <cuda_runtime_api.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "shm/operations.h"

#define LAUNCH_ALIGNMENT 256

/* A large job, ready to be queued on a stream. Each image and the scratch memory start at a
 * multiple of LAUNCH_ALIGNMENT, and the padding up to the next one may be read and written. */
struct launch {
	struct pixring_job job;       /* images are packed in GPU memory, and none overlap */
	void *scratch;                /* holds what other jobs left there */
	union pixring_result *result; /* zeroed, in host memory: store to it, but no atomics */
	cudaStream_t stream;
	uint32_t multiprocessors;
	bool continues; /* see ADDS_UP */
};

/* Listed so that the resident grid can leave room for one block of it on each multiprocessor. */
struct kernel {
	const void *function;
	uint32_t threads;
	uint32_t dynamic_shared_bytes; /* the most that it is launched with */
};

/* The kernels go over the input, or the output, just once and 16 bytes a thread, so that they can
 * do it across the link. They may then be given that image in host memory, packed, with rows that
 * start at multiples of 16. It has no padding there, and the output may be the input. */
#define READS_ONCE 1u
#define WRITES_ONCE 2u
/* launch() may be given the input's first rows while the others are still being copied, and then
 * those, with `continues` set. */
#define ADDS_UP 4u

struct gpu_operation {
	/* Whether NAME_block can do the job, however slowly. */
	bool (*fits_block)(const struct pixring_job *job);
	size_t (*scratch_bytes)(const struct pixring_job *job); /* may be NULL */
	/* Queues work that writes every byte of the output. Never waits for the GPU. */
	cudaError_t (*launch)(const struct launch *launch);
	const struct kernel *kernels;
	uint32_t kernel_count;
	uint32_t traits; /* READS_ONCE, WRITES_ONCE, ADDS_UP */
};

#define DECLARE_GPU_OPERATION(number, name) extern const struct gpu_operation gpu_##name;
FOR_EACH_BUILT_IN(DECLARE_GPU_OPERATION)

/* Returns NULL unless `number` is a built-in operation's. */
const struct gpu_operation *gpu_operation_find(uint32_t number);

#ifdef __cplusplus
}
#endif

#endif
#endif
