#include "producers/tool/batch.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/param.h>

#include "producers/tool/options.h"
#include "producers/tool/say.h"
#include "producers/tool/session.h"
#include "shm/clock.h"

/* Pixels decoded at once. Each costs up to 12 bytes; sixteen 4K frames fit. */
static struct budget pixels = BUDGET(128 << 20);

struct run {
	struct batch batch;
	bool (*work)(struct task *task, struct picture *picture);
	atomic_size_t started, ended, done;
	_Atomic int64_t progress_due_ns;
};

struct batch batch_make(char *const *inputs, size_t count)
{
	struct batch batch = { must(calloc(count, sizeof(*batch.tasks))), count };

	for (size_t i = 0; i < count; i++)
		batch.tasks[i].input = inputs[i];
	return batch;
}

void batch_free(struct batch batch)
{
	for (size_t i = 0; i < batch.count; i++)
		free(batch.tasks[i].output);
	free(batch.tasks);
}

static void *work_through(void *argument)
{
	struct run *run = argument;
	size_t index;

	while (!session_lost() && (index = run->started++) < run->batch.count) {
		struct task *task = &run->batch.tasks[index];
		struct picture picture;

		task->done = picture_read(&picture, task->input, AS_GREY, &pixels) &&
			     run->work(task, &picture);
		picture_free(&picture);
		run->done += task->done;
		run->ended++;
		if (clock_ns() >= run->progress_due_ns) {
			run->progress_due_ns = clock_ns() + 50 * MILLISECOND;
			show_progress(run->ended, run->batch.count);
		}
	}
	return NULL;
}

bool batch_run(struct batch batch, bool (*work)(struct task *task, struct picture *picture))
{
	struct run run = { .batch = batch, .work = work };
	pthread_t helpers[MAX_JOBS];
	size_t count = 0;

	while (count + 1 < MIN(options.jobs, batch.count) &&
	       !pthread_create(&helpers[count], NULL, work_through, &run))
		count++;
	work_through(&run);
	while (count--)
		pthread_join(helpers[count], NULL);

	show_progress(batch.count, batch.count);
	if (batch.count > 1 && run.done < batch.count)
		say("%zu of %zu files were not done", batch.count - run.done, batch.count);
	return run.done == batch.count;
}
