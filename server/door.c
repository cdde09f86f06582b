/* Accepts connections and hears their first message. One that says nothing costs a descriptor, and
 * only until newer ones need it. */
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "server/control.h"

struct stranger {
	struct watch watch;
	struct control *control;
	TAILQ_ENTRY(stranger) link;
};

/* Returns true if the socket has become a producer's. A refusal is only ever a reply: were the
 * socket closed with a message unread, the peer would get a reset and not the reason. */
static bool hear(struct control *control, int socket, struct message *message)
{
	struct ucred peer = { 0 };

	if (!listener_admits(socket, control->config->group, &peer))
		refuse(socket, message->serial, -EACCES,
		       "the server does not admit user %u; join its --group", peer.uid);
	else if (message->type == MESSAGE_STATUS)
		status_reply(control, socket, message);
	else if (message->type == MESSAGE_HELLO)
		return session_begin(control, socket, peer.pid, message);
	else
		refuse(socket, message->serial, -EPROTO, "a producer begins with a hello");
	return false;
}

static void on_stranger(struct watch *watch)
{
	struct stranger *stranger = watch->owner;
	struct control *control = stranger->control;
	struct message message;
	int status = message_receive(watch->fd, &message, NULL);

	if (status == -EAGAIN) {
		loop_watch(&control->loop, watch);
		return;
	}
	if (status != RECEIVED_MESSAGE || control->stopping || !hear(control, watch->fd, &message))
		close(watch->fd);
	TAILQ_REMOVE(&control->strangers, stranger, link);
	control->stranger_count--;
	free(stranger);
	door_reopen(control);
}

/* What it has already said will still be heard; if that is nothing, it reads as end of file. */
static void hurry(const struct stranger *stranger)
{
	shutdown(stranger->watch.fd, SHUT_RD);
}

static void on_knock(struct watch *door)
{
	struct control *control = door->owner;
	struct stranger *stranger = NULL;
	int socket = -1;

	if (control->stopping)
		return;
	errno = EMFILE;
	if (control->stranger_count < control->max_strangers &&
	    (stranger = malloc(sizeof(*stranger))))
		socket = accept4(door->fd, NULL, NULL, SOCK_CLOEXEC);

	if (socket >= 0) {
		*stranger = (struct stranger){ .watch = { renumber(socket), on_stranger, stranger },
					       .control = control };
		TAILQ_INSERT_TAIL(&control->strangers, stranger, link);
		control->stranger_count++;
		loop_watch(&control->loop, &stranger->watch);
	} else {
		control->door_shut =
			errno == EMFILE && control->stranger_count + control->places_in_use;
		free(stranger);
	}

	if (!control->door_shut)
		loop_watch(&control->loop, door);
	else if (control->stranger_count)
		hurry(TAILQ_FIRST(&control->strangers));
}

void door_open(struct control *control, int listening)
{
	control->max_strangers = MIN(MAX_STRANGERS, getdtablesize() / 4);
	TAILQ_INIT(&control->strangers);
	control->door = (struct watch){ listening, on_knock, control };
	loop_watch(&control->loop, &control->door);
}

void door_reopen(struct control *control)
{
	if (control->door_shut)
		loop_watch(&control->loop, &control->door);
	control->door_shut = false;
}

void door_dismiss_strangers(struct control *control)
{
	for (struct stranger *each = TAILQ_FIRST(&control->strangers); each;
	     each = TAILQ_NEXT(each, link))
		hurry(each);
}
