#include "server/engines.h"

#include <errno.h>
#include <string.h>

static int open_by_name(struct engine **engine, const struct engine_config *config,
			struct complaint *why)
{
	why->text[0] = '\0';
	if (strcmp(config->name, "cpu") == 0)
		return cpu_engine_open(engine, config, why);

	int status = gpu_engine_open(engine, config, why);

	/* Whoever asks for something that only a GPU has wants to hear that there is none. */
	if (status == -ENODEV && strcmp(config->name, "auto") == 0 && !config->device &&
	    !config->requests_in_gpu && !config->file_count)
		return cpu_engine_open(engine, config, why);
	return status;
}

int engine_open(struct engine **engine, const struct engine_config *config, struct complaint *why)
{
	const int status = open_by_name(engine, config, why);

	if (!status && config->max_work_ns)
		(*engine)->max_work_ns = config->max_work_ns;
	return status;
}
