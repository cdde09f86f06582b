#include "gpu/streams.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "gpu/copy.h"
#include "gpu/operation.h"
#include "shm/clock.h"
#include "shm/image.h"

/* Each stream owns this much GPU memory, so that a small job makes no call to get any. */
#define OWN_BYTES ((size_t)512 << 10)

/* A kernel that reaches into host memory saves a copy's fixed cost. But small jobs on the resident
 * grid wait behind its traffic, and under load the copy engines overlap better. So only an image of
 * up to this size stays there, and only when no other job is running. */
#define DIRECT_BYTES ((size_t)2 << 20)

/* From this size, starting on part of an input gains more than the extra calls cost. */
#define OVERLAP_BYTES ((size_t)8 << 20)

struct slot {
	cudaStream_t stream;
	uint8_t *own_memory;
	struct block_report *report; /* pinned; operations' launches store their results here too */
	struct task task;
	int64_t started_ns;
};

struct streams {
	const void *one_block;
	uint32_t shared_bytes;
	int multiprocessors;
	cudaMemPool_t pool; /* for larger jobs; keeps what they give back */
	cudaStream_t side;  /* copies the last rows of an input beside the kernels for the first */
	cudaEvent_t copied;
	void *own_memory, *reports;
	uint32_t count, running;
	uint32_t turn; /* which of the younger jobs is asked next */
	struct slot *slots;
	/* The running slots, oldest first, and then the free ones, most recently used first. */
	struct slot *order[];
};

static int fault(struct complaint *why, cudaError_t error)
{
	return complain(why, -EIO, "a job on a CUDA stream failed: %s", cudaGetErrorString(error));
}

static cudaError_t create_pool(struct streams *streams)
{
	struct cudaMemPoolProps properties = { .allocType = cudaMemAllocationTypePinned,
					       .location.type = cudaMemLocationTypeDevice };
	uint64_t keep_bytes = UINT64_MAX;
	int may_wait = false; /* for another stream's job, to reuse its memory */

	return cudaGetDevice(&properties.location.id)
		       ?: cudaDeviceGetAttribute(&streams->multiprocessors,
						 cudaDevAttrMultiProcessorCount,
						 properties.location.id)
		       ?: cudaMemPoolCreate(&streams->pool, &properties)
		       ?: cudaMemPoolSetAttribute(streams->pool, cudaMemPoolAttrReleaseThreshold,
						  &keep_bytes)
		       ?: cudaMemPoolSetAttribute(streams->pool,
						  cudaMemPoolReuseAllowInternalDependencies,
						  &may_wait);
}

static cudaError_t create_slots(struct streams *streams)
{
	cudaError_t error = cudaMalloc(&streams->own_memory, streams->count * OWN_BYTES);

	if (!error)
		error = cudaMallocHost(&streams->reports,
				       streams->count * sizeof(struct block_report));
	for (uint32_t i = 0; i < streams->count && !error; i++) {
		struct slot *slot = streams->order[i] = &streams->slots[i];

		slot->own_memory = (uint8_t *)streams->own_memory + i * OWN_BYTES;
		slot->report = (struct block_report *)streams->reports + i;
		error = cudaStreamCreateWithFlags(&slot->stream, cudaStreamNonBlocking);
	}
	return error;
}

static cudaError_t create_side(struct streams *streams)
{
	cudaError_t error = cudaStreamCreateWithFlags(&streams->side, cudaStreamNonBlocking);

	return error ?: cudaEventCreateWithFlags(&streams->copied, cudaEventDisableTiming);
}

int streams_open(struct streams **opened, uint32_t count, const struct module *module,
		 struct complaint *why)
{
	struct streams *streams = calloc(1, sizeof(*streams) + count * sizeof(*streams->order));

	if (!streams || !(streams->slots = calloc(count, sizeof(*streams->slots)))) {
		free(streams);
		return complain(why, -ENOMEM, "no memory for %u streams", count);
	}
	streams->one_block = module->one_block;
	streams->shared_bytes = module->shared_bytes;
	streams->count = count;

	cudaError_t error = create_pool(streams) ?: create_slots(streams) ?: create_side(streams);

	if (error) {
		streams_close(streams);
		return complain(why, -EIO, "cannot set up %u CUDA streams and their memory: %s",
				count, cudaGetErrorString(error));
	}
	*opened = streams;
	return 0;
}

void streams_close(struct streams *streams)
{
	for (uint32_t i = 0; i < streams->count && streams->slots[i].stream; i++) {
		cudaStreamSynchronize(streams->slots[i].stream);
		cudaStreamDestroy(streams->slots[i].stream);
	}
	if (streams->side)
		cudaStreamDestroy(streams->side);
	if (streams->copied)
		cudaEventDestroy(streams->copied);
	if (streams->pool)
		cudaMemPoolDestroy(streams->pool);
	cudaFreeHost(streams->reports);
	cudaFree(streams->own_memory);
	free(streams->slots);
	free(streams);
}

static cudaError_t queue_one_block(const struct streams *streams, struct slot *slot,
				   struct pixring_job *job)
{
	void *arguments[] = { job, &slot->report };

	return cudaLaunchKernel(streams->one_block, (dim3){ 1, 1, 1 },
				(dim3){ ONE_BLOCK_THREADS, 1, 1 }, arguments, streams->shared_bytes,
				slot->stream);
}

/* How much GPU memory an image needs: none if it is unused, or may and can stay where it is. */
static size_t room_for(const struct pixring_image *image, bool may_stay)
{
	if (may_stay && image_bytes(image) <= DIRECT_BYTES &&
	    image->stride == image_row_bytes(image) &&
	    ((uintptr_t)image->data | image->stride) % 16 == 0)
		return 0;
	return roundup(image_bytes(image), LAUNCH_ALIGNMENT);
}

/* How a job is to run. */
struct plan {
	const struct gpu_operation *operation;  /* NULL: in one block */
	size_t input, operand, output, scratch; /* bytes of GPU memory, in this order */
	uint32_t early_rows; /* of the input, to start on before the others have come */
};

static struct plan make_plan(const struct pixring_job *job, bool one_block, bool alone)
{
	const struct gpu_operation *operation =
		one_block ? NULL : gpu_operation_find(job->operation);
	const uint32_t traits = operation ? operation->traits : 0;
	struct plan plan = { .operation = operation,
			     .input = room_for(&job->input, alone && traits & READS_ONCE),
			     .operand = room_for(&job->operand, false),
			     .output = room_for(&job->output, alone && traits & WRITES_ONCE) };

	if (operation && operation->scratch_bytes)
		plan.scratch = roundup(operation->scratch_bytes(job), LAUNCH_ALIGNMENT);
	/* The last quarter, kept aligned, takes longer to copy than kernels need for the rest. */
	if (traits & ADDS_UP && plan.input >= OVERLAP_BYTES)
		plan.early_rows = job->input.height / 4 * 3 / LAUNCH_ALIGNMENT * LAUNCH_ALIGNMENT;
	return plan;
}

/* Moves the image to `memory`, packed, if it has room there. Returns what follows. */
static uint8_t *place(struct pixring_image *image, uint8_t *memory, size_t room)
{
	if (room) {
		image->data = memory;
		image->stride = (uint32_t)image_row_bytes(image);
	}
	return memory + room;
}

static void drop_rows(struct pixring_image *image, uint32_t rows)
{
	image->data = image_row(image, rows);
	image->height -= rows;
}

/* Copies all of the input and launches on its first `rows`. Leaves `launch` set for the others. */
static cudaError_t queue_early(const struct streams *streams, struct launch *launch,
			       struct pixring_image host, uint32_t rows)
{
	struct launch early = *launch;
	struct pixring_image first = host;

	first.height = early.job.input.height = rows;
	drop_rows(&host, rows);
	drop_rows(&launch->job.input, rows);
	launch->continues = true;

	return copy_view(&first, &early.job.input, cudaMemcpyHostToDevice, launch->stream)
	       ?: cudaEventRecord(streams->copied, launch->stream)
	       ?: cudaStreamWaitEvent(streams->side, streams->copied, 0)
	       ?: copy_view(&host, &launch->job.input, cudaMemcpyHostToDevice, streams->side)
	       ?: cudaEventRecord(streams->copied, streams->side)
	       ?: gpu_operation_find(early.job.operation)->launch(&early)
	       ?: cudaStreamWaitEvent(launch->stream, streams->copied, 0);
}

/* Copy in, launch, copy out. */
static cudaError_t queue_stages(const struct streams *streams, struct slot *slot,
				const struct plan *plan, uint8_t *memory)
{
	const struct pixring_job *host = &slot->task.job;
	struct launch launch = { .job = *host,
				 .result = &slot->report->result,
				 .stream = slot->stream,
				 .multiprocessors = (uint32_t)streams->multiprocessors };
	struct pixring_job *gpu = &launch.job;
	cudaError_t error;

	memory = place(&gpu->input, memory, plan->input);
	memory = place(&gpu->operand, memory, plan->operand);
	launch.scratch = place(&gpu->output, memory, plan->output);

	error = copy_view(&host->operand, &gpu->operand, cudaMemcpyHostToDevice, slot->stream);
	if (!error)
		error = plan->early_rows
				? queue_early(streams, &launch, host->input, plan->early_rows)
				: copy_view(&host->input, &gpu->input, cudaMemcpyHostToDevice,
					    slot->stream);
	if (!error)
		error = plan->operation ? plan->operation->launch(&launch)
					: queue_one_block(streams, slot, gpu);
	return error
		       ?: copy_view(&host->output, &gpu->output, cudaMemcpyDeviceToHost,
				    slot->stream);
}

/* Returns cudaErrorMemoryAllocation, with nothing queued, when the GPU has no room for the job. */
static cudaError_t queue_job(const struct streams *streams, struct slot *slot, bool one_block)
{
	struct pixring_job *job = &slot->task.job;

	/* A loaded operation may leave output unwritten, and GPU memory holds others' pixels. */
	if (job->operation >= PIXRING_FIRST_LOADED)
		return queue_one_block(streams, slot, job);

	const struct plan plan = make_plan(job, one_block, !streams->running);
	const size_t bytes = plan.input + plan.operand + plan.output + plan.scratch;

	if (bytes <= OWN_BYTES)
		return queue_stages(streams, slot, &plan, slot->own_memory);

	void *memory;
	cudaError_t error = cudaMallocFromPoolAsync(&memory, bytes, streams->pool, slot->stream);

	if (error)
		return error;
	error = queue_stages(streams, slot, &plan, memory);
	return cudaFreeAsync(memory, slot->stream) ?: error;
}

int streams_start(struct streams *streams, const struct task *task, bool one_block,
		  struct complaint *why)
{
	if (streams->running == streams->count)
		return -EAGAIN;

	struct slot *slot = streams->order[streams->running];

	slot->task = *task;
	*slot->report = (struct block_report){ 0 };

	cudaError_t error = queue_job(streams, slot, one_block);

	if (error == cudaErrorMemoryAllocation) {
		cudaGetLastError(); /* or the next launch would report it */
		if (streams->running)
			return -EAGAIN;
		slot->report->status = -ENOMEM;
	} else if (error) {
		return fault(why, error);
	}
	slot->started_ns = clock_ns();
	streams->running++;
	return 0;
}

/* A query takes the driver's lock, so a call makes at most two: of the oldest job, which nearly
 * always ends first, and of one other in turn, so that a long job hides no short one. */
int streams_finish(struct streams *streams, struct outcome *outcome, struct complaint *why)
{
	if (!streams->running)
		return -EAGAIN;

	uint32_t at = 0;
	cudaError_t error = cudaStreamQuery(streams->order[0]->stream);

	if (error == cudaErrorNotReady && streams->running > 1) {
		at = 1 + streams->turn++ % (streams->running - 1);
		error = cudaStreamQuery(streams->order[at]->stream);
	}
	if (error)
		return error == cudaErrorNotReady ? -EAGAIN : fault(why, error);

	struct slot *slot = streams->order[at];

	streams->running--;
	memmove(&streams->order[at], &streams->order[at + 1],
		(streams->running - at) * sizeof(*streams->order));
	streams->order[streams->running] = slot;
	*outcome = (struct outcome){ .cookie = slot->task.cookie,
				     .status = slot->report->status,
				     .result = slot->report->result };
	return 0;
}

const struct task *streams_oldest(const struct streams *streams, int64_t *started_ns)
{
	if (!streams->running)
		return NULL;
	*started_ns = streams->order[0]->started_ns;
	return &streams->order[0]->task;
}

void streams_trim(struct streams *streams)
{
	/* The pool lets go only of memory whose streams have been waited for. All are idle. */
	for (uint32_t i = 0; i < streams->count; i++)
		cudaStreamSynchronize(streams->slots[i].stream);
	cudaMemPoolTrimTo(streams->pool, 0);
}
