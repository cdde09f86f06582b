#include "server/relay.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "server/waker.h"
#include "shm/doze.h"
#include "shm/fifo.h"

#define PREFETCH_SLOTS 6    /* a slot takes about this many requests' time to change cores */
#define PASSES_PER_CLOCK 16 /* reading the clock costs more than an empty pass */
#define PRIORITY_BOOST 15   /* on Linux, niceness is each thread's own */
#define RATE_PERIOD_NS (250 * MILLISECOND)

#define MAX_PLACES PLACES_FOR(MAX_PRODUCERS)
#define MAX_NOTES 32768

static_assert(MAX_NOTES > 3 * MAX_PLACES,
	      "a place has a rousing being read, another, and a dismissal");

enum note_kind {
	NOTE_ROUSE,
	NOTE_FINISH,
	NOTE_DROP,
	NOTE_EXIT,
};

struct note {
	uint16_t place, kind;
};

/* What the relay must remember of a request travels through the engine as the task's cookie. */
union cookie {
	uint64_t bits;
	struct {
		uint16_t place, ticket;
		uint32_t charge_ns;
	};
};

struct relay {
	struct engine *engine;
	struct producer *places;
	uint64_t max_work_ns, window_ns;
	int64_t idle_ns;
	bool on_cores; /* the engine is the cpu engine */

	uint64_t charged_ns;    /* all work in the engine */
	uint32_t charged_count; /* of producers that have some of it */
	uint32_t busy_count, first, answered_count;
	int64_t tended_ns, progressed_ns;
	bool progressed, exiting;
	struct producer *busy[MAX_PLACES], *answered[MAX_PLACES];
	struct waker waker;

	pthread_t thread;
	int news;
	const char *fault;
	struct doze doze;
	struct fifo to_relay, from_relay;
	struct note notes[MAX_NOTES];
	uint16_t retired[MAX_NOTES];
};

static void count(uint64_t *counter, uint32_t more)
{
	store_relaxed(counter, *counter + more);
}

static void respond(struct relay *relay, struct producer *producer, uint16_t ticket,
		    const struct outcome *outcome)
{
	struct response *slot = response_slot(&producer->rings, producer->written);

	slot->result = outcome->result;
	slot->status = outcome->status;
	slot->reason = outcome->reason;
	slot->ticket = ticket;
	if (outcome->status)
		count(&producer->errors, 1);
	if (!producer->written++)
		relay->answered[relay->answered_count++] = producer;
}

static void charge(struct relay *relay, struct producer *producer, int64_t charge_ns)
{
	relay->charged_count -= producer->charged_ns != 0;
	producer->charged_ns += charge_ns;
	relay->charged_ns += charge_ns;
	relay->charged_count += producer->charged_ns != 0;
}

/* Copies the producer's next request, and either refuses it or holds it as a task. */
static void take(struct relay *relay, struct producer *producer)
{
	struct task *task = &producer->held[producer->held_count];
	struct rings *rings = &producer->rings;
	struct request request;

	request_take(rings, &request);
	count(&producer->taken, 1);
	producer->allowance--;

	enum pixring_reason reason =
		check_request(&relay->engine->catalogue, &request, producer->segments,
			      load_acquire(&producer->segment_count), /* [segments] */
			      &producer->shape, &task->job);

	task->work_ns = producer->shape.work_ns;
	if (!reason && relay->on_cores)
		task->work_ns *= producer->shape.operation->core_factor;
	if (!reason && task->work_ns > relay->max_work_ns)
		reason = PIXRING_REASON_WORK_LIMIT;
	if (reason) {
		respond(relay, producer, request.ticket,
			&(struct outcome){ .status = reason_status(reason), .reason = reason });
		return;
	}

	/* Capped, so that a few large jobs can overlap their copies with their kernels. */
	const uint32_t charge_ns = MIN(task->work_ns, relay->window_ns / 4);

	task->cookie = (union cookie){ .place = producer->place,
				       .ticket = request.ticket,
				       .charge_ns = charge_ns }
			       .bits;
	charge(relay, producer, charge_ns);
	producer->held_count++;
}

/* Only about a window of work is let into the engine, since more would just queue there. When the
 * window is full each producer may still have its equal part, so a light one never waits for it. */
static bool within_share(const struct relay *relay, const struct producer *producer)
{
	return relay->charged_ns < relay->window_ns ||
	       producer->charged_ns * relay->charged_count < relay->window_ns;
}

static bool has_request(const struct producer *producer)
{
	return request_waiting(&producer->rings) && !rings_full(&producer->rings) &&
	       (!producer->closing || producer->allowance);
}

/* Both lines at once: a poll alone would fetch the second, and only then the first. */
static void prefetch_request(const struct producer *producer, uint32_t ahead)
{
	const char *slot = (const char *)request_slot(&producer->rings, ahead);

	prefetch_to_read(slot);
	prefetch_to_read(slot + CACHE_LINE);
}

static void take_turn(struct relay *relay, struct producer *producer)
{
	producer->held_next = producer->held_count = 0;
	for (uint32_t taken = 0, fetched = 1; taken < TURN_REQUESTS; taken++) {
		if (!within_share(relay, producer) || !has_request(producer))
			return;
		while (taken && fetched < taken + PREFETCH_SLOTS) /* not for a lone request */
			prefetch_request(producer, ++fetched - taken);
		take(relay, producer);
	}
}

/* All of a turn is checked before any is sent. Reading a job back just after writing it waits for
 * every earlier store, and those to the blocks' rings are cache misses. */
static void forward(struct relay *relay, struct producer *producer)
{
	if (producer->held_next == producer->held_count)
		take_turn(relay, producer);
	while (producer->held_next < producer->held_count &&
	       relay->engine->enqueue(relay->engine, &producer->held[producer->held_next]))
		producer->held_next++;
}

/* Whoever goes first gets the room that a full engine has made, so first place goes round. */
static void forward_requests(struct relay *relay)
{
	uint32_t i = relay->first < relay->busy_count ? relay->first : 0;

	for (uint32_t left = relay->busy_count; left; left--) {
		struct producer *producer = relay->busy[i];

		i = i + 1 < relay->busy_count ? i + 1 : 0;
		prefetch_request(relay->busy[i], 0);
		forward(relay, producer);
	}
}

static void return_outcomes(struct relay *relay)
{
	struct outcome outcome;

	while (relay->engine->dequeue(relay->engine, &outcome)) {
		const union cookie cookie = { outcome.cookie };
		struct producer *producer = &relay->places[cookie.place];

		respond(relay, producer, cookie.ticket, &outcome);
		charge(relay, producer, -(int64_t)cookie.charge_ns);
	}
}

static void publish_and_wake(struct relay *relay)
{
	if (!relay->answered_count)
		return;
	relay->progressed = true;
	relay->first = relay->first + 1 < relay->busy_count ? relay->first + 1 : 0;

	for (uint32_t i = 0; i < relay->answered_count; i++) {
		struct producer *producer = relay->answered[i];

		responses_publish(&producer->rings, producer->written);
		count(&producer->completed, producer->written);
		producer->written = 0;
	}
	fence_full(); /* [sleep] */
	while (relay->answered_count) {
		struct producer *producer = relay->answered[--relay->answered_count];

		if (flag_answer(&producer->rings, &producer->rings.header->asleep))
			waker_add(&relay->waker, producer->wake);
	}
	waker_flush(&relay->waker);
}

static void read_note(struct relay *relay, struct note note)
{
	struct producer *producer = &relay->places[note.place];

	if (note.kind == NOTE_EXIT) {
		relay->exiting = true;
		return;
	}
	if (note.kind == NOTE_ROUSE) {
		(void)exchange(&producer->roused, false); /* [rouse] */
	} else {
		producer->closing = true;
		producer->allowance = note.kind == NOTE_FINISH ? producer->rings.mask + 1 : 0;
	}
	if (!producer->busy) {
		producer->busy = true;
		producer->seen_ns = producer->rated_ns = clock_ns();
		producer->rated_count = producer->rings.response_count;
		relay->busy[relay->busy_count++] = producer;
	}
}

static void read_notes(struct relay *relay)
{
	for (; fifo_waiting(&relay->to_relay); fifo_pop(&relay->to_relay))
		read_note(relay, *fifo_head(&relay->to_relay, relay->notes));
}

static void measure_rate(struct producer *producer, int64_t now_ns)
{
	const uint32_t completed = producer->rings.response_count - producer->rated_count;

	if (now_ns - producer->rated_ns < RATE_PERIOD_NS)
		return;
	store_relaxed(&producer->rate_per_s, completed * SECOND / (now_ns - producer->rated_ns));
	producer->rated_count += completed;
	producer->rated_ns = now_ns;
}

/* Whether the relay can stop scanning this ring: for good, or until its doorbell rings. */
static bool can_leave(const struct relay *relay, struct producer *producer, int64_t now_ns)
{
	if (producer->seen_count != producer->rings.response_count) {
		producer->seen_count = producer->rings.response_count;
		producer->seen_ns = now_ns;
	}
	if (producer->charged_ns)
		return false;
	if (!producer->closing) {
		if (now_ns - producer->seen_ns < relay->idle_ns)
			return false;
		flag_raise(&producer->rings, &producer->rings.header->parked); /* [park] */
	}
	return !has_request(producer);
}

static void tend(struct relay *relay, int64_t now_ns)
{
	for (uint32_t i = relay->busy_count; i--;) {
		struct producer *producer = relay->busy[i];

		measure_rate(producer, now_ns);
		if (!can_leave(relay, producer, now_ns))
			continue;
		relay->busy[i] = relay->busy[--relay->busy_count];
		producer->busy = false;
		store_relaxed(&producer->rate_per_s, 0);
		if (producer->closing) {
			*fifo_tail(&relay->from_relay, relay->retired) = producer->place;
			fifo_push(&relay->from_relay);
			eventfd_write(relay->news, 1);
		}
	}

	const char *fault = relay->engine->tend(relay->engine, now_ns);

	if (fault) {
		store_release(&relay->fault, fault); /* [fault] */
		eventfd_write(relay->news, 1);
		relay->exiting = true;
	}
	relay->tended_ns = now_ns;
}

static bool has_notes(void *relay)
{
	return fifo_waiting(&((struct relay *)relay)->to_relay);
}

/* Tends when that is due, and gives up the core when there is no use for it. */
static void keep_time(struct relay *relay)
{
	const int64_t now_ns = clock_ns();

	if (now_ns - relay->tended_ns >= ENGINE_TEND_NS)
		tend(relay, now_ns);
	if (relay->progressed) {
		relay->progressed = false;
		relay->progressed_ns = now_ns;
	} else if (!relay->busy_count && !relay->exiting) {
		relay->engine->rest(relay->engine);
		doze(&relay->doze, has_notes, relay, ENGINE_RESTING_TEND_NS);
		relay->progressed = has_notes(relay);
	} else if (now_ns - relay->progressed_ns > relay->engine->spin_ns) {
		sched_yield();
		relay->progressed_ns = now_ns;
	}
}

/* Where producers outnumber cores, everybody gains if the relay keeps its own. Without the
 * privilege this changes nothing. The cpu engine's threads must not be outranked. */
static void raise_priority(const struct engine *engine)
{
	if (engine_on_gpu(engine))
		setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) - PRIORITY_BOOST);
}

static void *relay_run(void *context)
{
	struct relay *relay = context;

	pthread_setname_np(pthread_self(), "pixring-relay");
	raise_priority(relay->engine);
	waker_open(&relay->waker);
	for (unsigned pass = 1; !relay->exiting; pass++) {
		read_notes(relay);
		forward_requests(relay);
		return_outcomes(relay);
		publish_and_wake(relay);
		if (pass % PASSES_PER_CLOCK == 0)
			keep_time(relay);
	}
	waker_close(&relay->waker);
	return NULL;
}

int relay_open(struct relay **opened, struct engine *engine, const struct config *config,
	       struct producer *places, int news)
{
	struct relay *relay = calloc_aligned(1, sizeof(*relay));

	if (!relay)
		return -ENOMEM;
	relay->engine = engine;
	relay->places = places;
	relay->max_work_ns = engine->max_work_ns;
	relay->window_ns = engine->window_ns;
	relay->idle_ns = config->idle_ns;
	relay->on_cores = !engine_on_gpu(engine);
	relay->news = news;

	int error = pthread_create(&relay->thread, NULL, relay_run, relay);

	if (error)
		free(relay);
	else
		*opened = relay;
	return -error;
}

static void send_note(struct relay *relay, uint16_t place, enum note_kind kind)
{
	*fifo_tail(&relay->to_relay, relay->notes) = (struct note){ place, kind };
	fifo_push(&relay->to_relay);
	doze_wake(&relay->doze);
}

void relay_close(struct relay *relay)
{
	send_note(relay, 0, NOTE_EXIT);
	pthread_join(relay->thread, NULL);
	free(relay);
}

void relay_rouse(struct relay *relay, struct producer *producer)
{
	if (!exchange(&producer->roused, true)) /* [rouse] however often it rings, one note waits */
		send_note(relay, producer->place, NOTE_ROUSE);
}

void relay_dismiss(struct relay *relay, struct producer *producer, bool finish)
{
	send_note(relay, producer->place, finish ? NOTE_FINISH : NOTE_DROP);
}

struct producer *relay_retired(struct relay *relay)
{
	if (!fifo_waiting(&relay->from_relay))
		return NULL;

	struct producer *producer = &relay->places[*fifo_head(&relay->from_relay, relay->retired)];

	fifo_pop(&relay->from_relay);
	return producer;
}

const char *relay_fault(const struct relay *relay)
{
	return load_acquire(&relay->fault); /* [fault] */
}
