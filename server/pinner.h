/* The pinner thread makes, pins, unpins and frees segments, all of which can take milliseconds.
 * It frees before it makes, so what waits to be unpinned is never more than was once in use, and it
 * counts against --max-total-bytes until it is gone. The control thread makes these calls. */
#ifndef SERVER_PINNER_H
#define SERVER_PINNER_H

#include "server/producer.h"

struct pinner;

/* The pinner writes to the eventfd `news` when a chore is done. */
int pinner_open(struct pinner **pinner, struct engine *engine, const struct config *config,
		int news);

/* Call with no chore outstanding. */
void pinner_close(struct pinner *pinner);

/* Queues producer->chore, which is the pinner's until pinner_done() returns the producer. */
void pinner_ask(struct pinner *pinner, struct producer *producer);
struct producer *pinner_done(struct pinner *pinner);

/* In all segments, those that wait to be freed included. */
uint64_t pinner_bytes(const struct pinner *pinner);

#endif
