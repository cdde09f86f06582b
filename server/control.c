#include "server/control.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/eventfd.h>

#include "server/guard.h"
#include "shm/fifo.h"

#define OTHER_WATCHES 8 /* the door, the news, and the caller's own */
#define FIRST_SOCKET 256

/* Linux releases a dead process's files from the highest number down, and the driver's take tenths
 * of a second. Producers must not wait behind those for the news. */
int renumber(int socket)
{
	const int higher =
		socket < FIRST_SOCKET ? fcntl(socket, F_DUPFD_CLOEXEC, FIRST_SOCKET) : -1;

	if (higher < 0)
		return socket;
	close(socket);
	return higher;
}

void refuse(int socket, uint64_t serial, int status, const char *format, ...)
{
	struct message reply = { .type = MESSAGE_REFUSAL,
				 .serial = serial,
				 .refusal.status = status };
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(reply.refusal.text, sizeof(reply.refusal.text), format, arguments);
	va_end(arguments);
	message_send(socket, &reply, sizeof(reply.refusal), NULL, 0);
}

static void on_news(struct watch *watch)
{
	struct control *control = watch->owner;
	struct producer *producer;
	eventfd_t ignored;

	eventfd_read(watch->fd, &ignored);
	while ((producer = relay_retired(control->relay)))
		session_retired(producer);
	while ((producer = pinner_done(control->pinner)))
		session_chore_done(producer);
	loop_watch(&control->loop, watch);
}

int control_open(struct control *control, const struct config *config, struct engine *engine,
		 int listening)
{
	const uint32_t place_count = PLACES_FOR(config->max_producers);

	*control = (struct control){
		.config = config,
		.engine = engine,
		.news = { eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), on_news, control },
		.places = calloc_aligned(place_count, sizeof(*control->places)),
		.place_count = place_count,
	};

	int status = loop_open(&control->loop, place_count + MAX_STRANGERS + OTHER_WATCHES);

	if (!status)
		status = control->news.fd < 0 ? -EMFILE : control->places ? 0 : -ENOMEM;
	if (!status)
		status = pinner_open(&control->pinner, engine, config, control->news.fd);
	if (!status)
		status = relay_open(&control->relay, engine, config, control->places,
				    control->news.fd);
	guard_install(control->places, place_count);
	if (status) {
		control_close(control);
		return status;
	}
	loop_watch(&control->loop, &control->news);
	door_open(control, listening);
	return 0;
}

void control_stop(struct control *control)
{
	control->stopping = true;
	door_dismiss_strangers(control);
	for (uint32_t place = 0; place < control->place_count; place++)
		if (control->places[place].in_use)
			session_finish(&control->places[place]);
}

bool control_running(const struct control *control)
{
	return !relay_fault(control->relay) &&
	       (!control->stopping || control->places_in_use || control->stranger_count);
}

void control_abandon(struct control *control)
{
	for (uint32_t place = 0; place < control->place_count; place++) {
		struct producer *producer = &control->places[place];

		if (!producer->joined || producer->retired)
			continue;
		store_relaxed(&producer->rings.header->farewell, -EIO);
		shutdown(producer->wake, SHUT_RDWR);
		shutdown(producer->watch.fd, SHUT_RDWR);
	}
}

void control_close(struct control *control)
{
	if (control->relay)
		relay_close(control->relay);
	if (control->pinner)
		pinner_close(control->pinner);
	guard_remove();
	loop_close(&control->loop);
	close(control->news.fd);
	free(control->places);
}
