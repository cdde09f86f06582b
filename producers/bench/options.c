#include "producers/bench/options.h"

#include <err.h>
#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "pixring.h"
#include "shm/clock.h"

#define MAX_PRODUCERS 4096
#define MAX_SECONDS 1e6

static const char help[] =
	"Usage: pixring-bench queue THREADS LOAD [OPTION]...\n"
	"       pixring-bench streams|cpu|auto LOAD [OPTION]...\n"
	"       pixring-bench attach LOAD [OPTION]...     drives a running server\n"
	"Measures latency and throughput, and checks the results against the reference.\n"
	"LOAD is requests a second in all, or 0 for no limit. Ctrl-C ends a run early.\n"
	"\n"
	"  --producers N       N processes through a server (default: the engine is called\n"
	"                      in this process; for attach, 1)\n"
	"  --idle N            N more producers that connect and submit nothing\n"
	"  --depth D           most requests in flight per producer; 1 measures latency\n"
	"  --requests N        stop after N requests in all\n"
	"  --seconds S         stop after S seconds (default: 1, unless --requests is given)\n"
	"  --warmup S          run for S seconds before measuring (default: 0.05)\n"
	"  --timeout S         requests are lost after S seconds of silence (default: 30)\n"
	"  --arrivals poisson|even\n"
	"  --wait spin|sleep\n"
	"  --buffers reuse|fresh   fresh: write every input anew and check every result\n"
	"  --seed N\n"
	"  --json\n"
	"  --ready-fd N        write a newline to descriptor N when the load begins\n"
	"\n"
	"  --op NAME           quantize (default), equalize, clahe, histogram, match, restore,\n"
	"                      invert, or a loaded operation\n"
	"  --size WxH          default: 64x64\n"
	"  --image random|photo|flat\n"
	"  --bits B            of a value: 8 (default) to 16, or 32 for histogram\n"
	"  --channels C, --bins B  for histogram (defaults: 1 and 256)\n"
	"  --template WxH      for match (default: 32x32)\n"
	"  --param N           a loaded operation's 32-bit parameter (default: 128)\n"
	"\n"
	"  --socket PATH       the server for attach; other modes start their own, with:\n"
	"  --device N, --blocks N, --request-memory host|gpu, --operation FILE\n"
	"  --help, --version\n";

static const struct option long_options[] = {
	{ "producers", required_argument, NULL, 'p' },
	{ "idle", required_argument, NULL, 'i' },
	{ "depth", required_argument, NULL, 'd' },
	{ "requests", required_argument, NULL, 'r' },
	{ "seconds", required_argument, NULL, 's' },
	{ "warmup", required_argument, NULL, 'u' },
	{ "timeout", required_argument, NULL, 't' },
	{ "arrivals", required_argument, NULL, 'a' },
	{ "wait", required_argument, NULL, 'w' },
	{ "buffers", required_argument, NULL, 'f' },
	{ "seed", required_argument, NULL, 'e' },
	{ "json", no_argument, NULL, 'j' },
	{ "ready-fd", required_argument, NULL, 'R' },
	{ "op", required_argument, NULL, 'o' },
	{ "size", required_argument, NULL, 'z' },
	{ "image", required_argument, NULL, 'm' },
	{ "bits", required_argument, NULL, 'b' },
	{ "channels", required_argument, NULL, 'c' },
	{ "bins", required_argument, NULL, 'n' },
	{ "template", required_argument, NULL, 'T' },
	{ "param", required_argument, NULL, 'P' },
	{ "socket", required_argument, NULL, 'S' },
	{ "device", required_argument, NULL, 'D' },
	{ "blocks", required_argument, NULL, 'B' },
	{ "request-memory", required_argument, NULL, 'M' },
	{ "operation", required_argument, NULL, 'O' },
	{ "help", no_argument, NULL, 'h' },
	{ "version", no_argument, NULL, 'v' },
	{ 0 },
};

const char *const scene_names[] = { "random", "photo", "flat" };

static _Noreturn void exit_for_usage(void)
{
	fputs("Try 'pixring-bench --help'.\n", stderr);
	exit(2);
}

void usage_error(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vwarnx(format, arguments);
	va_end(arguments);
	exit_for_usage();
}

static double real(const char *name, const char *text, double low, double high)
{
	char *end;
	double value = strtod(text, &end);

	if (end == text || *end || !(value >= low && value <= high))
		usage_error("%s must be a number from %.15g to %.15g, not '%s'", name, low, high,
			    text);
	return value;
}

static uint64_t whole(const char *name, const char *text, double low, double high)
{
	double value = real(name, text, low, high);

	if (value != (double)(uint64_t)value)
		usage_error("%s must be a whole number, not '%s'", name, text);
	return (uint64_t)value;
}

static int64_t seconds(const char *name, const char *text, double low)
{
	return (int64_t)(real(name, text, low, MAX_SECONDS) * SECOND);
}

static void size(const char *name, char *text, uint32_t *width, uint32_t *height)
{
	char *cross = strchr(text, 'x');

	if (!cross)
		usage_error("%s must be WIDTHxHEIGHT, not '%s'", name, text);
	*cross = '\0';
	*width = whole(name, text, 1, PIXRING_MAX_SIDE);
	*height = whole(name, cross + 1, 1, PIXRING_MAX_SIDE);
}

/* Whether `text` is the second of two words. */
static bool either(const char *name, const char *text, const char *first, const char *second)
{
	if (strcmp(text, first) != 0 && strcmp(text, second) != 0)
		usage_error("%s must be %s or %s, not '%s'", name, first, second, text);
	return strcmp(text, second) == 0;
}

static enum scene scene(const char *text)
{
	for (enum scene each = SCENE_RANDOM; each <= SCENE_FLAT; each++)
		if (strcmp(text, scene_names[each]) == 0)
			return each;
	usage_error("--image must be random, photo or flat, not '%s'", text);
}

static void add_file(struct engine_config *engine, const char *path)
{
	static const char *files[MAX_LOADED_OPERATIONS];

	if (engine->file_count == MAX_LOADED_OPERATIONS)
		usage_error("at most %d operations can be loaded", MAX_LOADED_OPERATIONS);
	files[engine->file_count++] = path;
	engine->files = files;
}

static void set_option(struct options *o, int key, char *text)
{
	/* clang-format off */
	switch (key) {
	case 'p': o->producers = whole("--producers", text, 1, MAX_PRODUCERS); break;
	case 'i': o->idle = whole("--idle", text, 0, MAX_PRODUCERS); break;
	case 'd': o->depth = whole("--depth", text, 1, MAX_DEPTH); break;
	case 'r': o->requests = whole("--requests", text, 1, 1e14); break;
	case 's': o->duration_ns = seconds("--seconds", text, 0.001); break;
	case 'u': o->warmup_ns = seconds("--warmup", text, 0); break;
	case 't': o->timeout_ns = seconds("--timeout", text, 0.001); break;
	case 'a': o->even_arrivals = either("--arrivals", text, "poisson", "even"); break;
	case 'w': o->sleep = either("--wait", text, "spin", "sleep"); break;
	case 'f': o->fresh = either("--buffers", text, "reuse", "fresh"); break;
	case 'e': o->seed = whole("--seed", text, 0, 1e14); break;
	case 'j': o->json = true; break;
	case 'R': o->ready_fd = (int)whole("--ready-fd", text, 0, 65535); break;
	case 'o': o->operation = text; break;
	case 'z': size("--size", text, &o->width, &o->height); break;
	case 'm': o->scene = scene(text); break;
	case 'b': o->bits = whole("--bits", text, 8, 32); break;
	case 'c': o->channels = whole("--channels", text, 1, PIXRING_MAX_CHANNELS); break;
	case 'n': o->bins = whole("--bins", text, 1, 65536); break;
	case 'T': size("--template", text, &o->template_width, &o->template_height); break;
	case 'P': o->param = whole("--param", text, 0, UINT32_MAX); break;
	case 'S': o->socket = text; break;
	case 'D': o->engine.device = (int)whole("--device", text, 0, 1023); break;
	case 'B': o->engine.blocks = whole("--blocks", text, 1, 65535); break;
	case 'M': o->engine.requests_in_gpu = either("--request-memory", text, "host", "gpu"); break;
	case 'O': add_file(&o->engine, text); break;
	case 'h': fputs(help, stdout); exit(0);
	case 'v': puts("pixring-bench " PIXRING_VERSION); exit(0);
	default: exit_for_usage();
	}
	/* clang-format on */
}

static void set_mode(struct options *options, int count, char **words)
{
	if (!count)
		usage_error("name a mode: queue, streams, cpu, auto or attach");

	const char *mode = words[0];
	bool queue = strcmp(mode, "queue") == 0, attach = strcmp(mode, "attach") == 0;

	if (!queue && !attach && strcmp(mode, "streams") != 0 && strcmp(mode, "cpu") != 0 &&
	    strcmp(mode, "auto") != 0)
		usage_error("the mode must be queue, streams, cpu, auto or attach, not '%s'", mode);
	if (count != 2 + queue)
		usage_error("%s takes %s", mode, queue ? "THREADS and LOAD" : "LOAD alone");
	if (queue)
		options->engine.threads = whole("THREADS", words[1], 1, 1024);
	options->load_per_s = real("LOAD", words[count - 1], 0, 1e12);
	if (!attach)
		options->engine.name = mode;
	else if (!options->producers)
		options->producers = 1;
}

void options_parse(struct options *options, int argc, char **argv)
{
	bool sets_engine = false;

	*options = (struct options){ .ready_fd = -1,
				     .warmup_ns = 50 * MILLISECOND,
				     .timeout_ns = 30 * SECOND,
				     .seed = 1,
				     .operation = "quantize",
				     .width = 64,
				     .height = 64,
				     .template_width = 32,
				     .template_height = 32,
				     .bins = 256,
				     .channels = 1,
				     .bits = 8,
				     .param = 128 };
	for (int key; (key = getopt_long(argc, argv, "", long_options, NULL)) != -1;) {
		set_option(options, key, optarg);
		sets_engine |= strchr("DBMO", key) != NULL;
	}
	set_mode(options, argc - optind, argv + optind);

	if (sets_engine && !options->engine.name)
		usage_error("attach takes the server as it is: give --device, --blocks, "
			    "--request-memory and --operation to pixringd");
	if (!options->producers && (options->sleep || options->idle))
		usage_error("--wait sleep and --idle need a server: add --producers N");
	if (options->requests && options->requests < options->producers)
		usage_error("--requests must be at least --producers");
	if (options->load_per_s > 0 && options->load_per_s < 0.01)
		usage_error("LOAD must be 0, or at least 0.01");
	if (!options->requests && !options->duration_ns)
		options->duration_ns = SECOND;
}
