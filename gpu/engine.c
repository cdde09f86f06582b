/* The three GPU engines are two lanes, alone or together: `queue` is the resident grid, `streams`
 * is the keeper's streams, and `auto` sends each task down the one that suits it. */
#include <stdio.h>

#include "gpu/device.h"
#include "gpu/keeper.h"
#include "gpu/operation.h"

#define STREAMS_BESIDE_GRID 16 /* few enough for each to have a hardware queue to itself */
#define SMALL_JOB_NS 4048      /* operation_work_ns() of a 64 x 64 quantize */
#define DEFAULT_DEADLINE_NS (2 * SECOND)
#define WATCHDOG_RENEW_NS (500 * MILLISECOND) /* watchdogs bite after 2 s at the soonest */

struct gpu_engine {
	struct engine engine;
	struct dispatch dispatch;
	uint32_t stream_count, on_streams;
	bool has_refusal;
	uint64_t refused_cookie;
	struct module module;
	struct complaint overdue;
	alignas(CACHE_PAIR) struct grid grid;
	struct keeper keeper;
};

static void set_wanted(struct keeper *keeper, bool wanted)
{
	if (keeper->wanted == wanted)
		return;
	store_relaxed(&keeper->wanted, wanted);
	doze_wake(&keeper->doze);
}

static bool send_to_streams(struct gpu_engine *gpu, const struct task *task)
{
	struct keeper *keeper = &gpu->keeper;

	if (gpu->on_streams == gpu->stream_count)
		return false;
	gpu->on_streams++;
	*fifo_tail(&keeper->to_keeper, keeper->tasks) = *task;
	fifo_push(&keeper->to_keeper);
	doze_wake(&keeper->doze);
	return true;
}

static bool send_to_grid(struct gpu_engine *gpu, const struct task *task)
{
	if (task->work_ns > BLOCK_BUDGET_NS && load_relaxed(&gpu->keeper.draining))
		return false;
	return dispatch_send(&gpu->dispatch, task) >= 0;
}

static bool refuse_as_too_big(struct gpu_engine *gpu, const struct task *task)
{
	if (gpu->has_refusal)
		return false;
	gpu->has_refusal = true;
	gpu->refused_cookie = task->cookie;
	return true;
}

static bool gpu_enqueue(struct engine *engine, const struct task *task)
{
	struct gpu_engine *gpu = (struct gpu_engine *)engine;

	set_wanted(&gpu->keeper, true);
	if (engine->blocks && task_is_small(task))
		return send_to_grid(gpu, task);
	if (gpu->stream_count)
		return send_to_streams(gpu, task);
	if (gpu_operation_find(task->job.operation)->fits_block(&task->job))
		return send_to_grid(gpu, task);
	return refuse_as_too_big(gpu, task);
}

static bool gpu_dequeue(struct engine *engine, struct outcome *outcome)
{
	struct gpu_engine *gpu = (struct gpu_engine *)engine;
	struct fifo *finished = &gpu->keeper.from_keeper;

	if (gpu->on_streams && fifo_waiting(finished)) {
		*outcome = *fifo_head(finished, gpu->keeper.outcomes);
		fifo_pop(finished);
		gpu->on_streams--;
		return true;
	}
	if (gpu->has_refusal) {
		*outcome = (struct outcome){ .cookie = gpu->refused_cookie,
					     .status = reason_status(PIXRING_REASON_BLOCK_LIMIT),
					     .reason = PIXRING_REASON_BLOCK_LIMIT };
		gpu->has_refusal = false;
		return true;
	}
	return gpu->dispatch.in_flight && dispatch_receive(&gpu->dispatch, outcome);
}

static const char *gpu_tend(struct engine *engine, int64_t now_ns)
{
	struct gpu_engine *gpu = (struct gpu_engine *)engine;

	if (load_acquire(&gpu->keeper.faulted)) /* [fault] */
		return gpu->keeper.why.text;
	if (!engine->blocks)
		return NULL;
	dispatch_tend(&gpu->dispatch);

	const uint32_t overdue =
		engine->catalogue.loaded_count
			? dispatch_overdue(&gpu->dispatch, now_ns, gpu->keeper.deadline_ns)
			: 0;

	if (!overdue)
		return NULL;
	keeper_complain_overdue(&gpu->keeper, overdue, &gpu->overdue);
	return gpu->overdue.text;
}

static void gpu_rest(struct engine *engine)
{
	set_wanted(&((struct gpu_engine *)engine)->keeper, false);
}

static void gpu_unpin(struct engine *engine, const struct span *memory, size_t count)
{
	keeper_unpin(&((struct gpu_engine *)engine)->keeper, memory, count);
}

static int gpu_pin(struct engine *engine, struct span memory, struct complaint *why)
{
	TRY_CUDA(cudaSetDevice(((struct gpu_engine *)engine)->keeper.device), why);

	int status = device_pin(&memory, why);

	if (status && memory.bytes)
		gpu_unpin(engine, &memory, 1);
	return status;
}

static void release(struct gpu_engine *gpu)
{
	if (gpu->keeper.streams)
		streams_close(gpu->keeper.streams);
	if (gpu->keeper.grid)
		grid_close(&gpu->grid);
	dispatch_close(&gpu->dispatch);
	module_unload(&gpu->module);
	free(gpu);
}

static void gpu_close(struct engine *engine)
{
	struct gpu_engine *gpu = (struct gpu_engine *)engine;

	keeper_stop(&gpu->keeper);
	release(gpu);
}

static int open_grid(struct gpu_engine *gpu, const struct cudaDeviceProp *device,
		     const struct engine_config *config, struct complaint *why)
{
	struct grid *grid = gpu->keeper.grid = &gpu->grid;
	int status = grid_open(grid, &gpu->module, device, config, gpu->stream_count, why);

	if (status)
		return status;
	if (dispatch_open(&gpu->dispatch, grid->memory, grid->blocks, grid->spread))
		return complain(why, -ENOMEM, "out of memory");
	gpu->engine.blocks = grid->blocks;
	gpu->engine.threads = grid->threads;
	gpu->engine.requests_in_gpu = config->requests_in_gpu;
	/* One job running in each block that the link can feed, the next one waiting, and some
	 * that have finished and not yet been collected. */
	gpu->engine.window_ns = (uint64_t)gpu->dispatch.spread * SMALL_JOB_NS * 5 / 2;
	return 0;
}

static int open_lanes(struct gpu_engine *gpu, const struct engine_config *config, bool has_grid,
		      struct complaint *why)
{
	struct keeper *keeper = &gpu->keeper;
	struct cudaDeviceProp device;
	int watchdog, status = device_open(config->device, &device, why);

	if (!status)
		status = module_load(&gpu->module, &device, config, &gpu->engine.catalogue, why);
	if (!status && has_grid)
		status = open_grid(gpu, &device, config, why);
	if (!status && gpu->stream_count)
		status = streams_open(&keeper->streams, gpu->stream_count, &gpu->module, why);
	/* The first launch is slow, and may fail: better now than under a producer's request. */
	if (!status && has_grid)
		status = grid_start(&gpu->grid, why);
	if (gpu->grid.up && !status)
		status = grid_stop(&gpu->grid, why);
	if (status)
		return status;

	TRY_CUDA(cudaDeviceGetAttribute(&watchdog, cudaDevAttrKernelExecTimeout, config->device),
		 why);
	snprintf(gpu->engine.device, sizeof(gpu->engine.device), "%s", device.name);
	if (watchdog) /* a renewal waits for the jobs that have begun */
		gpu->engine.max_work_ns /= 20;
	keeper->device = config->device;
	keeper->long_tasks = &gpu->dispatch.long_tasks;
	keeper->catalogue = &gpu->engine.catalogue;
	keeper->deadline_ns = config->deadline_ns ? config->deadline_ns : DEFAULT_DEADLINE_NS;
	keeper->renew_ns = config->renew_ns ? config->renew_ns : watchdog ? WATCHDOG_RENEW_NS : 0;
	return keeper_start(keeper) ? complain(why, -EAGAIN, "cannot start a thread") : 0;
}

int gpu_engine_open(struct engine **engine, const struct engine_config *config,
		    struct complaint *why)
{
	const bool has_grid = strcmp(config->name, "streams") != 0;
	const bool has_streams = strcmp(config->name, "queue") != 0;

	if (!has_grid && config->requests_in_gpu)
		return complain(
			why, -EINVAL,
			"the streams engine has no request rings for --request-memory gpu to move");

	struct gpu_engine *gpu = calloc_aligned(1, sizeof(*gpu));

	if (!gpu)
		return complain(why, -ENOMEM, "out of memory");
	gpu->stream_count = !has_streams ? 0 : has_grid ? STREAMS_BESIDE_GRID : MAX_STREAMS;
	gpu->engine = (struct engine){
		.enqueue = gpu_enqueue,
		.dequeue = gpu_dequeue,
		.tend = gpu_tend,
		.rest = gpu_rest,
		.pin = gpu_pin,
		.unpin = gpu_unpin,
		.close = gpu_close,
		.name = !has_streams ? "queue"
			: has_grid   ? "auto"
				     : "streams",
		.window_ns = (uint64_t)MAX_STREAMS * SMALL_JOB_NS,
		/* Either way, about a second of the GPU's time. */
		.max_work_ns = has_streams ? 300 * SECOND : SECOND,
		.spin_ns = 200 * MICROSECOND,
	};

	int status = open_lanes(gpu, config, has_grid, why);

	if (!status)
		*engine = &gpu->engine;
	else if (!gpu->grid.up) /* or else freeing anything would wait for ever */
		release(gpu);
	return status;
}
