/* What every engine looks like from outside. Plain C: including this needs no CUDA. */
#ifndef GPU_ENGINE_H
#define GPU_ENGINE_H

#include <stdbool.h>
#include <stddef.h>

#include "shm/check.h"

/* The cause of a failure and its cure, for a person. */
struct complaint {
	char text[2048];
};

/* Fills in the complaint and returns `status`. */
int complain(struct complaint *why, int status, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
#ifdef __clang_analyzer__ /* which would otherwise suppose that it can return 0 */
#define complain(...) ({ complain(__VA_ARGS__), -1; })
#endif

/* Zero asks for the default in every field but `name`. */
struct engine_config {
	const char *name; /* "auto", "queue", "streams" or "cpu" */
	int device;
	uint32_t threads;         /* in each block */
	uint32_t blocks;          /* or threads of the cpu engine */
	bool requests_in_gpu;     /* where the blocks' request rings live */
	const char *const *files; /* of operations to load */
	uint32_t file_count;
	uint64_t max_work_ns;
	int64_t deadline_ns; /* for one job of a loaded operation */
	int64_t renew_ns;    /* relaunch the grid this often; default: only under a watchdog */
};

struct task {
	struct pixring_job job; /* checked; its images lie in pinned memory */
	uint64_t work_ns;       /* operation_work_ns() */
	uint64_t cookie;        /* comes back in the outcome */
};

struct outcome {
	uint64_t cookie;
	int32_t status;
	uint32_t reason;
	union pixring_result result;
};

struct engine {
	/* One thread calls these four, and none of them blocks. */

	/* False when the engine is full. Otherwise dequeue() will give exactly one outcome. A
	 * caller that has just written the pixels itself must fence_write_combined() first. */
	bool (*enqueue)(struct engine *engine, const struct task *task);
	/* False when nothing more has finished, or every block has had a look since the last false.
	 * Tasks may not start until this has been called. */
	bool (*dequeue)(struct engine *engine, struct outcome *outcome);
	/* Housekeeping, due about every ENGINE_TEND_NS while awake. Returns NULL, or the cause of a
	 * fault: then no more outcomes will come, and the process must exit without close(). */
	const char *(*tend)(struct engine *engine, int64_t now_ns);
	/* With nothing in flight: gives up the GPU and all cores until the next enqueue(). */
	void (*rest)(struct engine *engine);

	/* One thread, which may be another, calls these two. They may block. */

	/* Makes whole pages reachable by jobs. */
	int (*pin)(struct engine *engine, struct span memory, struct complaint *why);
	/* Undoes pin() for memory that no job is using. Jobs pause for it now and then. */
	void (*unpin)(struct engine *engine, const struct span *memory, size_t count);

	/* With nothing in flight or pinned: stops the grid, waits for it and frees everything. */
	void (*close)(struct engine *engine);

	const char *name; /* of what runs: "cpu" when "auto" found no GPU */
	char device[256]; /* the GPU's name; empty for the cpu engine */
	uint32_t blocks;  /* resident blocks or threads */
	uint32_t threads; /* in each */
	bool requests_in_gpu;
	uint64_t window_ns;   /* this much work in flight keeps it busy; more only queues */
	uint64_t max_work_ns; /* the largest job that it should be given */
	uint32_t spin_ns;     /* how long it pays to spin for an outcome */
	struct catalogue catalogue;
};

static inline bool engine_on_gpu(const struct engine *engine)
{
	return engine->device[0];
}

#define ENGINE_TEND_NS 250000
#define ENGINE_RESTING_TEND_NS 500000000 /* a GPU can be lost while it rests, too */

/* Opens "auto", "queue" or "streams". Returns -ENODEV when there is no GPU to be had. */
int gpu_engine_open(struct engine **engine, const struct engine_config *config,
		    struct complaint *why);

/* Compiles files of operations as gpu_engine_open() would. Needs no GPU. */
int gpu_check_operations(const char *const *files, uint32_t file_count, struct complaint *why);

#endif
