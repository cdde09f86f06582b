/* A producer's life on the control thread:
 *
 *	hello -> first segment -> joined -> told to close -> retired -> segments freed
 *
 * Its socket can close at any point. Its place is free again only when the loop, the relay and the
 * pinner have all let go of it. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "server/control.h"

#define FIRST_HEAP_BYTES (64 << 10) /* small, so that 256 producers fit Docker's /dev/shm */

static void start_chore(struct producer *producer, uint64_t bytes)
{
	producer->chore.bytes = bytes;
	producer->has_chore = true;
	pinner_ask(producer->control->pinner, producer);
}

static void dismiss(struct producer *producer, bool finish)
{
	if (producer->joined && !producer->told_to_close)
		relay_dismiss(producer->control->relay, producer, finish);
	producer->told_to_close = true;
}

/* Makes the watch fire with end of file. */
static void hang_up(const struct producer *producer)
{
	shutdown(producer->watch.fd, SHUT_RDWR);
}

static void free_if_let_go(struct producer *producer)
{
	if (producer->hung_up && !producer->has_chore && (!producer->joined || producer->retired))
		start_chore(producer, 0);
}

static void reply(const struct producer *producer, struct message *message, size_t body_bytes,
		  const int *fds, unsigned fd_count)
{
	if (message_send(producer->watch.fd, message, body_bytes, fds, fd_count))
		hang_up(producer);
}

static void answer_lookup(const struct producer *producer, struct message *message)
{
	const struct engine *engine = producer->control->engine;
	struct lookup *lookup = &message->lookup;

	lookup->name[sizeof(lookup->name) - 1] = '\0';
	lookup->operation = operation_lookup(&engine->catalogue, lookup->name);
	if (!lookup->operation) {
		refuse(producer->watch.fd, message->serial, -EOPNOTSUPP,
		       "the server has no operation called \"%s\"; %s", lookup->name,
		       engine_on_gpu(engine)
			       ? "`pixring status` lists what it has, and pixringd --operation FILE loads more"
			       : "it runs the cpu engine, and loaded operations need a GPU");
		return;
	}

	const struct pixring_rule *output =
		&operation_find(&engine->catalogue, lookup->operation)->signature.output;

	lookup->output_types = output->types;
	lookup->output_like_input = output->like_input;
	lookup->reserved = 0;
	reply(producer, message, sizeof(*lookup), NULL, 0);
}

static void begin_growth(struct producer *producer, const struct message *message)
{
	const int socket = producer->watch.fd;

	if (producer->has_chore) {
		refuse(socket, message->serial, -EBUSY,
		       "the server is still making this producer's last segment");
	} else if (!message->grow.bytes || message->grow.bytes > INT64_MAX) {
		refuse(socket, message->serial, -EINVAL, "no segment can have that size");
	} else {
		producer->serial = message->serial;
		start_chore(producer, message->grow.bytes);
	}
}

static void answer(struct producer *producer, struct message *message)
{
	if (!producer->joined)
		hang_up(producer);
	else if (message->type == MESSAGE_GROW)
		begin_growth(producer, message);
	else if (message->type == MESSAGE_LOOKUP)
		answer_lookup(producer, message);
	else
		refuse(producer->watch.fd, message->serial, -ENOSYS,
		       "the server takes no message of type %u from a producer", message->type);
}

static void on_socket(struct watch *watch)
{
	struct producer *producer = watch->owner;
	struct control *control = producer->control;
	struct message message;
	int status = message_receive(watch->fd, &message, NULL);

	if (status < 0 && status != -EAGAIN) {
		hang_up(producer);
		producer->hung_up = true;
		control->producer_count--;
		dismiss(producer, false);
		free_if_let_go(producer);
		return;
	}
	if (status == RECEIVED_MESSAGE)
		answer(producer, &message);
	else if (status == RECEIVED_DOORBELL && producer->joined && !producer->told_to_close)
		relay_rouse(control->relay, producer);
	loop_watch(&control->loop, watch);
}

/* A process in another PID namespace may have no number here, and then no name. */
static void read_name(struct producer *producer)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/comm", producer->pid);

	int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return;

	ssize_t length = read(fd, producer->name, sizeof(producer->name));

	producer->name[length > 0 ? length - 1 : 0] = '\0';
	close(fd);
}

static struct producer *find_place(const struct control *control)
{
	if (control->producer_count < control->config->max_producers)
		for (uint32_t place = 0; place < control->place_count; place++)
			if (!control->places[place].in_use)
				return &control->places[place];
	return NULL;
}

static bool hello_is_acceptable(int socket, const struct message *message)
{
	const struct hello *hello = &message->hello;

	if (hello->newest < PROTOCOL_OLDEST || hello->oldest > PROTOCOL_NEWEST)
		refuse(socket, message->serial, -EPROTONOSUPPORT,
		       "the producer speaks protocol versions %u to %u and the server %u to %u; upgrade the older one",
		       hello->oldest, hello->newest, PROTOCOL_OLDEST, PROTOCOL_NEWEST);
	else if (!hello->depth || hello->depth > MAX_DEPTH)
		refuse(socket, message->serial, -EINVAL, "a ring's depth is 1 to %u, not %u",
		       MAX_DEPTH, hello->depth);
	else if (hello->reserved)
		refuse(socket, message->serial, -EINVAL, "the hello sets a reserved field");
	else
		return true;
	return false;
}

bool session_begin(struct control *control, int socket, pid_t pid, const struct message *hello)
{
	struct producer *producer = find_place(control);

	if (!hello_is_acceptable(socket, hello))
		return false;
	if (!producer) {
		refuse(socket, hello->serial, -EUSERS,
		       "the server already has its --max-producers, %u",
		       control->config->max_producers);
		return false;
	}

	producer->in_use = true;
	producer->place = (uint16_t)(producer - control->places);
	producer->control = control;
	producer->watch = (struct watch){ socket, on_socket, producer };
	producer->pid = pid;
	producer->serial = hello->serial;
	producer->version =
		hello->hello.newest < PROTOCOL_NEWEST ? hello->hello.newest : PROTOCOL_NEWEST;
	for (producer->depth = 1; producer->depth < hello->hello.depth;)
		producer->depth *= 2;
	read_name(producer);

	control->places_in_use++;
	control->producer_count++;
	loop_watch(&control->loop, &producer->watch);
	start_chore(producer, rings_bytes(producer->depth) + FIRST_HEAP_BYTES);
	return true;
}

/* Wake-ups have a socket of their own, which the producer can watch without meeting a reply. */
static void welcome(struct producer *producer)
{
	const struct control *control = producer->control;
	struct message message = { .type = MESSAGE_HELLO, .serial = producer->serial };
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair)) {
		refuse(producer->watch.fd, producer->serial, -EUSERS,
		       "the server is out of descriptors; raise its ulimit -n");
		return;
	}
	shutdown(pair[0], SHUT_RD);
	producer->wake = renumber(pair[0]);
	producer->rings = rings_attach(producer->segments[0].base, producer->depth);
	producer->rings.header->version = producer->version;
	store_release(&producer->rings.header->magic, SEGMENT_MAGIC); /* [welcome] */
	producer->joined = true;
	relay_rouse(control->relay, producer);

	message.welcome = (struct welcome){ .version = producer->version,
					    .depth = producer->depth,
					    .segment_bytes = producer->segments[0].bytes,
					    .max_bytes = control->config->max_producer_bytes,
					    .max_segments = MAX_SEGMENTS,
					    .spin_ns = control->engine->spin_ns };
	reply(producer, &message, sizeof(message.welcome), (int[]){ producer->chore.fd, pair[1] },
	      2);
	close(pair[1]);
}

static void hand_over_segment(const struct producer *producer)
{
	const uint32_t segment = producer->segment_count - 1;
	struct message message = { .type = MESSAGE_GROW,
				   .serial = producer->serial,
				   .grow = { .bytes = producer->segments[segment].bytes,
					     .segment = segment } };

	reply(producer, &message, sizeof(message.grow), &producer->chore.fd, 1);
}

static void vacate(struct producer *producer)
{
	struct control *control = producer->control;

	close(producer->watch.fd);
	memset(producer, 0, sizeof(*producer));
	control->places_in_use--;
	door_reopen(control);
}

void session_chore_done(struct producer *producer)
{
	const struct chore *chore = &producer->chore;

	if (!chore->bytes) {
		vacate(producer);
		return;
	}
	if (chore->fd < 0)
		refuse(producer->watch.fd, producer->serial, chore->fd, "%s", chore->refusal);
	else if (producer->joined)
		hand_over_segment(producer);
	else if (!producer->told_to_close)
		welcome(producer);

	if (chore->fd >= 0)
		close(chore->fd);
	if (!producer->joined)
		hang_up(producer);
	producer->has_chore = false;
	free_if_let_go(producer);
}

void session_finish(struct producer *producer)
{
	dismiss(producer, true);
}

void session_retired(struct producer *producer)
{
	producer->retired = true;
	close(producer->wake);
	hang_up(producer);
	free_if_let_go(producer);
}
