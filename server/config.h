/* What pixringd's command line decides. */
#ifndef SERVER_CONFIG_H
#define SERVER_CONFIG_H

#include <sys/types.h>

#include "gpu/engine.h"

#define MAX_PRODUCERS 4096
#define NO_GROUP ((gid_t)-1)

struct config {
	struct engine_config engine;
	const char *socket; /* NULL: the default */
	gid_t group;
	uint32_t max_producers;
	uint64_t max_producer_bytes, max_total_bytes;
	int64_t idle_ns;
	int ready_fd, lifeline_fd; /* or -1 */
	bool check_only, quiet, remove_folder;
	const char *files[MAX_LOADED_OPERATIONS];
};

void config_defaults(struct config *config);

/* Exits after --help and --version, and with status 2 on wrong usage. */
void config_parse(struct config *config, int argc, char **argv);

#endif
