#include <inttypes.h>

#include "producers/tool/commands.h"
#include "producers/tool/options.h"
#include "producers/tool/say.h"

static struct picture scene;

static bool fits(uint32_t width, uint32_t height)
{
	return width <= scene.image.width && height <= scene.image.height;
}

static bool match(struct task *task, struct picture *template)
{
	uint32_t width = template->image.width, height = template->image.height;
	struct pixring_request request;

	if (!require_8_bits(task->input, template))
		return false;
	if (!fits(width, height) && (options.upright || !fits(height, width)))
		return say("%s: this %ux%u template does not fit in the %ux%u image", task->input,
			   width, height, scene.image.width, scene.image.height);
	pixring_prep_match(&request, scene.image, template->image,
			   options.upright ? PIXRING_MATCH_UPRIGHT : 0);
	return task_perform(task, &request);
}

static void print_match(const struct task *best)
{
	static const char *const turns[] = { "upright", "turned 90 degrees anticlockwise",
					     "turned 180 degrees", "turned 90 degrees clockwise" };
	uint64_t distance = best->result.match.distance;
	uint32_t x = best->result.match.x, y = best->result.match.y, pose = best->result.match.pose;

	if (options.json) {
		fputs("{\"template\": ", stdout);
		print_json_string(stdout, best->input);
		printf(", \"distance\": %" PRIu64 ", \"x\": %u, \"y\": %u, \"pose\": %u}\n",
		       distance, x, y, pose);
	} else {
		print_escaped(stdout, best->input);
		printf(": distance %" PRIu64 " at x %u, y %u, pose %u (%s%s)\n", distance, x, y,
		       pose, pose >= 4 ? "mirrored, " : "", turns[pose % 4]);
	}
}

bool match_command(void)
{
	const char *path = options.arguments[0];
	struct batch batch = batch_make(options.arguments + 1, options.argument_count - 1);
	bool done = picture_read(&scene, path, AS_GREY, NULL) && require_8_bits(path, &scene) &&
		    batch_run(batch, match);
	const struct task *best = NULL;

	for (const struct task *task = batch.tasks; task < batch.tasks + batch.count; task++)
		if (task->done &&
		    (!best || task->result.match.distance < best->result.match.distance))
			best = task;
	if (best)
		print_match(best);
	picture_free(&scene);
	batch_free(batch);
	return done;
}
