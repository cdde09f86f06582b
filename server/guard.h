/* A producer can truncate its segment, and the server's next touch of it then raises SIGBUS. The
 * guard maps anonymous pages over that segment, so that the touch succeeds, and shuts down the
 * producer's socket, so that it is dropped as if it had died. There is one guard in a process. */
#ifndef SERVER_GUARD_H
#define SERVER_GUARD_H

#include "server/producer.h"

/* A producer's socket must stay open for as long as it has segments. */
void guard_install(const struct producer *places, uint32_t place_count);
void guard_remove(void);

#endif
