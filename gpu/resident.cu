/* The kernels that run jobs a block at a time. They are built twice: whole, and WITH_LOADED, which
 * leaves one call for gpu/linker.c to resolve when there are operations to load. */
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

extern __shared__ uint4 operation_shared[];

/* gpu/compile.c writes this. */
extern "C" __device__ int pixring_run_loaded(const pixring_job &job, pixring_result &result);

/* Returns 0 or -errno, whatever the operation does. */
__device__ inline int run_job(const pixring_job &job, pixring_result &result)
{
	int status = -PIXRING_EINVAL;

#define RUN_BUILT_IN(number, name)                                                                 \
	case number:                                                                               \
		status = name##_block(job, operation_shared, result);                              \
		break;
	switch (job.operation) {
		FOR_EACH_BUILT_IN(RUN_BUILT_IN)
#ifdef WITH_LOADED
	default:
		status = pixring_run_loaded(job, result);
#endif
	}
	/* -EIO, -ECHILD, -ECONNRESET and -ETIMEDOUT tell a producer about its connection. */
	if (status && (status > 0 || status <= -4096 || status == -5 || status == -10 ||
		       status == -104 || status == -110))
		return -PIXRING_EINVAL;
	return status;
}

/* In relocatable code, assigning {} fetches its zeros from GPU memory. */
__device__ inline void clear(pixring_result &result)
{
	for (uint64_t &word : result.u64)
		word = 0;
}

/* One block of any size; every thread takes part in the one job. */
extern "C" __global__ void __launch_bounds__(1024)
	pixring_one_block(const __grid_constant__ pixring_job job, block_report *report)
{
	__shared__ pixring_result result;

	if (threadIdx.x == 0)
		clear(result);
	__syncthreads();

	const int status = run_job(job, result);

	__syncthreads();
	if (threadIdx.x == 0) {
		report->result = result;
		report->status = status;
	}
}

constexpr int POLLS_PER_LOOK = 16; /* at the control word, which is slower to read than a slot */

constexpr uint32_t NAP_NS = 500;

struct block_state {
	pixring_job job;
	pixring_result result;
	uint64_t control; /* as last seen */
	bool has_job;
};

__device__ inline void unpack(uint64_t word, uint32_t index, pixring_job &job)
{
#pragma unroll
	for (int byte = 0; byte < WORD_PAYLOAD_BYTES; byte++)
		((uint8_t *)&job)[index * WORD_PAYLOAD_BYTES + byte] =
			(uint8_t)(word >> (8 + 8 * byte));
}

/* Polls a slot for a while, and unpacks it if the request comes. Each poller reads one word. */
template <uint32_t POLLERS>
__device__ inline bool read_request(const block_request &slot, uint32_t stamp, pixring_job &job)
{
#pragma unroll 1
	for (int poll = 0; poll < POLLS_PER_LOOK; poll++) {
		const uint64_t word =
			load_acquire_system(&slot.words[threadIdx.x]); /* [block request] */

		if (__all_sync((1u << POLLERS) - 1, (uint8_t)word == stamp)) {
			unpack(word, threadIdx.x, job);
			return true;
		}
	}
	return false;
}

/* A lone poller reads the words in turn. */
template <>
__device__ inline bool read_request<1>(const block_request &slot, uint32_t stamp, pixring_job &job)
{
#pragma unroll 1
	for (uint32_t i = 0; i < REQUEST_WORDS; i++) {
		const uint64_t word = load_acquire_system(&slot.words[i]); /* [block request] */

		if ((uint8_t)word != stamp)
			return false;
		unpack(word, i, job);
	}
	return true;
}

/* Returns false when the grid must stop. The control word is read beside a poll, at no cost. */
template <uint32_t POLLERS>
__device__ inline bool await_request(const grid_arguments &grid, uint32_t count, block_state &state)
{
	const block_request &slot = grid.requests[blockIdx.x * BLOCK_SLOTS + count % BLOCK_SLOTS];
	const bool sentry = blockIdx.x == gridDim.x - 1;

	for (uint64_t before = state.control;;) {
		const uint64_t seen = sentry ? load_relaxed_system(grid.control)
					     : load_relaxed_device(grid.mirror);
		const bool came = blockIdx.x < (uint32_t)before &&
				  read_request<POLLERS>(slot, BLOCK_STAMP(count), state.job);
		const uint64_t now = __shfl_sync((1u << POLLERS) - 1, seen, 0);
		const uint32_t awake = (uint32_t)now, stop = (uint32_t)(now >> 32);

		if (now != before && threadIdx.x == 0) {
			state.control = now;
			if (sentry)
				store_relaxed_device(grid.mirror, now);
		}
		before = now;
		if (stop == grid.launch)
			return false;
		/* The sentry works only once it has told everybody else to wake. */
		if (came && (!sentry || blockIdx.x < awake))
			return true;
		/* Blocks are woken in order, so the far ones can afford longer naps. */
		if (blockIdx.x >= awake)
			__nanosleep(!sentry      ? NAP_NS + 16 * (blockIdx.x - awake)
				    : awake == 1 ? DEEP_NAP_NS
						 : NAP_NS);
	}
}

__device__ inline void respond(block_response &response, uint32_t count, int status,
			       pixring_result &result)
{
	const bool has_result = result.u64[0] | result.u64[1] | result.u64[2] | result.u64[3];

	if (has_result) {
		response.result = result;
		clear(result);
	}
	/* [block response] The barrier before this and the release together cover every thread's
	 * pixels. */
	store_release_system(&response.word, RESPONSE_WORD(count, status, has_result));
}

/* As many blocks as can be resident, of any size. Each serves its own ring until told to stop: its
 * first 16 threads fetch a job (or its first alone, if it has fewer), every thread takes part in
 * the job, and thread 0 answers. */
extern "C" __global__ void __launch_bounds__(1024)
	pixring_resident(const __grid_constant__ grid_arguments grid)
{
	__shared__ __align__(16) block_state state;
	const uint32_t pollers = blockDim.x >= REQUEST_WORDS ? REQUEST_WORDS : 1;

	if (threadIdx.x == 0) {
		state = {};
		if (blockIdx.x == gridDim.x - 1)
			store_release_system(grid.started, grid.launch);
	}
	__syncthreads();

	for (uint32_t count = grid.counts[blockIdx.x];; count++) {
		if (threadIdx.x < pollers) {
			const bool came =
				pollers == 1 ? await_request<1>(grid, count, state)
					     : await_request<REQUEST_WORDS>(grid, count, state);

			if (threadIdx.x == 0)
				state.has_job = came;
		}
		__syncthreads();
		if (!state.has_job) {
			if (threadIdx.x == 0)
				grid.counts[blockIdx.x] = count;
			return;
		}

		const int status = run_job(state.job, state.result);

		__syncthreads();
		if (threadIdx.x == 0)
			respond(grid.responses[blockIdx.x * BLOCK_SLOTS + count % BLOCK_SLOTS],
				count, status, state.result);
	}
}

extern "C" {
extern const void *const built_in_resident = (const void *)pixring_resident;
extern const void *const built_in_one_block = (const void *)pixring_one_block;
}
