#include "producers/tool/options.h"

#include <getopt.h>
#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/param.h>

#include "producers/tool/commands.h"
#include "producers/tool/say.h"

#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define MAX_DEFAULT_JOBS 16

/* Letters from flags[]: those that every command takes, and those for writing files. */
#define EVERYWHERE "ShV"
#define FILES "ofj"

struct options options = {
	.levels = 4, .clip = 40, .columns = 8, .rows = 8, .alpha = 2, .beta = 1, .sweeps = 20
};

static const struct command commands[] = {
	{ "quantize", filter_command, PIXRING_QUANTIZE, "lwb" FILES, 1, SIZE_MAX, "IN... -o OUT",
	  "reduce to a few grey levels, each about equally common" },
	{ "equalize", filter_command, PIXRING_EQUALIZE, "b" FILES, 1, SIZE_MAX, "IN... -o OUT",
	  "spread the histogram over the whole range" },
	{ "clahe", filter_command, PIXRING_CLAHE, "cgb" FILES, 1, SIZE_MAX, "IN... -o OUT",
	  "equalize tile by tile, with a limit on contrast" },
	{ "restore", filter_command, PIXRING_RESTORE, "ABs" FILES, 1, SIZE_MAX, "IN... -o OUT",
	  "clean the noise from a black-and-white image" },
	{ "invert", filter_command, PIXRING_INVERT, "b" FILES, 1, SIZE_MAX, "IN... -o OUT",
	  "make the negative" },
	{ "histogram", histogram_command, PIXRING_HISTOGRAM, "nrJ", 1, 1, "IN",
	  "count each channel's values: bars in a terminal, CSV into a pipe" },
	{ "match", match_command, PIXRING_MATCH, "uJj", 2, SIZE_MAX, "IMAGE TEMPLATE...",
	  "find the template, place and pose that fit best" },
	{ "run", run_command, 0, "pWzRb" FILES, 2, SIZE_MAX, "NAME IN... [-o OUT]",
	  "call an operation that pixringd --operation has loaded" },
	{ "status", status_command, 0, "J", 0, 0, "", "describe the server and its producers" },
};

/* Of the letters, only those in SHORT_OPTIONS can be typed. */
#define SHORT_OPTIONS "o:j:h"
static const struct flag {
	char letter;
	const char *name, *argument, *help;
} flags[] = {
	{ 'l', "levels", "L", "2 to 256, or to 2^bits for 16-bit files (4)" },
	{ 'w', "wrap", NULL, "wrap the top level round, as the classic algorithm does" },
	{ 'c', "clip", "C", "contrast limit, 0 to 256; 0 for none (40)" },
	{ 'g', "grid", "COLSxROWS", "tiles, 1 to 256 each way (8x8)" },
	{ 'A', "alpha", "A", "cost of differing from the input (2)" },
	{ 'B', "beta", "B", "cost of differing from each neighbour (1)" },
	{ 's', "sweeps", "N", "most sweeps, 1 to 1000 (20)" },
	{ 'n', "bins", "B", "1 to 65536 (256; 16 for bars)" },
	{ 'r', "range", "R", "count values under R (256; 65536 for 16-bit files)" },
	{ 'u', "upright", NULL, "do not turn or mirror the templates" },
	{ 'p', "param", "TYPE:VALUE", "the next parameter, such as u32:128 or f32:0.5" },
	{ 'W', "with", "FILE", "the second input" },
	{ 'z', "size", "WIDTHxHEIGHT",
	  "of the output, where the operation leaves it open (the input's)" },
	{ 'R', "result", "TYPE", "print the next value of the result as this type" },
	{ 'b', "bits", "N", "significant bits of 16-bit files, 9 to 16 (16)" },
	{ 'J', "json", NULL, "print JSON" },
	{ 'o', "output", "OUT", "a file for one input, or else a folder" },
	{ 'f', "format", "EXT", "of the outputs in a folder, such as png (each input's)" },
	{ 'j', "jobs", "N", "files at once (one a core, from 2 to 16)" },
	{ 'S', "socket", "PATH", "of the server ($PIXRING_SOCKET, or else the default)" },
	{ 'h', "help", NULL, "print this" },
	{ 'V', "version", NULL, "print the version" },
};

static bool takes(const struct command *command, char letter)
{
	return strchr(EVERYWHERE, letter) || (command && strchr(command->letters, letter));
}

static void print_help(FILE *out, const struct command *command)
{
	if (command) {
		fprintf(out, "Usage: pixring %s [OPTION]... %s\n  %s\n", command->name,
			command->arguments, command->summary);
	} else {
		fprintf(out, "Usage: pixring COMMAND [OPTION]... [FILE]...\n\n");
		for (const struct command *each = commands; each < commands + COUNT(commands);
		     each++)
			fprintf(out, "  %-11s%s\n", each->name, each->summary);
	}
	fputc('\n', out);
	for (const struct flag *flag = flags; flag < flags + COUNT(flags); flag++) {
		char alias[] = { '-', flag->letter, ',', '\0' };

		if (takes(command, flag->letter))
			fprintf(out, "  %3s --%s %-*s %s\n",
				strchr(SHORT_OPTIONS, flag->letter) ? alias : "", flag->name,
				17 - (int)strlen(flag->name), flag->argument ? flag->argument : "",
				flag->help);
	}
	if (!command)
		fprintf(out, "\nFor example: pixring clahe photo.jpg -o better.png\n"
			     "See pixring COMMAND --help, and man pixring.\n");
}

static uint64_t whole(const struct flag *flag, const char *text, uint64_t least, uint64_t most)
{
	uint64_t number;

	if (!value_parse(PIXRING_U64, text, &number) || number < least || number > most)
		wrong_usage("--%s takes whole numbers from %" PRIu64 " to %" PRIu64 ", not '%s'",
			    flag->name, least, most, optarg);
	return number;
}

static void pair(const struct flag *flag, uint64_t most, uint64_t *across, uint64_t *down)
{
	const char *cross = strpbrk(optarg, "xX");

	if (!cross)
		wrong_usage("--%s takes %s, such as 8x4, not '%s'", flag->name, flag->argument,
			    optarg);
	*across = whole(flag, strndupa(optarg, cross - optarg), 1, most);
	*down = whole(flag, cross + 1, 1, most);
}

static float cost(const struct flag *flag)
{
	float number;

	if (!value_parse(PIXRING_F32, optarg, &number) || number < 0)
		wrong_usage("--%s takes a number that is 0 or more, not '%s'", flag->name, optarg);
	return number;
}

static double clip_limit(void)
{
	double number;

	if (!value_parse(PIXRING_F64, optarg, &number) || number < 0 || number > 256)
		wrong_usage("--clip takes a number from 0 to 256, not '%s'", optarg);
	return number;
}

static const char *extension(void)
{
	const char *text = optarg + (*optarg == '.');

	if (!picture_can_write(text))
		wrong_usage("--format takes " PICTURE_EXTENSIONS ", not '%s'", optarg);
	return text;
}

static void add_param(void)
{
	static struct layout layout;
	const char *colon = strchr(optarg, ':');

	if (!colon)
		wrong_usage("--param takes TYPE:VALUE, such as u32:128, not '%s'", optarg);

	struct value value = layout_add(&layout, optarg, colon - optarg);

	if (!value_parse(value.type, colon + 1, options.params.bytes + value.offset))
		wrong_usage("--param %s: that is not a number that the type can hold", optarg);
}

/* clang-format off */
static void set_option(const struct flag *flag)
{
	switch (flag->letter) {
	case 'l': options.levels = whole(flag, optarg, 2, 65536); break;
	case 'w': options.wrap = true; break;
	case 'c': options.clip = clip_limit(); break;
	case 'g': pair(flag, 256, &options.columns, &options.rows); break;
	case 'A': options.alpha = cost(flag); break;
	case 'B': options.beta = cost(flag); break;
	case 's': options.sweeps = whole(flag, optarg, 1, 1000); break;
	case 'n': options.bins = whole(flag, optarg, 1, 65536); break;
	case 'r': options.range = whole(flag, optarg, 1, UINT64_C(1) << 32); break;
	case 'u': options.upright = true; break;
	case 'p': add_param(); break;
	case 'W': options.operand = optarg; break;
	case 'z': pair(flag, PIXRING_MAX_SIDE, &options.width, &options.height); break;
	case 'R': layout_add(&options.result, optarg, strlen(optarg)); break;
	case 'b': options.bits = whole(flag, optarg, 9, 16); break;
	case 'J': options.json = true; break;
	case 'o': options.output = optarg; break;
	case 'f': options.format = extension(); break;
	case 'j': options.jobs = whole(flag, optarg, 1, MAX_JOBS); break;
	case 'S': options.socket = optarg; break;
	case 'V': puts("pixring " PIXRING_VERSION); exit(0);
	}
}
/* clang-format on */

/* Sets the options, and marks each one's letter in `given`. */
static void read_flags(int argc, char **argv, bool given[static 128])
{
	struct option table[COUNT(flags) + 1] = { 0 };
	int letter;

	for (size_t i = 0; i < COUNT(flags); i++)
		table[i] = (struct option){ flags[i].name, !!flags[i].argument, NULL,
					    flags[i].letter };
	while ((letter = getopt_long(argc, argv, SHORT_OPTIONS, table, NULL)) != -1) {
		const struct flag *flag = flags;

		if (letter == '?')
			wrong_usage("see pixring --help");
		while (flag->letter != letter)
			flag++;
		given[letter] = true;
		set_option(flag);
	}
}

static const struct command *find_command(const char *name)
{
	for (size_t i = 0; i < COUNT(commands); i++)
		if (strcmp(name, commands[i].name) == 0)
			return &commands[i];
	wrong_usage("'%s' is not a command; see pixring --help", name);
}

/* Two even on one core, so that decoding overlaps the server's work. */
static unsigned default_jobs(void)
{
	cpu_set_t cores;

	if (sched_getaffinity(0, sizeof(cores), &cores))
		return MAX_DEFAULT_JOBS; /* there are more cores than a set holds */
	return MAX(2, MIN(CPU_COUNT(&cores), MAX_DEFAULT_JOBS));
}

void options_parse(int argc, char **argv)
{
	bool given[128] = { 0 };

	argv[0] = "pixring"; /* for getopt's messages */
	options.jobs = default_jobs();
	read_flags(argc, argv, given);

	const struct command *command = optind < argc ? find_command(argv[optind++]) : NULL;

	if (given['h'] || !command) {
		print_help(given['h'] ? stdout : stderr, command);
		exit(given['h'] ? 0 : 2);
	}
	for (const struct flag *flag = flags; flag < flags + COUNT(flags); flag++)
		if (given[(int)flag->letter] && !takes(command, flag->letter))
			wrong_usage("%s has no --%s; see pixring %s --help", command->name,
				    flag->name, command->name);
	options.command = command;
	options.arguments = argv + optind;
	options.argument_count = argc - optind;
	if (options.argument_count < command->least_arguments ||
	    options.argument_count > command->most_arguments)
		wrong_usage("usage: pixring %s [OPTION]... %s", command->name, command->arguments);
}
