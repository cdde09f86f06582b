/* The relay thread: the trust boundary between producers' rings and the engine. The control thread
 * makes these calls, and only relay_close() blocks. */
#ifndef SERVER_RELAY_H
#define SERVER_RELAY_H

#include "server/producer.h"

struct relay;

/* The relay writes to the eventfd `news` when it has retired a producer or met a fault. */
int relay_open(struct relay **relay, struct engine *engine, const struct config *config,
	       struct producer *places, int news);

/* Call once every producer is retired. */
void relay_close(struct relay *relay);

/* Has a new or parked producer's ring scanned. */
void relay_rouse(struct relay *relay, struct producer *producer);

/* The last word on a producer: retires it once nothing of it is in flight. With `finish`, what it
 * has already submitted is served first. */
void relay_dismiss(struct relay *relay, struct producer *producer, bool finish);

/* The next producer that the relay will never touch again, or NULL. */
struct producer *relay_retired(struct relay *relay);

/* NULL, or the engine's fault. The relay has then stopped for good. */
const char *relay_fault(const struct relay *relay);

#endif
