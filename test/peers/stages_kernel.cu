/* The resident kernel, with a first loaded operation that does quantize's steps and looks at the
 * clock after each. The result is the cycles that each took. With a last parameter, it only counts
 * the cycles in that many nanoseconds. For 64 x 64 pixels and 256 threads. */
#define WITH_LOADED
#include "gpu/resident.cu"

__device__ uint64_t global_ns()
{
	uint64_t ns;

	asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
	return ns;
}

extern "C" __device__ int pixring_run_loaded(const pixring_job &job, pixring_result &result)
{
	tone_shared &tones = *(tone_shared *)operation_shared;
	uint32_t last = clock(), stage = 0;
	auto lap = [&] {
		__syncthreads();

		const uint32_t now = clock();

		if (threadIdx.x == 0)
			result.u32[stage] = now - last;
		stage++;
		last = now;
	};

	if (job.params.u32[7]) {
		for (const uint64_t start_ns = global_ns();
		     global_ns() - start_ns < job.params.u32[7];)
			;
		lap();
		return 0;
	}

	const uint4 pixels = ((const uint4 *)job.input.data)[threadIdx.x];

	const quantize_level level(job);

	tones.counts[threadIdx.x] = 0;
	tones.kept[threadIdx.x].x = pixels.x; /* waits for the load */
	lap();
	tone_count(tones.counts, pixels);
	lap();
	tone_fill_table(tones.counts, tones.table, 64 * 64, level);
	lap();
	((uint4 *)job.output.data)[threadIdx.x] =
		map_bytes(pixels, [&](uint32_t v) { return tones.table[v]; });
	lap();
	if (threadIdx.x == 0)
		asm volatile("fence.acq_rel.sys;" ::: "memory");
	lap();
	return 0;
}
