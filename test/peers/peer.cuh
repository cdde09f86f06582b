/* The product's own quantize for one block, and none of its queues. */
#ifndef TEST_PEERS_PEER_CUH
#define TEST_PEERS_PEER_CUH

#include <cstring>

#include "test/peers/kernel_timer.cuh"
#include "test/peers/peer.h"

#define BLOCK_LANE_ONLY
#include "gpu/ops/quantize.cu"

constexpr uint32_t PEER_THREADS = PIXELS / 16; /* each loads 16 bytes at once */

struct alignas(16) picture {
	uint8_t pixels[PIXELS];
};

/* The compiler knows the shape here, as the server never does. */
__device__ inline void quantize_picture(picture *input, picture *output)
{
	__shared__ tone_shared shared;
	pixring_job job = {};
	pixring_result unused;

	job.input = { input, SIDE, SIDE, SIDE, PIXRING_U8, 1, 8, 0 };
	job.output = { output, SIDE, SIDE, SIDE, PIXRING_U8, 1, 8, 0 };
	job.params.quantize.levels = LEVELS;
	quantize_block(job, &shared, unused);
}

/* Blocks of PEER_THREADS take the pictures in turn. Equals reference_quantize() on each. */
__global__ void quantize_pictures(picture *inputs, picture *outputs, uint32_t count)
{
	for (uint32_t i = blockIdx.x; i < count; i += gridDim.x) {
		quantize_picture(&inputs[i], &outputs[i]);
		__syncthreads();
	}
}

/* Pinned host memory that holds the samples in turn, until the program ends. */
inline picture *pinned_samples(uint32_t count)
{
	picture *pictures;

	MUST(cudaMallocHost(&pictures, count * sizeof(picture)));
	for (uint32_t i = 0; i < count; i++)
		memcpy(&pictures[i], sample_input(i), PIXELS);
	return pictures;
}

#endif
