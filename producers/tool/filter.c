/* quantize, equalize, clahe, restore and invert: a file in, a file out. */
#include <inttypes.h>

#include "producers/tool/commands.h"
#include "producers/tool/options.h"
#include "producers/tool/say.h"

static bool filter(struct task *task, struct picture *picture)
{
	struct pixring_request request;

	apply_bits(task->input, picture);

	struct pixring_image image = picture->image;

	switch (options.command->operation) {
	case PIXRING_QUANTIZE:
		if (options.levels > 1u << image.bits)
			return say("%s: %u-bit pixels have no room for --levels %" PRIu64,
				   task->input, image.bits, options.levels);
		pixring_prep_quantize(&request, image, image, options.levels,
				      options.wrap ? PIXRING_QUANTIZE_WRAP : 0);
		break;
	case PIXRING_CLAHE:
		pixring_prep_clahe(&request, image, image, options.clip, options.columns,
				   options.rows);
		break;
	case PIXRING_RESTORE:
		if (!require_8_bits(task->input, picture))
			return false;
		pixring_prep_restore(&request, image, image, options.alpha, options.beta,
				     options.sweeps);
		break;
	default:
		pixring_prep(&request, options.command->operation, image, image);
	}
	return task_perform(task, &request) &&
	       picture_write(picture, task->output, task->extension);
}

bool filter_command(void)
{
	struct batch batch = batch_make(options.arguments, options.argument_count);
	bool done = batch_name_outputs(batch) && batch_run(batch, filter);

	batch_free(batch);
	return done;
}
