/* The whole server but its main(), on threads of this process, with the cpu engine. */
#ifndef TEST_STRESS_EMBEDDED_H
#define TEST_STRESS_EMBEDDED_H

#include <pthread.h>

#include "server/control.h"

/* Pinning a segment of exactly this size fails, as it can on a GPU. */
#define UNPINNABLE_BYTES ((size_t)23 << 16)

struct embedded {
	struct config config;
	struct listener listener;
	struct control control;
	struct watch stop;
	pthread_t thread;
	char socket[64];
};

/* The caller has filled in `config`. Both abort on failure. */
void embedded_start(struct embedded *server);
void embedded_stop(struct embedded *server);

#endif
