#include "gpu/grid.h"

#include <sys/mman.h>
#include <sys/param.h>

#include "gpu/device.h"
#include "gpu/operation.h"
#include "gpu/residency.h"
#include "shm/clock.h"

#define DEFAULT_THREADS 256 /* 16 bytes each of a 64 x 64 image */
#define LINK_THREADS 320    /* for each multiprocessor: enough loads in flight to fill the link */
#define HUGE_PAGE (2 << 20)
#define START_TIMEOUT_NS (30 * SECOND)

/* The start of the pinned memory. The rings follow. */
struct words {
	alignas(CACHE_PAIR) struct grid_control control;
	alignas(CACHE_PAIR) uint64_t started;
};

/* Shared memory is set aside while a multiprocessor is empty, which under a resident grid it never
 * is again: unless the grid asks for all of it, a later kernel that wants some never starts. */
static int prepare_kernel(const struct kernel *kernel, struct footprint *footprint,
			  struct complaint *why)
{
	struct cudaFuncAttributes attributes;

	TRY_CUDA(cudaFuncSetAttribute(kernel->function,
				      cudaFuncAttributePreferredSharedMemoryCarveout,
				      cudaSharedmemCarveoutMaxShared),
		 why);
	TRY_CUDA(cudaFuncGetAttributes(&attributes, kernel->function), why);
	*footprint =
		(struct footprint){ kernel->threads, attributes.numRegs,
				    attributes.sharedSizeBytes + kernel->dynamic_shared_bytes };
	return 0;
}

/* Lowers `*each` until one block of any large-job kernel fits beside that many. */
static int leave_room(const struct cudaDeviceProp *device, const struct footprint *resident,
		      uint32_t *each, struct complaint *why)
{
	const struct gpu_operation *operation;

	for (uint32_t number = 1; (operation = gpu_operation_find(number)); number++) {
		for (uint32_t i = 0; i < operation->kernel_count; i++) {
			struct footprint guest;
			int status = prepare_kernel(&operation->kernels[i], &guest, why);

			if (status)
				return status;

			const uint32_t beside = residency_blocks(device, resident, &guest);

			*each = MIN(beside, *each);
		}
	}
	return 0;
}

static int choose_size(struct grid *grid, const struct cudaDeviceProp *device, uint32_t asked,
		       bool beside_streams, struct complaint *why)
{
	const struct kernel kernel = { grid->module->resident, grid->threads,
				       grid->module->shared_bytes };
	const uint32_t multiprocessors = device->multiProcessorCount;
	struct footprint resident;
	int status = prepare_kernel(&kernel, &resident, why);

	if (status)
		return status;

	uint32_t each = residency_blocks(device, &resident, NULL);

	if (!each)
		return complain(why, -EINVAL,
				"a block of %u threads does not fit this GPU; lower --threads",
				grid->threads);
	if (beside_streams && (status = leave_room(device, &resident, &each, why)))
		return status;

	/* Where a block leaves no room beside it, large jobs get half the multiprocessors. */
	const uint32_t fitting = each ? each * multiprocessors : multiprocessors / 2;
	const uint32_t most = MIN(fitting, MAX_BLOCKS);

	if (asked > most)
		return complain(why, -EINVAL,
				"--blocks %u: at most %u blocks of %u threads can be resident%s",
				asked, most, grid->threads,
				beside_streams ? " beside large jobs" : "");
	/* A small image keeps no more than the default number of threads loading. */
	grid->spread = multiprocessors * LINK_THREADS / MIN(grid->threads, DEFAULT_THREADS);
	/* Beside large jobs, more blocks than the link can feed would only be in the way. */
	grid->blocks = asked            ? asked
		       : beside_streams ? MIN(roundup(grid->spread, multiprocessors), most)
					: most;
	return 0;
}

/* Huge pages spare the relay, which touches every ring, its TLB misses. */
static int pin_host_memory(struct grid *grid, size_t bytes, struct complaint *why)
{
	bytes = roundup(bytes, HUGE_PAGE);

	void *base = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (base == MAP_FAILED)
		return complain(why, -ENOMEM, "cannot map the blocks' rings: %m");
	madvise(base, bytes, MADV_HUGEPAGE);
	madvise(base, bytes, MADV_DONTFORK);
	grid->host = (struct span){ base, bytes };
	return device_pin(&grid->host, why);
}

static int make_rings(struct grid *grid, bool requests_in_gpu, struct complaint *why)
{
	const size_t slots = (size_t)grid->blocks * BLOCK_SLOTS;
	const size_t request_bytes = slots * sizeof(struct block_request);
	const size_t response_bytes = slots * sizeof(struct block_response);
	const size_t inbox_bytes = (size_t)INBOXES * INBOX_BYTES;
	struct dispatch_memory *memory = &grid->memory;
	int status = pin_host_memory(
		grid, sizeof(struct words) + response_bytes + (requests_in_gpu ? 0 : request_bytes),
		why);

	if (!status && requests_in_gpu)
		status = window_open(&grid->window,
				     inbox_bytes + request_bytes + sizeof(*memory->control), why);
	if (status)
		return status;

	struct words *words = (struct words *)grid->host.base;

	memory->control = &words->control;
	memory->responses = (struct block_response *)(words + 1);
	memory->requests = (struct block_request *)(memory->responses + slots);
	grid->arguments = (struct grid_arguments){ .requests = memory->requests,
						   .responses = memory->responses,
						   .control = (uint64_t *)&words->control,
						   .started = &words->started };
	if (requests_in_gpu) {
		memory->inboxes = grid->window.host;
		memory->device_inboxes = grid->window.device;
		memory->requests = (struct block_request *)(memory->inboxes + inbox_bytes);
		grid->arguments.requests =
			(struct block_request *)(memory->device_inboxes + inbox_bytes);
		memory->control = (struct grid_control *)(memory->requests + slots);
		grid->arguments.control = (const uint64_t *)(grid->arguments.requests + slots);
	}
	return 0;
}

int grid_open(struct grid *grid, const struct module *module, const struct cudaDeviceProp *device,
	      const struct engine_config *config, bool beside_streams, struct complaint *why)
{
	*grid = (struct grid){ .module = module,
			       .threads = config->threads ? config->threads : DEFAULT_THREADS };

	int status = choose_size(grid, device, config->blocks, beside_streams, why);

	if (!status)
		status = make_rings(grid, config->requests_in_gpu, why);
	if (status)
		return status;

	const size_t state_bytes = CACHE_PAIR + grid->blocks * sizeof(*grid->arguments.counts);
	int lowest, highest;

	/* A priority of its own keeps the stream apart from the large jobs' in the hardware too. */
	TRY_CUDA(cudaDeviceGetStreamPriorityRange(&lowest, &highest), why);
	TRY_CUDA(cudaStreamCreateWithPriority(&grid->stream, cudaStreamNonBlocking, highest), why);
	TRY_CUDA(cudaMalloc((void **)&grid->arguments.mirror, state_bytes), why);
	TRY_CUDA(cudaMemsetAsync(grid->arguments.mirror, 0, state_bytes, grid->stream), why);
	grid->arguments.counts = (uint32_t *)((char *)grid->arguments.mirror + CACHE_PAIR);
	return 0;
}

void grid_close(struct grid *grid)
{
	cudaFree(grid->arguments.mirror);
	if (grid->stream)
		cudaStreamDestroy(grid->stream);
	window_close(&grid->window);
	for (struct span left = grid->host; left.bytes;)
		device_unpin_piece(&left);
	if (grid->host.bytes)
		munmap(grid->host.base, grid->host.bytes);
}

int grid_check(const struct grid *grid, struct complaint *why)
{
	const cudaError_t state = cudaStreamQuery(grid->stream);

	if (state == cudaErrorNotReady)
		return 0;
	return complain(why, -EIO, "GPU fault in the resident grid: %s",
			state ? cudaGetErrorString(state) : "it ended unasked");
}

int grid_start(struct grid *grid, struct complaint *why)
{
	struct grid_arguments *arguments = &grid->arguments;
	const int64_t deadline_ns = clock_ns() + START_TIMEOUT_NS;

	arguments->launch = arguments->launch % INT32_MAX + 1; /* never 0, which `stop` starts as */
	TRY_CUDA(cudaLaunchKernel(grid->module->resident, (dim3){ grid->blocks, 1, 1 },
				  (dim3){ grid->threads, 1, 1 }, (void *[]){ arguments },
				  grid->module->shared_bytes, grid->stream),
		 why);
	grid->up = true;

	while (load_acquire(arguments->started) != arguments->launch) {
		int status = grid_check(grid, why);

		if (status)
			return status;
		if (clock_ns() > deadline_ns)
			return complain(
				why, -EIO,
				"%u blocks did not all become resident; if MPS limits this process, lower --blocks",
				grid->blocks);
	}
	return 0;
}

int grid_stop(struct grid *grid, struct complaint *why)
{
	store_relaxed(&grid->memory.control->stop, grid->arguments.launch);
	fence_write_combined();

	const cudaError_t error = cudaStreamSynchronize(grid->stream);

	grid->up = false;
	return error ? complain(why, -EIO, "GPU fault in the resident grid: %s",
				cudaGetErrorString(error))
		     : 0;
}
