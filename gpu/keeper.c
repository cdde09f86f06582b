#include "gpu/keeper.h"

#include "gpu/device.h"
#include "gpu/operation.h"

#define CHECK_PERIOD_NS (5 * MILLISECOND)
#define PAUSE_GAP_NS (2 * MILLISECOND)      /* of full service between two pauses */
#define UNPIN_BUDGET_NS (300 * MICROSECOND) /* a pause begins no further piece after this */
#define LINGER_NS (2 * MILLISECOND)         /* spin this long after a large job, for the next */

bool task_is_small(const struct task *task)
{
	const struct gpu_operation *operation = gpu_operation_find(task->job.operation);

	/* A loaded operation has only its block function. */
	return !operation ||
	       (task->work_ns <= BLOCK_BUDGET_NS && operation->fits_block(&task->job));
}

int keeper_complain_overdue(const struct keeper *keeper, uint32_t operation, struct complaint *why)
{
	return complain(
		why, -EIO,
		"operation \"%s\" ran past --deadline-ms %d, and a block cannot be interrupted; mend it or raise the deadline",
		operation_find(keeper->catalogue, operation)->signature.name,
		(int)(keeper->deadline_ns / MILLISECOND));
}

static int start_jobs(struct keeper *keeper)
{
	struct fifo *fifo = &keeper->to_keeper;

	if (!fifo_waiting(fifo))
		return 0;

	const struct task *task = fifo_head(fifo, keeper->tasks);
	int status = streams_start(keeper->streams, task, task_is_small(task), &keeper->why);

	if (!status) {
		fifo_pop(fifo);
		keeper->running++;
	}
	return status == -EAGAIN ? 0 : status;
}

static int finish_jobs(struct keeper *keeper)
{
	struct fifo *fifo = &keeper->from_keeper;

	for (; keeper->running; keeper->running--) {
		int status = streams_finish(keeper->streams, fifo_tail(fifo, keeper->outcomes),
					    &keeper->why);

		if (status)
			return status == -EAGAIN ? 0 : status;
		fifo_push(fifo);
	}
	return 0;
}

static bool grid_is_up(const struct keeper *keeper)
{
	return keeper->grid && keeper->grid->up;
}

static bool pause_is_due(const struct keeper *keeper, int64_t now_ns)
{
	if (load_acquire(&keeper->unpin_count)) /* [unpin] */
		return !load_relaxed(&keeper->wanted) || now_ns - keeper->paused_ns >= PAUSE_GAP_NS;
	return keeper->renew_ns && grid_is_up(keeper) &&
	       now_ns - keeper->started_ns >= keeper->renew_ns;
}

static void unpin_some(struct keeper *keeper)
{
	const int64_t until_ns = clock_ns() + UNPIN_BUDGET_NS;
	size_t count = load_acquire(&keeper->unpin_count); /* [unpin] */

	while (count && clock_ns() < until_ns) {
		if (!keeper->unpinning.bytes)
			keeper->unpinning = *keeper->unpin_next++;
		device_unpin_piece(&keeper->unpinning);
		if (keeper->unpinning.bytes)
			continue;
		store_relaxed(&keeper->unpin_count, --count);
		if (!count)
			sem_post(&keeper->unpinned);
	}
}

/* Brings the grid down for a pause or a rest, and up again. Never up behind a large job, whose
 * blocks would push the grid's out of their places. */
static int mind_grid(struct keeper *keeper, int64_t now_ns)
{
	const bool wanted = load_relaxed(&keeper->wanted), pause = pause_is_due(keeper, now_ns);
	int status = 0;

	if (pause != keeper->draining)
		store_relaxed(&keeper->draining, pause);
	if (keeper->running || (pause && grid_is_up(keeper) && load_relaxed(keeper->long_tasks)))
		return 0;

	if (grid_is_up(keeper) && (pause || !wanted))
		status = grid_stop(keeper->grid, &keeper->why);
	if (!status && pause)
		unpin_some(keeper);
	if (!status && wanted && keeper->grid && !keeper->grid->up) {
		status = grid_start(keeper->grid, &keeper->why);
		keeper->started_ns = clock_ns();
	}
	if (pause) {
		keeper->paused_ns = clock_ns();
		store_relaxed(&keeper->draining, false);
	}
	return status;
}

static int check_health(struct keeper *keeper, int64_t now_ns)
{
	int64_t started_ns;

	if (now_ns - keeper->checked_ns < CHECK_PERIOD_NS)
		return 0;
	keeper->checked_ns = now_ns;

	const struct task *oldest =
		keeper->running ? streams_oldest(keeper->streams, &started_ns) : NULL;

	if (oldest && oldest->job.operation >= PIXRING_FIRST_LOADED &&
	    now_ns - started_ns > keeper->deadline_ns)
		return keeper_complain_overdue(keeper, oldest->job.operation, &keeper->why);
	if (grid_is_up(keeper))
		return grid_check(keeper->grid, &keeper->why);
	if (!keeper->running) /* nothing uses this stream, but a lost context fails every call */
		TRY_CUDA(cudaStreamQuery(cudaStreamPerThread), &keeper->why);
	return 0;
}

static bool has_work(void *context)
{
	const struct keeper *keeper = context;

	return fifo_waiting(&keeper->to_keeper) || load_relaxed(&keeper->exiting) ||
	       pause_is_due(keeper, clock_ns()) ||
	       (keeper->grid && keeper->grid->up != load_relaxed(&keeper->wanted));
}

static void idle(struct keeper *keeper, int64_t now_ns)
{
	if (keeper->running)
		keeper->worked_ns = now_ns;
	if (now_ns - keeper->worked_ns < LINGER_NS)
		return;

	const bool resting = !load_relaxed(&keeper->wanted);

	if (resting && keeper->worked_ns && !grid_is_up(keeper)) {
		streams_trim(keeper->streams);
		keeper->worked_ns = 0;
	}
	doze(&keeper->doze, has_work, keeper,
	     load_relaxed(&keeper->unpin_count) ? PAUSE_GAP_NS
	     : resting                          ? ENGINE_RESTING_TEND_NS
						: CHECK_PERIOD_NS);
}

static int keep(struct keeper *keeper)
{
	TRY_CUDA(cudaSetDevice(keeper->device), &keeper->why);
	while (!load_relaxed(&keeper->exiting)) {
		const int64_t now_ns = clock_ns();
		int status = finish_jobs(keeper);

		if (!status)
			status = mind_grid(keeper, now_ns);
		if (!status && !keeper->draining && (!keeper->grid || keeper->grid->up))
			status = start_jobs(keeper);
		if (!status)
			status = check_health(keeper, now_ns);
		if (status)
			return status;
		idle(keeper, now_ns);
	}
	return grid_is_up(keeper) ? grid_stop(keeper->grid, &keeper->why) : 0;
}

static void *keeper_run(void *context)
{
	struct keeper *keeper = context;

	pthread_setname_np(pthread_self(), "pixring-keeper");
	if (keep(keeper))
		store_release(&keeper->faulted, true); /* [fault] */
	return NULL;
}

int keeper_start(struct keeper *keeper)
{
	sem_init(&keeper->unpinned, 0, 0);
	return -pthread_create(&keeper->thread, NULL, keeper_run, keeper);
}

void keeper_stop(struct keeper *keeper)
{
	store_relaxed(&keeper->exiting, true);
	doze_wake(&keeper->doze);
	pthread_join(keeper->thread, NULL);
	sem_destroy(&keeper->unpinned);
}

void keeper_unpin(struct keeper *keeper, const struct span *memory, size_t count)
{
	if (!count)
		return;
	keeper->unpin_next = memory;
	store_release(&keeper->unpin_count, count); /* [unpin] */
	doze_wake(&keeper->doze);
	while (sem_wait(&keeper->unpinned))
		;
}
