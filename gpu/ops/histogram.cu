/* histogram: each thread bins a chunk at a time, into counters in shared memory. Equals
 * reference_histogram(). */
#include "gpu/operation.h"
#include "gpu/ops/values.cuh"

constexpr uint32_t NO_COUNTER = ~0u;

/* Sends a value to counter `channel * pitch + floor(v * B / R)`, with no division.
 *
 * B / R is held as a whole part and 64 bits of fraction, rounded up. That overstates v * B / R by
 * under 2^-32, and the true quotient is at least 1 / R short of the next integer. */
struct binning {
	uint64_t fraction;
	uint32_t whole, last, channels, pitch;

	__host__ __device__ binning(const pixring_job &job, uint32_t its_pitch)
	    : last(job.params.histogram.range - 1), channels(job.input.channels), pitch(its_pitch)
	{
		const uint64_t range = job.params.histogram.range, bins = job.output.width;
		const uint64_t high = bins % range << 32, low = high % range << 32;

		whole = bins / range;
		fraction = (high / range << 32) + low / range + 1;
	}

	__device__ uint32_t bin(uint32_t v) const
	{
		return v * whole + ((v * (fraction >> 32) + __umulhi(v, (uint32_t)fraction)) >> 32);
	}

	/* Calls `count(counter)` or `count(NO_COUNTER)` for each place in chunk number `index` of a
	 * row, and returns how many of the values in its first `bytes` fell in no bin. */
	template <class Value, class Count>
	__device__ uint32_t sort(uint32_t index, const uint4 &values, uint32_t bytes,
				 Count count) const
	{
		/* A chunk holds whole pixels, unless they have three channels. */
		uint32_t first = channels == 3 ? index % 3 * CHUNK_VALUES<Value> % 3 * pitch : 0;
		uint32_t outside = 0;

#pragma unroll
		for (uint32_t i = 0; i < CHUNK_VALUES<Value>; i++) {
			const uint32_t v = value_of<Value>(values, i);
			const bool present = i * sizeof(Value) < bytes;

			count(present && v <= last ? first + bin(v) : NO_COUNTER);
			outside += present && v > last;
			first = first + pitch == channels * pitch ? 0 : first + pitch;
		}
		return outside;
	}
};

/* In shared memory each channel's counters start a chunk. */
__host__ __device__ inline uint32_t histogram_pitch(const pixring_job &job)
{
	return (job.output.width + 3) & ~3u;
}

/* A packed image is one long row, so that its chunks are whole and aligned whatever its width. */
__device__ inline chunking histogram_chunks(const pixring_image &image)
{
	const uint32_t row_bytes = image.width * image.channels * PIXRING_TYPE_BYTES(image.type);
	const bool one_row =
		image.stride == row_bytes && (uint64_t)row_bytes * image.height < 1u << 31;

	return chunking(one_row ? row_bytes * image.height : row_bytes, one_row ? 1 : image.height);
}

__device__ inline int histogram_block(const pixring_job &job, void *shared, pixring_result &result)
{
	const pixring_image &input = job.input;
	const binning bins(job, histogram_pitch(job));
	const uint32_t counters = bins.channels * bins.pitch;
	const chunking output_chunks(job.output.width * sizeof(uint32_t), input.channels);
	uint32_t *counts = (uint32_t *)shared;
	/* One spare counter takes what is not wanted, which is quicker than a branch. */
	auto count = [&](uint32_t counter) { atomicAdd(&counts[min(counter, counters)], 1); };
	unsigned long long outside = 0;

	for (uint32_t i = threadIdx.x; i < counters; i += blockDim.x)
		counts[i] = 0;
	__syncthreads();

	for_each_chunk_of(
		input, histogram_chunks(input), [&](const chunk &at, const uint4 &values) {
			const uint32_t index = at.x / CHUNK_BYTES;

			if (input.type == PIXRING_U8)
				outside += bins.sort<uint8_t>(index, values, at.count, count);
			else if (input.type == PIXRING_U16)
				outside += bins.sort<uint16_t>(index, values, at.count, count);
			else
				outside += bins.sort<uint32_t>(index, values, at.count, count);
		});
	if (outside)
		atomicAdd((unsigned long long *)&result.histogram.outside, outside);
	__syncthreads();

	for (uint32_t i = threadIdx.x; i < output_chunks.total; i += blockDim.x)
		store_chunk(job.output, output_chunks[i], ((const uint4 *)counts)[i]);
	return 0;
}

#ifndef BLOCK_LANE_ONLY
#include "gpu/ops/tally.cuh"

/* blocks_for() the image. The low bits of `progress` add up the values outside and the high bits
 * count the blocks that have done so, which tells the last one that it holds the sum. */
template <class Value>
GRID_KERNEL void histogram_count(pixring_image image, binning bins, uint32_t *totals,
				 uint64_t *progress, pixring_result *result)
{
	constexpr uint64_t ONE_BLOCK = 1ull << 40;
	uint32_t outside = 0, block_outside;

	tally(totals, bins.channels * bins.pitch, [&](auto count) {
		auto wanted = [&](uint32_t counter) {
			if (counter != NO_COUNTER)
				count(counter);
		};

		for_each_grid_chunk(
			image, [&](uint32_t index, const uint4 &values, uint32_t bytes) {
				outside += bins.sort<Value>(index, values, bytes, wanted);
			});
	});
	block_team().sum_before(outside, block_outside);
	if (threadIdx.x)
		return;

	const uint64_t share = ONE_BLOCK + block_outside;
	const uint64_t sum = atomicAdd((unsigned long long *)progress, share) + share;

	if (sum / ONE_BLOCK != gridDim.x)
		return;
	*progress = sum % ONE_BLOCK; /* for a launch that continues this one */
	if (sum % ONE_BLOCK)
		result->histogram.outside = sum % ONE_BLOCK;
}

static cudaError_t histogram_launch(const launch *launch)
{
	const pixring_job &job = launch->job;
	const uint32_t blocks = blocks_for(launch, image_bytes(&job.input));
	const auto count = job.input.type == PIXRING_U8    ? histogram_count<uint8_t>
			   : job.input.type == PIXRING_U16 ? histogram_count<uint16_t>
							   : histogram_count<uint32_t>;
	uint32_t *totals = (uint32_t *)job.output.data;
	uint64_t *progress = (uint64_t *)launch->scratch;

	if (!launch->continues)
		tally_queue_clear(launch, totals, image_pixels(&job.output), progress);
	count<<<blocks, GRID_THREADS, 0, launch->stream>>>(
		job.input, binning(job, job.output.width), totals, progress, launch->result);
	return cudaGetLastError();
}

static bool histogram_fits_block(const pixring_job *job)
{
	return job->input.channels * histogram_pitch(*job) * sizeof(uint32_t) < BLOCK_SHARED_BYTES;
}

static size_t histogram_scratch_bytes(const pixring_job *)
{
	return sizeof(uint64_t);
}

static const kernel kernels[] = {
	LISTED(tally_clear),
	LISTED(histogram_count<uint8_t>),
	LISTED(histogram_count<uint16_t>),
	LISTED(histogram_count<uint32_t>),
};

const gpu_operation gpu_histogram = { histogram_fits_block, histogram_scratch_bytes,
				      histogram_launch, WITH_COUNT(kernels), READS_ONCE | ADDS_UP };
#endif
