/* What `pixring status` prints. The counters are the relay's own; they change cores only here. */
#include <errno.h>
#include <inttypes.h>
#include <sys/mman.h>

#include "pixring.h"
#include "server/control.h"
#include "shm/clock.h"

struct tally {
	uint64_t rate_per_s, completed, in_flight, errors, pinned_bytes;
};

static bool is_listed(const struct producer *producer)
{
	return producer->joined && !producer->retired;
}

static struct tally tally_of(const struct producer *producer)
{
	const uint64_t completed = load_relaxed(&producer->completed);
	const uint64_t taken = load_relaxed(&producer->taken);

	return (struct tally){ .rate_per_s = load_relaxed(&producer->rate_per_s),
			       .completed = completed,
			       .in_flight = taken > completed ? taken - completed : 0,
			       .errors = load_relaxed(&producer->errors),
			       .pinned_bytes = load_relaxed(&producer->pinned_bytes) };
}

/* A process chooses its own name, so only printable ASCII goes out as it is. */
static void print_escaped(FILE *out, const char *text, bool json)
{
	for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
		if (*at >= ' ' && *at <= '~' && *at != '"' && *at != '\\')
			fputc(*at, out);
		else
			fprintf(out, json ? "\\u%04x" : "\\x%02x", *at);
	}
}

static void print_loaded(FILE *out, const struct catalogue *catalogue, bool json)
{
	for (uint32_t i = 0; i < catalogue->loaded_count; i++) {
		fprintf(out, "%s%s", i ? ", " : "", json ? "\"" : "");
		print_escaped(out, catalogue->loaded[i].signature.name, json);
		fputs(json ? "\"" : "", out);
	}
}

static void print_json(FILE *out, const struct control *control)
{
	const struct engine *engine = control->engine;
	const struct config *config = control->config;
	const char *separator = "";

	fprintf(out,
		"{\"version\": \"" PIXRING_VERSION
		"\", \"pid\": %d, \"engine\": \"%s\", \"device\": \"",
		getpid(), engine->name);
	print_escaped(out, engine->device, true);
	fprintf(out,
		"\", \"blocks\": %u, \"threads\": %u, \"request_memory\": \"%s\", \"io_uring\": %s, \"loaded_operations\": [",
		engine->blocks, engine->threads, engine->requests_in_gpu ? "gpu" : "host",
		control->loop.refused ? "false" : "true");
	print_loaded(out, &engine->catalogue, true);
	fprintf(out,
		"], \"max_producers\": %u, \"max_producer_bytes\": %" PRIu64
		", \"max_total_bytes\": %" PRIu64 ", \"max_work_ms\": %" PRIu64
		", \"pinned_bytes\": %" PRIu64 ", \"producers\": [",
		config->max_producers, config->max_producer_bytes, config->max_total_bytes,
		engine->max_work_ns / MILLISECOND, pinner_bytes(control->pinner));

	for (const struct producer *each = control->places;
	     each < control->places + control->place_count; each++) {
		if (!is_listed(each))
			continue;

		const struct tally tally = tally_of(each);

		fprintf(out, "%s{\"pid\": %d, \"name\": \"", separator, each->pid);
		print_escaped(out, each->name, true);
		fprintf(out,
			"\", \"rate_per_s\": %" PRIu64 ", \"completed\": %" PRIu64
			", \"in_flight\": %" PRIu64 ", \"errors\": %" PRIu64
			", \"pinned_bytes\": %" PRIu64 "}",
			tally.rate_per_s, tally.completed, tally.in_flight, tally.errors,
			tally.pinned_bytes);
		separator = ", ";
	}
	fputs("]}\n", out);
}

static void print_table(FILE *out, const struct control *control)
{
	const struct engine *engine = control->engine;

	fprintf(out, "server      pixringd " PIXRING_VERSION ", pid %d, on %s\n", getpid(),
		control->loop.refused ? "poll" : "io_uring");
	fprintf(out, "engine      %s\n", engine->name);
	fprintf(out, "GPU         %s\n", engine_on_gpu(engine) ? engine->device : "none");
	fprintf(out, "blocks      %u of %u threads, requests in %s memory\n", engine->blocks,
		engine->threads, engine->requests_in_gpu ? "GPU" : "host");
	fprintf(out, "loaded      %s", engine->catalogue.loaded_count ? "" : "no operations");
	print_loaded(out, &engine->catalogue, false);
	fprintf(out, "\npinned      %" PRIu64 " of at most %" PRIu64 " bytes\n",
		pinner_bytes(control->pinner), control->config->max_total_bytes);
	fprintf(out, "producers   %u of at most %u\n", control->producer_count,
		control->config->max_producers);
	if (control->producer_count)
		fprintf(out, "\n%8s %10s %13s %9s %8s %13s  %s\n", "PID", "RATE/S", "COMPLETED",
			"IN FLIGHT", "ERRORS", "PINNED BYTES", "NAME");

	for (const struct producer *each = control->places;
	     each < control->places + control->place_count; each++) {
		if (!is_listed(each))
			continue;

		const struct tally tally = tally_of(each);

		fprintf(out,
			"%8d %10" PRIu64 " %13" PRIu64 " %9" PRIu64 " %8" PRIu64 " %13" PRIu64 "  ",
			each->pid, tally.rate_per_s, tally.completed, tally.in_flight, tally.errors,
			tally.pinned_bytes);
		print_escaped(out, each->name, false);
		fputc('\n', out);
	}
}

/* The text goes in a file, so that a reply of any length is one packet that cannot block. */
void status_reply(const struct control *control, int socket, struct message *question)
{
	int fd = memfd_create("pixring-status", MFD_CLOEXEC);
	FILE *out = fd < 0 ? NULL : fdopen(fd, "w");

	if (out)
		(question->status.json ? print_json : print_table)(out, control);
	if (out && fflush(out) == 0)
		message_send(socket, question, sizeof(question->status), &fd, 1);
	else
		refuse(socket, question->serial, -errno, "the server cannot write its status: %m");
	if (out)
		fclose(out);
	else if (fd >= 0)
		close(fd);
}
