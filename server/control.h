/* The control thread: everything that happens on sockets. door.c sees strangers in, session.c
 * keeps a producer from its hello until its memory is freed, and status.c describes it all. */
#ifndef SERVER_CONTROL_H
#define SERVER_CONTROL_H

#include <stdio.h>

#include "server/listener.h"
#include "server/pinner.h"
#include "server/relay.h"

/* Connections that have not yet spoken: this many, or a quarter of the descriptors if that is
 * fewer. One more pushes out the oldest. */
#define MAX_STRANGERS 512

struct control {
	const struct config *config;
	struct engine *engine;
	struct relay *relay;
	struct pinner *pinner;
	struct loop loop;
	struct watch news;

	struct watch door;
	TAILQ_HEAD(, stranger) strangers; /* the oldest first */
	uint32_t stranger_count, max_strangers;
	bool door_shut; /* until a descriptor comes free */

	struct producer *places;
	uint32_t place_count, places_in_use;
	uint32_t producer_count; /* of those that have not hung up */
	bool stopping;
};

/* control.c */

/* Starts the relay and the pinner, and accepts on `listening` as the caller turns the loop. */
int control_open(struct control *control, const struct config *config, struct engine *engine,
		 int listening);

/* Lets nobody else in, and has each producer's submitted work finished. */
void control_stop(struct control *control);

/* Whether to go on turning the loop: false when stopped and all is freed, or after a fault. */
bool control_running(const struct control *control);

/* After a fault: tells every producer so. Nothing can be freed; the process must exit. */
void control_abandon(struct control *control);

void control_close(struct control *control);

/* Returns the socket under a number above those of the GPU driver's files, if one is free. */
int renumber(int socket);

/* Answers the message with serial number `serial`. */
void refuse(int socket, uint64_t serial, int status, const char *format, ...)
	__attribute__((format(printf, 4, 5)));

/* door.c */
void door_open(struct control *control, int listening);
void door_reopen(struct control *control); /* a descriptor has come free */
void door_dismiss_strangers(struct control *control);

/* session.c */

/* Returns true if the socket is now a producer's; false if it was refused. */
bool session_begin(struct control *control, int socket, pid_t pid, const struct message *hello);
void session_finish(struct producer *producer);
void session_chore_done(struct producer *producer);
void session_retired(struct producer *producer);

/* status.c */
void status_reply(const struct control *control, int socket, struct message *question);

#endif
