/* What the programs that time kernels share. The data is on the GPU throughout, and each program
 * prints CSV. Any failure ends the program with status 1. */
#ifndef TEST_PEERS_KERNEL_TIMER_CUH
#define TEST_PEERS_KERNEL_TIMER_CUH

#include <err.h>

#include <algorithm>
#include <cstdio>
#include <vector>

#include "gpu/operation.h"

extern "C" {
#include "shm/check.h"
#include "shm/image.h"
}

#define MUST(call)                                                                                 \
	do {                                                                                       \
		if (cudaError_t failure = (call))                                                  \
			errx(1, "%s: %s", #call, cudaGetErrorString(failure));                     \
	} while (0)

/* GPU memory, padded as struct launch promises. */
struct gpu_buffer {
	void *data;
	size_t bytes;

	explicit gpu_buffer(size_t its_bytes) : bytes(its_bytes)
	{
		MUST(cudaMalloc(&data, bytes + LAUNCH_ALIGNMENT));
	}

	template <class Item>
	explicit gpu_buffer(const std::vector<Item> &items)
	    : gpu_buffer(items.size() * sizeof(Item))
	{
		MUST(cudaMemcpy(data, items.data(), bytes, cudaMemcpyHostToDevice));
	}

	gpu_buffer(const gpu_buffer &) = delete;

	~gpu_buffer()
	{
		cudaFree(data);
	}

	template <class Item>
	std::vector<Item> read() const
	{
		std::vector<Item> items(bytes / sizeof(Item));

		MUST(cudaMemcpy(items.data(), data, bytes, cudaMemcpyDeviceToHost));
		return items;
	}
};

/* A job whose images are packed in gpu_buffers. Calling it queues its kernels on the default
 * stream, as the streams engine would between its copies. */
struct grid_job {
	struct launch launch = {};
	const gpu_operation *operation;

	explicit grid_job(pixring_job job) : operation(gpu_operation_find(job.operation))
	{
		uint64_t work_ns;

		if (pixring_reason reason = check_job(NULL, &job, &work_ns))
			errx(1, "%s", reason_text(reason));
		launch.job = job;
		if (operation->scratch_bytes)
			MUST(cudaMalloc(&launch.scratch, operation->scratch_bytes(&job)));
		MUST(cudaMallocHost(&launch.result, sizeof(*launch.result)));
		*launch.result = {};
		MUST(cudaDeviceGetAttribute((int *)&launch.multiprocessors,
					    cudaDevAttrMultiProcessorCount, 0));
	}

	grid_job(const grid_job &) = delete;

	~grid_job()
	{
		cudaFree(launch.scratch);
		cudaFreeHost(launch.result);
	}

	void operator()() const
	{
		MUST(operation->launch(&launch));
	}
};

/* Keeps the GPU busy while the host queues the work, so that the host's calls are not timed. */
static __global__ void hold_the_stream()
{
	for (long long start = clock64(); clock64() - start < 100000;)
		;
}

/* The median time between events on either side of `queue_work()`, after one run to warm up. */
template <class Work>
double median_us(const Work &queue_work, int runs = 21)
{
	std::vector<float> times_ms(runs);
	cudaEvent_t start, stop;

	MUST(cudaEventCreate(&start));
	MUST(cudaEventCreate(&stop));
	queue_work();
	for (float &time_ms : times_ms) {
		hold_the_stream<<<1, 1>>>();
		MUST(cudaEventRecord(start));
		queue_work();
		MUST(cudaEventRecord(stop));
		MUST(cudaEventSynchronize(stop));
		MUST(cudaEventElapsedTime(&time_ms, start, stop));
	}
	MUST(cudaEventDestroy(start));
	MUST(cudaEventDestroy(stop));
	std::sort(times_ms.begin(), times_ms.end());
	return 1000.0 * times_ms[runs / 2];
}

inline void print_heading()
{
	puts("operation,case,implementation,kernel_us");
}

inline void print_row(const char *operation, const char *its_case, const char *implementation,
		      double kernel_us)
{
	printf("%s,%s,%s,%.1f\n", operation, its_case, implementation, kernel_us);
}

#endif
