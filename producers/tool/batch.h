/* Work on many files. Decoding and encoding take far longer than an operation does, so each of
 * several threads takes one file at a time from reading to writing. */
#ifndef PRODUCERS_TOOL_BATCH_H
#define PRODUCERS_TOOL_BATCH_H

#include "producers/tool/picture.h"

struct task {
	const char *input;
	char *output;          /* NULL: none */
	const char *extension; /* of the output */
	union pixring_result result;
	bool done;
};

struct batch {
	struct task *tasks;
	size_t count;
};

struct batch batch_make(char *const *inputs, size_t count);
void batch_free(struct batch batch);

/* Gives each task its output from -o and --format, and makes the folder. Exits on wrong usage, such
 * as an output that would overwrite an input or another output. */
bool batch_name_outputs(struct batch batch);

/* Reads each input as grey and calls `work`, on several threads. Returns whether all were done. */
bool batch_run(struct batch batch, bool (*work)(struct task *task, struct picture *picture));

#endif
