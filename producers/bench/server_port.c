#include <err.h>
#include <errno.h>
#include <stdlib.h>

#include "producers/bench/port.h"

struct server_port {
	struct port port;
	struct pixring *ring;
	bool sleeps;
	struct pixring_request requests[];
};

static int count_or_fail(struct port *port, int status)
{
	if (status >= 0)
		return status;
	if (status == -ETIMEDOUT || status == -EINTR)
		return 0;
	port->failure = pixring_error();
	return -1;
}

static int submit(struct port *port, const uint32_t *buffers, uint32_t count)
{
	struct server_port *self = (struct server_port *)port;
	struct pixring_request batch[PORT_BATCH];

	for (uint32_t i = 0; i < count; i++)
		batch[i] = self->requests[buffers[i]];
	return count_or_fail(port, pixring_submit(self->ring, batch, count));
}

static int collect(struct port *port, struct pixring_completion *completions, uint32_t count,
		   int64_t may_sleep_ns)
{
	struct server_port *self = (struct server_port *)port;

	return count_or_fail(port,
			     self->sleeps && may_sleep_ns
				     ? pixring_wait(self->ring, completions, count, may_sleep_ns)
				     : pixring_poll(self->ring, completions, count));
}

static void close_port(struct port *port)
{
	pixring_close(((struct server_port *)port)->ring);
	free(port);
}

struct port *server_port_open(const struct options *options, const struct workload *workload,
			      bool crowded)
{
	struct server_port *self = malloc(sizeof(*self) + options->depth * sizeof(*self->requests));
	struct pixring_options how = { .socket = options->socket,
				       .depth = options->depth,
				       .flags = options->sleep ? PIXRING_NO_SPIN : 0 };
	struct pixring_operation_info info;
	void *memory;

	if (!self)
		errx(1, "no memory for %u requests", options->depth);
	if (pixring_connect(&self->ring, &how) ||
	    pixring_lookup(self->ring, options->operation, &info) ||
	    pixring_alloc(self->ring, options->depth * workload->buffer_bytes, &memory))
		errx(1, "%s", pixring_error());
	self->port = (struct port){ submit, collect, NULL, close_port, memory, crowded, NULL };
	self->sleeps = options->sleep || crowded;

	for (uint32_t i = 0; i < options->depth; i++) {
		struct pixring_job job =
			workload_job(workload, self->port.memory + i * workload->buffer_bytes);

		self->requests[i] = (struct pixring_request){ .tag = i,
							      .operation = info.operation,
							      .input = job.input,
							      .operand = job.operand,
							      .output = job.output,
							      .params = job.params };
	}
	return &self->port;
}
