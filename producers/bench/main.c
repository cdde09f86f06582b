/* pixring-bench: puts a load on an engine or a server, times it and checks what comes back. */
#include <err.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "producers/bench/processes.h"
#include "producers/bench/summary.h"
#include "producers/common/private_server.h"
#include "server/engines.h"
#include "shm/clock.h"

#define FILLING_DEPTH 1024        /* in all: keeps the link busy with the smallest images */
#define DEFAULT_BYTES (16u << 20) /* in all: fits a container's 64 MiB of /dev/shm */

static void choose_depth(struct options *options, const struct workload *workload, uint64_t wanted)
{
	uint64_t room = DEFAULT_BYTES / MAX(options->producers, 1) / workload->buffer_bytes;

	if (!options->depth)
		options->depth = MIN(MAX(MIN(wanted, room), 2), MAX_DEPTH);
}

static int run_in_process(struct options *options, const struct workload *workload,
			  struct tally *tally)
{
	struct engine *engine;
	struct complaint why;

	if (engine_open(&engine, &options->engine, &why))
		errx(1, "%s", why.text);
	if (*why.text)
		warnx("%s", why.text);

	struct setting setting = setting_of_engine(engine, options);

	/* As much as the relay would let through. */
	choose_depth(options, workload, engine->window_ns / workload->work_ns);

	struct port *port = engine_port_open(engine, options, workload, setting.crowded);
	struct generator *generator = generator_make(port, options, workload, 0, tally);

	generators_announce(options);
	generator_run(generator, clock_ns());
	generator_finish(generator);
	if (!tally->errors && !tally->lost) { /* or else closing might wait for ever */
		port->close(port);
		engine->close(engine);
	}
	return summary_print(options, &setting, workload, tally);
}

static int run_attached(struct options *options, const struct workload *workload,
			struct tally *tallies)
{
	struct setting setting = setting_of_server(options);

	choose_depth(options, workload, MAX(FILLING_DEPTH / options->producers, 8));
	if (!processes_run(options, workload, setting.crowded, tallies))
		return 1;
	return summary_print(options, &setting, workload, tallies);
}

static int run_with_private_server(struct options *options, const struct workload *workload,
				   struct tally *tallies)
{
	const struct engine_config *engine = &options->engine;
	char device[32], threads[32], blocks[32];
	const char *words[8 + 2 * MAX_LOADED_OPERATIONS] = {
		"--engine",
		engine->name,
		"--request-memory",
		engine->requests_in_gpu ? "gpu" : "host",
		device,
	};
	const char **next = words + 5;
	static struct private_server server;

	snprintf(device, sizeof(device), "--device=%d", engine->device);
	snprintf(threads, sizeof(threads), "--threads=%u", engine->threads);
	snprintf(blocks, sizeof(blocks), "--blocks=%u", engine->blocks);
	if (engine->threads)
		*next++ = threads;
	if (engine->blocks)
		*next++ = blocks;
	for (uint32_t i = 0; i < engine->file_count; i++) {
		*next++ = "--operation";
		*next++ = engine->files[i];
	}
	if (private_server_start(&server, words))
		return 1;
	options->socket = server.socket;

	int status = run_attached(options, workload, tallies);

	return private_server_stop(&server) ? 1 : status;
}

int main(int argc, char **argv)
{
	static struct workload workload;
	struct options options;

	options_parse(&options, argc, argv);
	workload_make(&workload, &options);
	generators_heed_signals();

	struct tally *tallies = mmap(NULL, MAX(options.producers, 1) * sizeof(*tallies),
				     PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (tallies == MAP_FAILED)
		err(1, "no memory for the producers' tallies");
	if (!options.producers)
		return run_in_process(&options, &workload, tallies);
	if (!options.engine.name)
		return run_attached(&options, &workload, tallies);
	return run_with_private_server(&options, &workload, tallies);
}
