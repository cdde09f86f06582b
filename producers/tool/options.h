/* The command line, parsed and checked. */
#ifndef PRODUCERS_TOOL_OPTIONS_H
#define PRODUCERS_TOOL_OPTIONS_H

#include "producers/tool/values.h"

#define MAX_JOBS 128

struct command {
	const char *name;
	bool (*run)(void);   /* returns false once it has said why */
	uint32_t operation;  /* enum pixring_operation, or 0 */
	const char *letters; /* of the options that it takes */
	size_t least_arguments, most_arguments;
	const char *arguments, *summary;
};

/* Numbers are in their operations' ranges. 0 means not given where 0 is out of range. */
extern struct options {
	const struct command *command;
	char **arguments;
	size_t argument_count;

	const char *socket, *output, *format, *operand;
	uint64_t jobs, bits, levels, columns, rows, sweeps, bins, range, width, height;
	double clip;
	float alpha, beta;
	bool wrap, upright, json;
	union pixring_params params;
	struct layout result;
} options;

/* Exits after --help or --version, and on wrong usage. */
void options_parse(int argc, char **argv);

#endif
