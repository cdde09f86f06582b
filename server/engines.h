/* Opens an engine by name. The server, the benchmark and the tests all start here. */
#ifndef SERVER_ENGINES_H
#define SERVER_ENGINES_H

#include "gpu/engine.h"

/* When "auto" finds no GPU it opens the cpu engine and returns 0 with the cause in `why`; after
 * any other success `why` is empty. A GPU engine with no GPU gives -ENODEV. */
int engine_open(struct engine **engine, const struct engine_config *config, struct complaint *why);

int cpu_engine_open(struct engine **engine, const struct engine_config *config,
		    struct complaint *why);

#endif
