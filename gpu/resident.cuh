/* The kernels that run jobs a block at a time. nvcc compiles this with pixring; NVRTC compiles it
 * again, at start-up, when there are operations to load. */
#define BLOCK_LANE_ONLY
#include "gpu/block_ring.h"
#include "shm/built_in.h"

#include "gpu/ops/clahe.cu"
#include "gpu/ops/equalize.cu"
#include "gpu/ops/histogram.cu"
#include "gpu/ops/invert.cu"
#include "gpu/ops/match.cu"
#include "gpu/ops/quantize.cu"
#include "gpu/ops/restore.cu"

#include "gpu/link.cuh"

#ifdef __CUDACC_RTC__
#include "loaded_operations" /* compile.c writes this */
#else
#define FOR_EACH_LOADED(X)
#endif

extern __shared__ uint4 operation_shared[];

/* Returns 0 or -errno, whatever the operation does. */
__device__ inline int run_job(const pixring_job &job, pixring_result &result)
{
	int status = -PIXRING_EINVAL;

#define RUN_BUILT_IN(number, name)                                                                 \
	case number:                                                                               \
		status = name##_block(job, operation_shared, result);                              \
		break;
#define RUN_LOADED(index)                                                                          \
	case PIXRING_FIRST_LOADED + index:                                                         \
		status = loaded_##index::pixring_entry(job, operation_shared, result);             \
		break;
	switch (job.operation) {
		FOR_EACH_BUILT_IN(RUN_BUILT_IN)
		FOR_EACH_LOADED(RUN_LOADED)
	}
	return status <= 0 && status > -4096 ? status : -PIXRING_EINVAL;
}

#ifndef WITHOUT_ONE_BLOCK
/* One block of any size; every thread takes part in the one job. */
extern "C" __global__ void __launch_bounds__(1024)
	pixring_one_block(const __grid_constant__ pixring_job job, block_report *report)
{
	__shared__ pixring_result result;

	if (threadIdx.x == 0)
		result = {};
	__syncthreads();

	const int status = run_job(job, result);

	__syncthreads();
	if (threadIdx.x == 0) {
		report->result = result;
		report->status = status;
	}
}
#endif

#ifndef WITHOUT_RESIDENT
/* The threads of a block that poll: 16, each for one word of the slot, or just one in a block too
 * small for that. */
struct pollers {
	uint32_t count = blockDim.x >= REQUEST_WORDS ? REQUEST_WORDS : 1;
	uint32_t mask = (1u << count) - 1;
};

/* Unpacks the slot into `job`, which means something only if this returns true. */
__device__ inline bool read_request(const block_request &slot, uint32_t stamp, pixring_job &job,
				    pollers all)
{
	bool stamped = true;

#pragma unroll 1
	for (uint32_t i = threadIdx.x; i < REQUEST_WORDS; i += all.count) {
		const uint64_t word = load_acquire_system(&slot.words[i]); /* [block request] */

		stamped &= (word & 0xff) == stamp;
#pragma unroll
		for (int byte = 0; byte < WORD_PAYLOAD_BYTES; byte++)
			((uint8_t *)&job)[i * WORD_PAYLOAD_BYTES + byte] =
				(uint8_t)(word >> (8 + 8 * byte));
	}
	return __all_sync(all.mask, stamped);
}

/* Returns false when the grid must stop. `control` is this block's last sight of the control word,
 * which it reads again beside each poll and so at no cost in time. */
__device__ inline bool await_request(const grid_arguments &grid, uint32_t count, uint64_t &control,
				     pixring_job &job, pollers all)
{
	const block_request &slot = grid.requests[blockIdx.x * BLOCK_SLOTS + count % BLOCK_SLOTS];
	const bool sentry = blockIdx.x == gridDim.x - 1;

	for (;;) {
		const uint64_t seen = sentry ? load_relaxed_system(grid.control)
					     : load_relaxed_device(grid.mirror);
		const bool came = blockIdx.x < (uint32_t)control &&
				  read_request(slot, BLOCK_STAMP(count), job, all);
		const uint64_t now = __shfl_sync(all.mask, seen, 0);
		const uint32_t awake = (uint32_t)now, stop = (uint32_t)(now >> 32);

		if (sentry && now != control && threadIdx.x == 0)
			store_relaxed_device(grid.mirror, now);
		control = now;
		if (stop == grid.launch)
			return false;
		/* The sentry works only once it has told everybody else to wake. */
		if (came && (!sentry || blockIdx.x < awake))
			return true;
		/* Blocks are woken in order, so the far ones can afford longer naps. */
		if (blockIdx.x >= awake)
			__nanosleep(sentry ? grid.sentry_nap : 256 + 8 * (blockIdx.x - awake));
	}
}

__device__ inline void respond(block_response &response, uint32_t count, int status,
			       pixring_result &result)
{
	const bool has_result = result.u64[0] | result.u64[1] | result.u64[2] | result.u64[3];

	if (has_result) {
		response.result = result;
		result = {};
	}
	/* [block response] The barrier before this and the release together cover every thread's
	 * pixels. */
	store_release_system(&response.word, RESPONSE_WORD(count, status, has_result));
}

/* As many blocks as can be resident, of any size. Each serves its own ring until told to stop: the
 * pollers fetch a job, every thread takes part in it, and thread 0 answers. */
extern "C" __global__ void __launch_bounds__(1024)
	pixring_resident(const __grid_constant__ grid_arguments grid)
{
	__shared__ __align__(16) pixring_job job;
	__shared__ __align__(16) pixring_result result;
	__shared__ bool has_job;
	const pollers all;
	uint64_t control = 0;

	if (threadIdx.x == 0) {
		result = {};
		if (blockIdx.x == gridDim.x - 1)
			store_release_system(grid.started, grid.launch);
	}
	for (uint32_t count = grid.counts[blockIdx.x];; count++) {
		if (threadIdx.x < all.count) {
			const bool came = await_request(grid, count, control, job, all);

			if (threadIdx.x == 0)
				has_job = came;
		}
		__syncthreads();
		if (!has_job) {
			if (threadIdx.x == 0)
				grid.counts[blockIdx.x] = count;
			return;
		}

		const int status = run_job(job, result);

		__syncthreads();
		if (threadIdx.x == 0)
			respond(grid.responses[blockIdx.x * BLOCK_SLOTS + count % BLOCK_SLOTS],
				count, status, result);
	}
}
#endif
