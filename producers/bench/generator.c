#include "producers/bench/generator.h"

#include <err.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "shm/clock.h"

#define FRESH_BATCH 8 /* writing more images would keep the first of them waiting */
#define LONGEST_SLEEP_NS (100 * MILLISECOND) /* a signal may have gone to another process */

struct buffer {
	int64_t since_ns; /* where its request's latency counts from */
	uint32_t sample;
	bool busy, measured, answered;
};

struct generator {
	struct port *port;
	const struct options *options;
	const struct workload *workload;
	struct tally *tally;

	uint64_t seed, random;
	double gap_ns;     /* between arrivals, on average; 0: closed loop */
	double arrival_ns; /* of the next request, from `origin_ns` */
	int64_t origin_ns; /* when the warm-up began, and then the measurement */
	int64_t due_ns, stop_ns;
	int64_t full_ns;  /* when it last had no room for a request */
	int64_t heard_ns; /* when it last had a completion, or was owed none */
	uint64_t quota;
	bool warm, measuring, sending;

	uint32_t in_flight, ready_count, free_count;
	uint32_t ready[PORT_BATCH]; /* due, and not yet accepted */
	uint32_t free[MAX_DEPTH];
	struct buffer buffers[MAX_DEPTH];
};

static bool *interrupted; /* shared with forked children */

static void interrupt(int number)
{
	(void)number;
	store_relaxed(interrupted, true);
}

void generators_heed_signals(void)
{
	struct sigaction once = { .sa_handler = interrupt, .sa_flags = SA_RESETHAND | SA_RESTART };

	interrupted = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (interrupted == MAP_FAILED)
		err(1, "cannot share memory with the producers");
	sigaction(SIGINT, &once, NULL);
	sigaction(SIGTERM, &once, NULL);
}

void generators_announce(const struct options *options)
{
	if (options->ready_fd >= 0 && write(options->ready_fd, "\n", 1) != 1)
		err(1, "cannot write to --ready-fd %d", options->ready_fd);
}

static uint8_t *memory_of(const struct generator *self, uint32_t buffer)
{
	return self->port->memory + buffer * self->workload->buffer_bytes;
}

static void fail(struct generator *self, const char *cause)
{
	if (!self->tally->errors++)
		snprintf(self->tally->failure, sizeof(self->tally->failure), "%s", cause);
	self->sending = false;
	self->ready_count = 0;
}

static void schedule_next(struct generator *self)
{
	float uniform = (float)((scene_random(&self->random) >> 40) + 1) * 0x1p-24f;

	self->arrival_ns += self->gap_ns * (self->options->even_arrivals ? 1 : -logf(uniform));
	self->due_ns = self->origin_ns + (int64_t)self->arrival_ns;
}

/* The arrivals start afresh, so that they depend on the seed alone and no backlog carries over. */
static void begin_measuring(struct generator *self, int64_t now_ns)
{
	self->measuring = true;
	self->origin_ns = now_ns;
	self->arrival_ns = 0;
	self->random = self->seed;
	schedule_next(self);
	self->tally->begin_ns = now_ns;
	if (self->options->duration_ns)
		self->stop_ns = now_ns + self->options->duration_ns;
}

static void keep_time(struct generator *self, int64_t now_ns)
{
	if (!self->measuring && self->warm && now_ns >= self->origin_ns + self->options->warmup_ns)
		begin_measuring(self, now_ns);
	if (now_ns >= self->stop_ns || load_relaxed(interrupted))
		self->sending = false;
}

/* Takes a free buffer for the request that is due. */
static void prepare(struct generator *self, int64_t now_ns)
{
	uint32_t number = self->free[--self->free_count];
	struct buffer *buffer = &self->buffers[number];

	if (self->options->fresh) {
		if (++buffer->sample == self->workload->sample_count)
			buffer->sample = 0;
		workload_write(self->workload, memory_of(self, number), buffer->sample);
	}
	buffer->busy = true;
	buffer->measured = self->measuring;
	buffer->since_ns = self->due_ns;
	self->ready[self->ready_count++] = number;
	if (self->measuring && ++self->tally->sent == self->quota)
		self->sending = false;
	if (self->gap_ns) {
		self->tally->late += self->measuring && now_ns - self->due_ns > LATE_NS &&
				     self->full_ns < self->due_ns;
		schedule_next(self);
	}
}

/* In a closed loop latency counts from here, once the images are written. */
static void stamp(struct generator *self, uint32_t first)
{
	if (self->options->fresh)
		fence_full();

	int64_t now_ns = clock_ns();

	for (uint32_t i = first; i < self->ready_count; i++)
		self->buffers[self->ready[i]].since_ns = now_ns;
}

static void send_what_is_due(struct generator *self, int64_t now_ns)
{
	uint32_t first = self->ready_count, batch = self->options->fresh ? FRESH_BATCH : PORT_BATCH;

	while (self->sending && self->due_ns <= now_ns && self->free_count &&
	       self->ready_count < batch)
		prepare(self, now_ns);
	if (!self->gap_ns && self->ready_count > first)
		stamp(self, first);
	if (self->ready_count) {
		int taken = self->port->submit(self->port, self->ready, self->ready_count);

		if (taken < 0) {
			fail(self, self->port->failure);
			return;
		}
		self->in_flight += taken;
		self->ready_count -= taken;
		if (self->ready_count)
			memmove(self->ready, self->ready + taken,
				self->ready_count * sizeof(*self->ready));
	}
	if (self->ready_count || !self->free_count)
		self->full_ns = now_ns;
}

static bool answer_is_right(const struct generator *self, const struct pixring_completion *done)
{
	const struct workload *workload = self->workload;
	uint32_t sample = self->buffers[done->tag].sample;
	bool right = memcmp(done->result.bytes, workload->samples[sample].result.bytes,
			    sizeof(done->result)) == 0;

	if (self->options->fresh)
		right &= workload_output_is_right(workload, memory_of(self, done->tag), sample);
	return right || !workload->checked;
}

static void settle(struct generator *self, const struct pixring_completion *done, int64_t now_ns)
{
	if (done->tag >= self->options->depth || !self->buffers[done->tag].busy) {
		fail(self, "a completion came for no request");
		return;
	}

	struct buffer *buffer = &self->buffers[done->tag];

	buffer->busy = false;
	buffer->answered = !done->status;
	self->free[self->free_count++] = done->tag;
	self->in_flight--;
	self->warm = true;
	if (done->status) {
		fail(self, pixring_explain(done->status, done->reason));
		return;
	}
	self->tally->mismatches += !answer_is_right(self, done);
	if (buffer->measured) {
		latencies_add(&self->tally->latencies, now_ns - buffer->since_ns);
		self->tally->end_ns = now_ns;
	}
}

static int64_t may_sleep_ns(const struct generator *self, int64_t now_ns)
{
	if (!self->sending || !self->free_count)
		return self->in_flight + self->ready_count ? LONGEST_SLEEP_NS : 0;
	return MIN(MAX(MIN(self->due_ns, self->stop_ns) - now_ns, 0), LONGEST_SLEEP_NS);
}

/* Returns the time, read just after looking. */
static int64_t collect(struct generator *self, int64_t now_ns)
{
	struct pixring_completion done[PORT_BATCH];
	uint32_t most = MIN(MAX(self->in_flight, 1), PORT_BATCH);
	int count = self->port->collect(self->port, done, most, may_sleep_ns(self, now_ns));

	now_ns = clock_ns();
	if (count < 0)
		fail(self, self->port->failure);
	if (count > 0 || self->free_count == self->options->depth)
		self->heard_ns = now_ns;
	for (int i = 0; i < count; i++)
		settle(self, &done[i], now_ns);
	return now_ns;
}

void generator_run(struct generator *self, int64_t start_ns)
{
	int64_t now_ns = clock_ns(), tended_ns = 0;
	const char *fault = NULL;

	self->origin_ns = self->due_ns = start_ns;
	self->heard_ns = now_ns;
	while ((self->sending || self->ready_count || self->in_flight) && !fault &&
	       now_ns - self->heard_ns < self->options->timeout_ns) {
		/* Between requests if possible. */
		if (self->port->tend &&
		    now_ns - tended_ns >= (self->in_flight ? ENGINE_TEND_NS : ENGINE_TEND_NS / 2))
			fault = self->port->tend(self->port, tended_ns = now_ns);
		keep_time(self, now_ns);
		send_what_is_due(self, now_ns);
		now_ns = collect(self, now_ns);
	}
	self->tally->lost = self->in_flight + self->ready_count;
	if (fault)
		fail(self, fault);
	if (self->arrival_ns > 0)
		self->tally->offered_per_s =
			(double)(self->tally->sent + 1) * SECOND / self->arrival_ns;
}

struct generator *generator_make(struct port *port, const struct options *options,
				 const struct workload *workload, uint32_t index,
				 struct tally *tally)
{
	struct generator *self = calloc(1, sizeof(*self));
	uint32_t producers = MAX(options->producers, 1);
	uint64_t seed = options->seed << 16 | index;

	if (!self)
		errx(1, "no memory for a load generator");
	self->port = port;
	self->options = options;
	self->workload = workload;
	self->tally = memset(tally, 0, sizeof(*tally)); /* no page faults later */
	self->seed = self->random = scene_random(&seed);
	self->gap_ns = options->load_per_s ? (double)producers * SECOND / options->load_per_s : 0;
	self->stop_ns = INT64_MAX;
	self->quota = options->requests / producers + (index < options->requests % producers);
	self->warm = !options->warmup_ns;
	self->sending = true;
	for (uint32_t number = 0; number < options->depth; number++) {
		uint32_t sample = (index + number) % workload->sample_count;

		workload_write(workload, memory_of(self, number), sample);
		/* A fresh buffer's first request is for the sample after. */
		workload_poison(workload, memory_of(self, number),
				(sample + options->fresh) % workload->sample_count);
		self->buffers[number].sample = sample;
		self->free[self->free_count++] = number;
	}
	return self;
}

void generator_finish(struct generator *self)
{
	const struct workload *workload = self->workload;

	for (uint32_t number = 0; number < self->options->depth; number++) {
		const struct buffer *buffer = &self->buffers[number];

		if (workload->checked && !self->options->fresh && buffer->answered)
			self->tally->mismatches += !workload_output_is_right(
				workload, memory_of(self, number), buffer->sample);
	}
	free(self);
}
