#include "server/config.h"

#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <grp.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "gpu/dispatch.h"
#include "pixring.h"
#include "shm/clock.h"

#define USAGE_ERROR 2

static const char usage[] =
	"Usage: pixringd [OPTION]...\n"
	"Own a GPU, and do image work on it for other processes.\n"
	"\n"
	"  --engine NAME            auto (the default), queue, streams or cpu\n"
	"  --device N               the CUDA device (0)\n"
	"  --threads N              threads in each resident block, 1 to 1024 (256)\n"
	"  --blocks N               resident blocks (by engine), or the cpu engine's threads\n"
	"  --request-memory WHERE   host (the default) or gpu: where blocks read requests\n"
	"  --operation FILE         serve the CUDA function in FILE too; may be repeated\n"
	"  --check FILE             only compile FILE, which needs no GPU; may be repeated\n"
	"\n"
	"  --socket PATH            listen here, not at $PIXRING_SOCKET or the user's own socket\n"
	"  --group GROUP            let this group's members in too\n"
	"  --max-producers N        1 to 4096 (512)\n"
	"  --max-producer-bytes N   shared memory for each; N may end in K, M or G (8G)\n"
	"  --max-total-bytes N      shared memory for all (half the machine's memory)\n"
	"  --max-work-ms N          one request's estimated time in one block (by engine)\n"
	"  --deadline-ms N          exit if a loaded operation runs longer than this (2000)\n"
	"  --idle-ms N              give up the GPU and the core after this much quiet (100)\n"
	"  --renew-ms N             relaunch the grid this often (500 under a display watchdog)\n"
	"\n"
	"  --ready-fd N             write a newline to this descriptor once serving\n"
	"  --lifeline-fd N          stop when this descriptor reaches end of file\n"
	"  --remove-folder          remove the socket's folder at exit, if it is empty\n"
	"  --quiet                  report errors only\n"
	"  --help, --version\n";

static const struct option options[] = {
	{ "engine", required_argument, NULL, 'e' },
	{ "device", required_argument, NULL, 'd' },
	{ "threads", required_argument, NULL, 't' },
	{ "blocks", required_argument, NULL, 'b' },
	{ "request-memory", required_argument, NULL, 'm' },
	{ "operation", required_argument, NULL, 'o' },
	{ "check", required_argument, NULL, 'c' },
	{ "socket", required_argument, NULL, 's' },
	{ "group", required_argument, NULL, 'g' },
	{ "max-producers", required_argument, NULL, 'P' },
	{ "max-producer-bytes", required_argument, NULL, 'B' },
	{ "max-total-bytes", required_argument, NULL, 'T' },
	{ "max-work-ms", required_argument, NULL, 'W' },
	{ "deadline-ms", required_argument, NULL, 'D' },
	{ "idle-ms", required_argument, NULL, 'I' },
	{ "renew-ms", required_argument, NULL, 'R' },
	{ "ready-fd", required_argument, NULL, 'r' },
	{ "lifeline-fd", required_argument, NULL, 'l' },
	{ "remove-folder", no_argument, NULL, 'f' },
	{ "quiet", no_argument, NULL, 'q' },
	{ "help", no_argument, NULL, 'h' },
	{ "version", no_argument, NULL, 'v' },
	{ 0 },
};

/* The parsers below take the option's name for their messages, and its value from optarg. */

static uint32_t parse_number(const char *name, uint32_t low, uint32_t high)
{
	char *end;
	unsigned long long value = strtoull(optarg, &end, 10);

	if (!isdigit((unsigned char)*optarg) || *end || value < low || value > high)
		errx(USAGE_ERROR, "--%s takes a whole number from %u to %u, not \"%s\"", name, low,
		     high, optarg);
	return (uint32_t)value;
}

static int64_t parse_milliseconds(const char *name)
{
	return parse_number(name, 1, INT_MAX) * MILLISECOND;
}

static uint64_t parse_bytes(const char *name)
{
	static const char units[] = "KMG";
	char *end;
	unsigned long long value = strtoull(optarg, &end, 10);
	const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
	const int shift = unit ? 10 * (int)(unit - units + 1) : 0;

	if (!isdigit((unsigned char)*optarg) || end[unit != NULL] || !value ||
	    value > (uint64_t)INT64_MAX >> shift)
		errx(USAGE_ERROR, "--%s takes a size such as 4096, 512K, 64M or 8G, not \"%s\"",
		     name, optarg);
	return value << shift;
}

/* `choices` is like "|host|gpu|". */
static const char *parse_choice(const char *name, const char *choices)
{
	char wanted[32];

	snprintf(wanted, sizeof(wanted), "|%.28s|", optarg);
	if (strchr(optarg, '|') || !strstr(choices, wanted))
		errx(USAGE_ERROR, "--%s takes %.*s, not \"%s\"", name, (int)strlen(choices) - 2,
		     choices + 1, optarg);
	return optarg;
}

static gid_t parse_group(const char *name)
{
	const struct group *group = getgrnam(optarg);

	if (!group && !isdigit((unsigned char)*optarg))
		errx(USAGE_ERROR, "--%s: there is no group called \"%s\"", name, optarg);
	return group ? group->gr_gid : parse_number(name, 0, NO_GROUP - 1);
}

static void add_file(struct config *config)
{
	if (config->engine.file_count == MAX_LOADED_OPERATIONS)
		errx(USAGE_ERROR, "at most %d operations can be loaded", MAX_LOADED_OPERATIONS);
	config->files[config->engine.file_count++] = optarg;
}

static void apply(struct config *config, int key, const char *name)
{
	struct engine_config *engine = &config->engine;

	switch (key) {
	case 'e':
		engine->name = parse_choice(name, "|auto|queue|streams|cpu|");
		break;
	case 'd':
		engine->device = (int)parse_number(name, 0, 1023);
		break;
	case 't':
		engine->threads = parse_number(name, 1, 1024);
		break;
	case 'b':
		engine->blocks = parse_number(name, 1, MAX_BLOCKS);
		break;
	case 'm':
		engine->requests_in_gpu = strcmp(parse_choice(name, "|host|gpu|"), "gpu") == 0;
		break;
	case 'o':
		add_file(config);
		break;
	case 'c':
		add_file(config);
		config->check_only = true;
		break;
	case 's':
		config->socket = optarg;
		break;
	case 'g':
		config->group = parse_group(name);
		break;
	case 'P':
		config->max_producers = parse_number(name, 1, MAX_PRODUCERS);
		break;
	case 'B':
		config->max_producer_bytes = parse_bytes(name);
		break;
	case 'T':
		config->max_total_bytes = parse_bytes(name);
		break;
	case 'W':
		engine->max_work_ns = parse_milliseconds(name);
		break;
	case 'D':
		engine->deadline_ns = parse_milliseconds(name);
		break;
	case 'I':
		config->idle_ns = parse_milliseconds(name);
		break;
	case 'R':
		engine->renew_ns = parse_milliseconds(name);
		break;
	case 'r':
		config->ready_fd = (int)parse_number(name, 0, INT_MAX);
		break;
	case 'l':
		config->lifeline_fd = (int)parse_number(name, 0, INT_MAX);
		break;
	case 'f':
		config->remove_folder = true;
		break;
	case 'q':
		config->quiet = true;
		break;
	case 'h':
		fputs(usage, stdout);
		exit(0);
	case 'v':
		puts("pixringd " PIXRING_VERSION);
		exit(0);
	default:
		errx(USAGE_ERROR, "try --help");
	}
}

void config_defaults(struct config *config)
{
	*config = (struct config){
		.engine = { .name = "auto", .files = config->files },
		.group = NO_GROUP,
		.max_producers = 512,
		.max_producer_bytes = UINT64_C(8) << 30,
		.max_total_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 2,
		.idle_ns = 100 * MILLISECOND,
		.ready_fd = -1,
		.lifeline_fd = -1,
	};
}

void config_parse(struct config *config, int argc, char **argv)
{
	int key, index = 0;

	config_defaults(config);
	while ((key = getopt_long(argc, argv, "", options, &index)) != -1)
		apply(config, key, options[index].name);
	if (optind < argc)
		errx(USAGE_ERROR, "unexpected argument \"%s\"; try --help", argv[optind]);
}
