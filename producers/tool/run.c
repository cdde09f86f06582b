/* pixring run: an operation that the tool knows only by what the server says of it. */
#include <stdlib.h>

#include "producers/tool/commands.h"
#include "producers/tool/options.h"
#include "producers/tool/say.h"
#include "producers/tool/session.h"
#include "shm/image.h"

static struct pixring_operation_info info;
static struct picture operand;

/* Like the input, except where the operation wants another type or --size says otherwise. */
static struct pixring_image output_for(struct pixring_image input)
{
	struct pixring_image output = pixring_grey(NULL, input.width, input.height);

	if (options.width) {
		output.width = options.width;
		output.height = options.height;
	}
	if (info.output_like_input & PIXRING_SAME_WIDTH)
		output.width = input.width;
	if (info.output_like_input & PIXRING_SAME_HEIGHT)
		output.height = input.height;
	if (info.output_types >> input.type & 1) {
		output.type = input.type;
		output.bits = input.bits;
	} else {
		output.type = __builtin_ctz(info.output_types);
	}
	image_fill_defaults(&output);
	return output;
}

static bool run(struct task *task, struct picture *picture)
{
	struct picture output = { .x_dpi = picture->x_dpi, .y_dpi = picture->y_dpi };
	struct pixring_request request;

	apply_bits(task->input, picture);
	if (task->output) {
		output.image = output_for(picture->image);
		if (!(output.image.data = calloc(1, image_bytes(&output.image))))
			return say("%s: out of memory", task->output);
	}
	pixring_prep(&request, info.operation, picture->image, output.image);
	request.operand = operand.image;
	request.params = options.params;

	bool done = task_perform(task, &request) &&
		    (!task->output || picture_write(&output, task->output, task->extension));

	picture_free(&output);
	return done;
}

/* The values that --result names, or else every byte; among several inputs, then the input. */
static void print_result(const struct task *task, bool named)
{
	for (unsigned i = 0; i < options.result.count; i++) {
		fputs(i ? "\t" : "", stdout);
		value_print(options.result.values[i], &task->result);
	}
	for (unsigned i = 0; !options.result.count && i < sizeof(task->result); i++)
		printf("%02x", task->result.bytes[i]);
	if (named) {
		putchar('\t');
		print_escaped(stdout, task->input);
	}
	putchar('\n');
}

static bool prepare(const char *name, struct batch batch)
{
	if (!session_lookup(name, &info))
		return false;
	if (!info.output_types && options.output)
		wrong_usage("%s makes no image; leave out -o", name);
	if (options.width && (info.output_like_input & PIXRING_SAME_SIZE) == PIXRING_SAME_SIZE)
		wrong_usage("%s makes an image of the input's size; leave out --size", name);
	if (options.width * options.height > PIXRING_MAX_PIXELS)
		wrong_usage("--size is past the limit of 2^30 pixels");
	if (options.operand) {
		if (!picture_read(&operand, options.operand, AS_GREY, NULL))
			return false;
		apply_bits(options.operand, &operand);
	}
	return !info.output_types || batch_name_outputs(batch);
}

bool run_command(void)
{
	struct batch batch = batch_make(options.arguments + 1, options.argument_count - 1);
	bool done = prepare(options.arguments[0], batch) && batch_run(batch, run);

	for (size_t i = 0; i < batch.count; i++)
		if (batch.tasks[i].done && (options.result.count || !info.output_types))
			print_result(&batch.tasks[i], batch.count > 1);
	picture_free(&operand);
	batch_free(batch);
	return done;
}
