/* The whole GPU gives an image new tones, as tone_block() does in one block. `Level` is the same
 * formula, made from the job. */
#ifndef GPU_OPS_TONE_GRID_CUH
#define GPU_OPS_TONE_GRID_CUH

#include "gpu/ops/tally.cuh"
#include "gpu/ops/tone_block.cuh"

struct tone_scratch {
	uint32_t counts[65536];
	uint16_t table[65536];
};

/* blocks_for() the image; each thread counts the values of its chunks. */
template <class Value>
GRID_KERNEL void tone_count_image(pixring_image image, uint32_t *counts)
{
	const uint32_t top = sizeof(Value) == 1 ? 255 : top_value(image);

	tally(counts, top + 1, [&](auto count) {
		for_each_grid_chunk(image, [&](uint32_t, const uint4 &values, uint32_t bytes) {
#pragma unroll
			for (uint32_t i = 0; i < CHUNK_VALUES<Value>; i++)
				if (i * sizeof(Value) < bytes)
					count(at_most<Value>(top, value_of<Value>(values, i)));
		});
	});
}

/* blocks_for() the image. Each makes the table for itself, which beats one more launch. */
template <class Level>
GRID_KERNEL void tone_map_8(pixring_job job, const uint32_t *counts)
{
	__shared__ uint8_t table[256];

	tone_fill_table(counts, table, image_pixels(&job.input), Level(job));
	__syncthreads();
	map_grid_chunks(job, [&](const uint4 &pixels) {
		return map_bytes(pixels, [&](uint32_t v) { return table[v]; });
	});
}

/* One thread for each entry. A block adds up the counts below its own entries for itself, so that
 * none waits for another. */
template <class Level>
GRID_KERNEL void tone_fill_table_16(pixring_job job, const uint32_t *counts, uint16_t *table)
{
	__shared__ uint32_t lowest;
	const uint32_t v = blockIdx.x * GRID_THREADS + threadIdx.x;
	uint32_t sum = 0, lowest_seen = top_value(job.input), below, total;

	if (threadIdx.x == 0)
		lowest = lowest_seen;
#pragma unroll 16
	for (int other = v; other >= 0; other -= GRID_THREADS) {
		sum += counts[other];
		lowest_seen = counts[other] ? other : lowest_seen;
	}
	block_team().sum_before(sum - counts[v], below);
	atomicMin(&lowest, lowest_seen);
	below += block_team().sum_before(counts[v], total);
	table[v] = Level(job)(v, below + counts[v], counts[lowest], image_pixels(&job.input));
}

/* blocks_for() the image. The table is too large for shared memory, and stays in the caches. */
GRID_KERNEL void tone_map_16(pixring_job job, const uint16_t *table)
{
	const uint32_t top = top_value(job.input);

	map_grid_chunks(job, [&](const uint4 &pixels) {
		return map_values<uint16_t>(
			pixels, [&](uint32_t, uint32_t v) { return (uint32_t)table[min(v, top)]; });
	});
}

template <class Level>
static cudaError_t tone_launch(const launch *launch)
{
	const pixring_job &job = launch->job;
	const uint32_t blocks = blocks_for(launch, image_bytes(&job.input));
	const uint32_t values = top_value(job.input) + 1;
	auto &[counts, table] = *(tone_scratch *)launch->scratch;
	cudaStream_t stream = launch->stream;

	tally_queue_clear(launch, counts, values);
	if (has_8_bits(&job)) {
		tone_count_image<uint8_t><<<blocks, GRID_THREADS, 0, stream>>>(job.input, counts);
		tone_map_8<Level><<<blocks, GRID_THREADS, 0, stream>>>(job, counts);
	} else {
		tone_count_image<uint16_t><<<blocks, GRID_THREADS, 0, stream>>>(job.input, counts);
		tone_fill_table_16<Level>
			<<<values / GRID_THREADS, GRID_THREADS, 0, stream>>>(job, counts, table);
		tone_map_16<<<blocks, GRID_THREADS, 0, stream>>>(job, table);
	}
	return cudaGetLastError();
}

inline size_t tone_scratch_bytes(const pixring_job *job)
{
	return has_8_bits(job) ? 256 * sizeof(uint32_t) : sizeof(tone_scratch);
}

template <class Level>
static const kernel tone_kernels[] = {
	LISTED(tally_clear),
	LISTED(tone_count_image<uint8_t>),
	LISTED(tone_map_8<Level>),
	LISTED(tone_count_image<uint16_t>),
	LISTED(tone_fill_table_16<Level>),
	LISTED(tone_map_16),
};

template <class Level>
constexpr gpu_operation tone_operation()
{
	return { has_8_bits, tone_scratch_bytes, tone_launch<Level>,
		 WITH_COUNT(tone_kernels<Level>), WRITES_ONCE };
}

#endif
