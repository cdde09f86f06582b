/* Steps that several commands take. */
#include <inttypes.h>

#include "producers/tool/commands.h"
#include "producers/tool/options.h"
#include "producers/tool/say.h"
#include "producers/tool/session.h"
#include "shm/image.h"

bool task_perform(struct task *task, const struct pixring_request *request)
{
	struct pixring_completion completion;

	if (!session_run(task->input, request, &completion))
		return false;
	task->result = completion.result;
	return !completion.status ||
	       say("%s: %s", task->input, pixring_explain(completion.status, completion.reason));
}

bool require_8_bits(const char *path, const struct picture *picture)
{
	return picture->image.type == PIXRING_U8 ||
	       say("%s: it is 16-bit, and %s takes only 8-bit images", path, options.command->name);
}

void apply_bits(const char *path, struct picture *picture)
{
	const uint16_t *values = picture->image.data;
	uint64_t over = 0;

	if (picture->image.type != PIXRING_U16 || !options.bits)
		return;
	picture->image.bits = options.bits;
	for (uint64_t i = 0; i < image_pixels(&picture->image); i++)
		over += values[i] >> options.bits != 0;
	if (over)
		say("%s: %" PRIu64 " values do not fit --bits %" PRIu64 ", and count as %u", path,
		    over, options.bits, (1u << options.bits) - 1);
}
