#include <err.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "producers/bench/port.h"

struct engine_port {
	struct port port;
	struct engine *engine;
	struct span pinned;
	struct task tasks[];
};

static int submit(struct port *port, const uint32_t *buffers, uint32_t count)
{
	struct engine_port *self = (struct engine_port *)port;
	uint32_t taken = 0;

	fence_write_combined();
	while (taken < count && self->engine->enqueue(self->engine, &self->tasks[buffers[taken]]))
		taken++;
	return (int)taken;
}

static int collect(struct port *port, struct pixring_completion *completions, uint32_t count,
		   int64_t may_sleep_ns)
{
	struct engine *engine = ((struct engine_port *)port)->engine;
	struct outcome outcome;
	uint32_t got = 0;

	while (got < count && engine->dequeue(engine, &outcome))
		completions[got++] = (struct pixring_completion){ outcome.cookie, outcome.status,
								  outcome.reason, outcome.result };
	if (!got && may_sleep_ns && port->crowded)
		sched_yield();
	return (int)got;
}

static const char *tend(struct port *port, int64_t now_ns)
{
	struct engine *engine = ((struct engine_port *)port)->engine;

	return engine->tend(engine, now_ns);
}

static void close_port(struct port *port)
{
	struct engine_port *self = (struct engine_port *)port;

	self->engine->unpin(self->engine, &self->pinned, 1);
	munmap(self->pinned.base, self->pinned.bytes);
	free(self);
}

struct port *engine_port_open(struct engine *engine, const struct options *options,
			      const struct workload *workload, bool crowded)
{
	uint32_t operation = operation_lookup(&engine->catalogue, options->operation);
	size_t bytes = roundup(options->depth * workload->buffer_bytes, (size_t)getpagesize());
	struct complaint why;

	if (!operation)
		errx(1, "no operation is named '%s'; load its file with --operation",
		     options->operation);

	/* Shared, so that its pages are of the kind that a producer gets. */
	uint8_t *memory =
		mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	struct engine_port *self = malloc(sizeof(*self) + options->depth * sizeof(*self->tasks));

	if (memory == MAP_FAILED || !self)
		errx(1, "no memory for %zu bytes of images; lower --depth", bytes);
	self->port = (struct port){ submit, collect, tend, close_port, memory, crowded, NULL };
	self->engine = engine;
	self->pinned = (struct span){ memory, bytes };
	if (engine->pin(engine, self->pinned, &why))
		errx(1, "%s", why.text);

	for (uint32_t i = 0; i < options->depth; i++) {
		struct task *task = &self->tasks[i];

		task->job = workload_job(workload, memory + i * workload->buffer_bytes);
		task->job.operation = operation;
		task->cookie = i;

		enum pixring_reason reason =
			check_job(&engine->catalogue, &task->job, &task->work_ns);

		if (reason)
			errx(1, "%s cannot take these images: %s", options->operation,
			     reason_text(reason));
	}
	return &self->port;
}
