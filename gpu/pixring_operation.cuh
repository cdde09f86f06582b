/* The interface of an operation that one block runs. docs/custom-operations.md is the tutorial.
 *
 *	__device__ int name(const pixring_job &job, void *shared, pixring_result &result)
 *
 * Every thread of a one-dimensional block calls the function, together. The block has any size
 * from 1 to 1024 threads, so stride loops by blockDim.x; blockIdx means nothing. The function may
 * call __syncthreads().
 *
 *   job     has passed the checks that the operation declared. Its pixels are in a producer's
 *           memory: reading them is slow, and they may change between two reads, so no index,
 *           divisor or loop bound may assume that two reads agree. Never read them through
 *           __ldg() or `const __restrict__`. Never write an input: it may be a copy, even in place.
 *   shared  is the declared amount of shared memory, 16-byte aligned. It holds what other
 *           producers' jobs left there: write before reading.
 *   result  is in shared memory too, starts as 0, and goes back in the completion.
 *
 * Thread 0's return value is the request's status: 0 or -errno. Anything else, and the errors
 * that pixring.h keeps for the connection, become -EINVAL. */
#ifndef PIXRING_OPERATION_CUH
#define PIXRING_OPERATION_CUH

#include "pixring_job.h"

#define PIXRING_EINVAL 22 /* device code has no <errno.h> */
#define PIXRING_ERANGE 34

/* Follows the function, once in a file. The other arguments set fields of its
 * struct pixring_signature, in their order. */
#define PIXRING_OPERATION(function, ...)                                                           \
	constexpr pixring_signature pixring_declared = { .name = #function, __VA_ARGS__ };         \
	__device__ inline int pixring_entry(const pixring_job &job, void *shared,                  \
					    pixring_result &result)                                \
	{                                                                                          \
		return function(job, shared, result);                                              \
	}

template <class Pixel>
__device__ inline Pixel *pixring_row(const pixring_image &image, uint32_t y)
{
	return (Pixel *)((uint8_t *)image.data + (uint64_t)y * image.stride);
}

/* The whole block sets each output value to map(the input value), for two images of one shape.
 * Where both are packed and aligned each thread moves 16 bytes at a time, which is several times
 * quicker: every load waits a microsecond for the link. */
template <class Value, class Map>
__device__ inline void pixring_map(const pixring_image &input, const pixring_image &output, Map map)
{
	const uint64_t row = input.width * input.channels, values = row * input.height;
	const uint64_t bytes = values * sizeof(Value);

	if (((uint64_t)input.data | (uint64_t)output.data | bytes) % sizeof(uint4) ||
	    input.stride != row * sizeof(Value) || output.stride != input.stride) {
		for (uint64_t i = threadIdx.x; i < values; i += blockDim.x)
			pixring_row<Value>(output, i / row)[i % row] =
				map(pixring_row<Value>(input, i / row)[i % row]);
		return;
	}
	for (uint64_t i = threadIdx.x; i < bytes / sizeof(uint4); i += blockDim.x) {
		union {
			uint4 whole;
			Value each[sizeof(uint4) / sizeof(Value)];
		} chunk = { ((const uint4 *)input.data)[i] };

		for (Value &value : chunk.each)
			value = map(value);
		((uint4 *)output.data)[i] = chunk.whole;
	}
}

#endif
