#include "server/reference_job.h"

#include "shm/operations.h"

struct view reference_view(const struct pixring_image *image)
{
	return (struct view){ .data = image->data,
			      .width = image->width,
			      .height = image->height,
			      .stride = image->stride,
			      .value_bytes = PIXRING_TYPE_BYTES(image->type),
			      .channels = image->channels,
			      .bits = image->bits };
}

/* A job in the terms of reference/. */
struct call {
	struct view input, operand, output;
	const union pixring_params *params;
	union pixring_result *result;
};

static int run_quantize(const struct call *call)
{
	return reference_quantize(call->input, call->output, call->params->quantize.levels,
				  call->params->quantize.flags & PIXRING_QUANTIZE_WRAP);
}

static int run_equalize(const struct call *call)
{
	return reference_equalize(call->input, call->output);
}

static int run_clahe(const struct call *call)
{
	return reference_clahe(call->input, call->output, call->params->clahe.clip,
			       call->params->clahe.columns, call->params->clahe.rows);
}

static int run_histogram(const struct call *call)
{
	call->result->histogram.outside =
		reference_histogram(call->input, call->output, call->params->histogram.range);
	return 0;
}

static int run_match(const struct call *call)
{
	struct best_match best = { 0 };
	int status = reference_match(call->input, call->operand,
				     call->params->match.flags & PIXRING_MATCH_UPRIGHT, &best);

	call->result->match.distance = best.distance;
	call->result->match.x = best.x;
	call->result->match.y = best.y;
	call->result->match.pose = best.pose;
	return status;
}

static int run_restore(const struct call *call)
{
	return reference_restore(call->input, call->output, call->params->restore.alpha,
				 call->params->restore.beta, call->params->restore.max_sweeps,
				 &call->result->restore.sweeps);
}

static int run_invert(const struct call *call)
{
	reference_invert(call->input, call->output);
	return 0;
}

#define ADAPTER(number, name) [number] = run_##name,

static int (*const adapters[])(const struct call *call) = { FOR_EACH_BUILT_IN(ADAPTER) };

int reference_run_job(const struct pixring_job *job, union pixring_result *result)
{
	struct call call = { reference_view(&job->input), reference_view(&job->operand),
			     reference_view(&job->output), &job->params, result };

	return adapters[job->operation](&call);
}
