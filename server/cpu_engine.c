/* The cpu engine: threads that stand where the blocks stand, and run reference/. */
#include <errno.h>
#include <pthread.h>
#include <sched.h>

#include "gpu/dispatch.h"
#include "server/engines.h"
#include "server/reference_job.h"
#include "shm/doze.h"
#include "shm/fifo.h"

#define MAX_WORKERS 1024

struct worker {
	struct doze doze;
	alignas(CACHE_PAIR) struct cpu_engine *cpu;
	const struct block_request *requests;
	struct block_response *responses;
	uint32_t count; /* of requests taken */
	pthread_t thread;
};

struct cpu_engine {
	struct engine engine;
	struct dispatch dispatch;
	struct worker *workers;
	uint32_t started;
	alignas(CACHE_PAIR) struct grid_control control;
};

static bool read_request(const struct worker *worker, struct pixring_job *job)
{
	const struct block_request *slot = &worker->requests[worker->count % BLOCK_SLOTS];

	for (size_t i = REQUEST_WORDS; i--;) {
		uint64_t word = load_acquire(&slot->words[i]); /* [block request] */

		if ((word & 0xff) != BLOCK_STAMP(worker->count))
			return false;
		word >>= 8;
		memcpy((char *)job + i * WORD_PAYLOAD_BYTES, &word, WORD_PAYLOAD_BYTES);
	}
	return true;
}

static void serve(struct worker *worker, const struct pixring_job *job)
{
	struct block_response *response = &worker->responses[worker->count % BLOCK_SLOTS];
	union pixring_result result = { 0 };
	int status = reference_run_job(job, &result);

	response->result = result;
	store_release(&response->word,
		      RESPONSE_WORD(worker->count, status, true)); /* [block response] */
	worker->count++;
}

static bool has_work(void *context)
{
	const struct worker *worker = context;
	struct pixring_job job;

	return read_request(worker, &job) || load_relaxed(&worker->cpu->control.stop);
}

static void *work(void *context)
{
	struct worker *worker = context;
	struct pixring_job job;
	int64_t idle_since_ns = 0;

	pthread_setname_np(pthread_self(), "pixring-cpu");
	while (!load_relaxed(&worker->cpu->control.stop)) {
		if (read_request(worker, &job)) {
			serve(worker, &job);
			idle_since_ns = 0;
		} else if (!idle_since_ns) {
			idle_since_ns = clock_ns();
		} else if (clock_ns() - idle_since_ns > worker->cpu->engine.spin_ns) {
			doze(&worker->doze, has_work, worker, 0);
		}
	}
	return NULL;
}

static bool cpu_enqueue(struct engine *engine, const struct task *task)
{
	struct cpu_engine *cpu = (struct cpu_engine *)engine;

	/* Long tasks leave one thread to the short ones. */
	if (task->work_ns > BLOCK_BUDGET_NS && cpu->dispatch.long_tasks &&
	    cpu->dispatch.long_tasks + 1 >= engine->blocks)
		return false;

	const int worker = dispatch_send(&cpu->dispatch, task);

	if (worker < 0)
		return false;
	fence_write_combined();
	doze_wake(&cpu->workers[worker].doze);
	return true;
}

static bool cpu_dequeue(struct engine *engine, struct outcome *outcome)
{
	return dispatch_receive(&((struct cpu_engine *)engine)->dispatch, outcome);
}

/* Threads fall asleep by themselves, reach all memory, and have no device to lose. */
static const char *cpu_tend(struct engine *engine, int64_t now_ns)
{
	(void)engine, (void)now_ns;
	return NULL;
}

static void cpu_rest(struct engine *engine)
{
	(void)engine;
}

static int cpu_pin(struct engine *engine, struct span memory, struct complaint *why)
{
	(void)engine, (void)memory, (void)why;
	return 0;
}

static void cpu_unpin(struct engine *engine, const struct span *memory, size_t count)
{
	(void)engine, (void)memory, (void)count;
}

static void cpu_close(struct engine *engine)
{
	struct cpu_engine *cpu = (struct cpu_engine *)engine;

	store_relaxed(&cpu->control.stop, 1);
	for (uint32_t i = 0; i < cpu->started; i++) {
		doze_wake(&cpu->workers[i].doze);
		pthread_join(cpu->workers[i].thread, NULL);
	}
	dispatch_close(&cpu->dispatch);
	free(cpu->dispatch.memory.requests);
	free(cpu->dispatch.memory.responses);
	free(cpu->workers);
	free(cpu);
}

static int start_workers(struct cpu_engine *cpu, uint32_t count)
{
	const size_t slots = (size_t)count * BLOCK_SLOTS;
	const struct dispatch_memory memory = {
		.requests = calloc_aligned(slots, sizeof(*memory.requests)),
		.responses = calloc_aligned(slots, sizeof(*memory.responses)),
		.control = &cpu->control,
	};

	cpu->workers = calloc_aligned(count, sizeof(*cpu->workers));
	if (dispatch_open(&cpu->dispatch, memory, count, count) || !memory.requests ||
	    !memory.responses || !cpu->workers)
		return -ENOMEM;

	for (; cpu->started < count; cpu->started++) {
		struct worker *worker = &cpu->workers[cpu->started];

		worker->cpu = cpu;
		worker->requests = &memory.requests[(size_t)cpu->started * BLOCK_SLOTS];
		worker->responses = &memory.responses[(size_t)cpu->started * BLOCK_SLOTS];

		int error = pthread_create(&worker->thread, NULL, work, worker);

		if (error)
			return -error;
	}
	return 0;
}

int cpu_engine_open(struct engine **engine, const struct engine_config *config,
		    struct complaint *why)
{
	cpu_set_t allowed;
	const uint32_t cores =
		sched_getaffinity(0, sizeof(allowed), &allowed) ? 1 : CPU_COUNT(&allowed);
	/* Half the cores, and two at least, so that one long job does not hold up all others. */
	const uint32_t workers = config->blocks ? config->blocks : cores < 4 ? 2 : cores / 2;

	if (config->file_count)
		return complain(
			why, -EINVAL,
			"the cpu engine cannot run a loaded operation, which is CUDA code; use a GPU engine");
	if (config->requests_in_gpu)
		return complain(why, -EINVAL,
				"the cpu engine has no GPU memory for --request-memory gpu");
	if (workers > MAX_WORKERS)
		return complain(why, -EINVAL, "--blocks %u: the cpu engine runs at most %u threads",
				workers, MAX_WORKERS);

	struct cpu_engine *cpu = calloc_aligned(1, sizeof(*cpu));

	if (!cpu)
		return complain(why, -ENOMEM, "out of memory");
	cpu->engine = (struct engine){
		.enqueue = cpu_enqueue,
		.dequeue = cpu_dequeue,
		.tend = cpu_tend,
		.rest = cpu_rest,
		.pin = cpu_pin,
		.unpin = cpu_unpin,
		.close = cpu_close,
		.name = "cpu",
		.blocks = workers,
		.threads = 1,
		.window_ns = (uint64_t)workers * BLOCK_BUDGET_NS / 2,
		.max_work_ns = 20 * SECOND,
		/* With few cores, a spinner keeps the thread that it waits for from running. */
		.spin_ns = cores < 4 ? 1 * MICROSECOND : 20 * MICROSECOND,
	};

	int status = start_workers(cpu, workers);

	if (status) {
		cpu_close(&cpu->engine);
		return complain(why, status, "cannot start %u threads: %s", workers,
				strerror(-status));
	}
	*engine = &cpu->engine;
	return 0;
}
