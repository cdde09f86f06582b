#include "producers/bench/setting.h"

#include <err.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "pixring.h"

static bool is_crowded(const struct options *options, const struct setting *setting)
{
	uint32_t spinners = options->producers + 1 + (*setting->device ? 0 : setting->blocks);
	cpu_set_t cores;

	return sched_getaffinity(0, sizeof(cores), &cores) == 0 &&
	       spinners > (uint32_t)CPU_COUNT(&cores);
}

struct setting setting_of_engine(const struct engine *engine, const struct options *options)
{
	struct setting setting = { .blocks = engine->blocks, .threads = engine->threads };

	snprintf(setting.engine, sizeof(setting.engine), "%s", engine->name);
	memcpy(setting.device, engine->device, sizeof(setting.device));
	strcpy(setting.request_memory, engine->requests_in_gpu ? "gpu" : "host");
	setting.crowded = is_crowded(options, &setting);
	return setting;
}

/* The server's own fields come first in its status, and their values are left as JSON has them. */
static void scan_status(const char *json, const char *key, const char *format, void *value)
{
	const char *found = strstr(json, key);

	if (found)
		sscanf(found + strlen(key), format, value);
}

struct setting setting_of_server(const struct options *options)
{
	struct pixring_options where = { .socket = options->socket };
	struct setting setting = { 0 };
	char *json;

	if (pixring_status(&where, PIXRING_STATUS_JSON, &json))
		errx(1, "%s", pixring_error());
	scan_status(json, "\"engine\":", " \"%15[^\"]", setting.engine);
	scan_status(json, "\"device\":", " \"%255[^\"]", setting.device);
	scan_status(json, "\"request_memory\":", " \"%7[^\"]", setting.request_memory);
	scan_status(json, "\"blocks\":", "%u", &setting.blocks);
	scan_status(json, "\"threads\":", "%u", &setting.threads);
	free(json);
	setting.crowded = is_crowded(options, &setting);
	return setting;
}
