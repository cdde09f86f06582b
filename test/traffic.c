#include "test/traffic.h"

#include <pthread.h>
#include <sys/mman.h>

#include "server/reference_job.h"
#include "shm/check.h"

#define SMALL_SCENES 28
#define LARGE_SCENES 4
#define BINS 16
#define PATTERN_SIDE 4

/* A buffer before and after one request. It holds the input, and then the output or template. */
struct scene {
	uint32_t operation, width, height;
	size_t bytes;
	uint8_t *before, *after;
	union pixring_result result;
};

static struct scene scenes[SMALL_SCENES + LARGE_SCENES];

static struct pixring_request scene_request(const struct scene *scene, uint8_t *buffer)
{
	uint8_t *rest = buffer + scene->bytes / 2;
	const struct pixring_image input = pixring_grey(buffer, scene->width, scene->height);
	const struct pixring_image output = pixring_grey(rest, scene->width, scene->height);
	struct pixring_request request;

	if (scene->operation == PIXRING_QUANTIZE)
		pixring_prep_quantize(&request, input, output, 4, 0);
	else if (scene->operation == PIXRING_CLAHE)
		pixring_prep_clahe(&request, input, output, 4, 2, 2);
	else if (scene->operation == PIXRING_HISTOGRAM)
		pixring_prep_histogram(&request, input, (uint32_t *)rest, BINS, 0);
	else if (scene->operation == PIXRING_MATCH)
		pixring_prep_match(&request, input, pixring_grey(rest, PATTERN_SIDE, PATTERN_SIDE),
				   PIXRING_MATCH_UPRIGHT);
	else if (scene->operation == PIXRING_RESTORE)
		pixring_prep_restore(&request, input, output, 2, 1, 2);
	else
		pixring_prep(&request, scene->operation, input, output);
	return request;
}

static void solve(struct scene *scene, unsigned *seed)
{
	scene->bytes = 2 * (((size_t)scene->width * scene->height + 15) & ~(size_t)15);
	scene->before = malloc(scene->bytes);
	scene->after = malloc(scene->bytes);
	require(scene->before && scene->after);
	for (size_t i = 0; i < scene->bytes; i++)
		scene->before[i] = scene->after[i] = (uint8_t)rand_r(seed);

	const struct pixring_request request = scene_request(scene, scene->after);
	struct pixring_job job = { request.input,  request.operand,   request.output,
				   request.params, request.operation, 0 };
	uint64_t work_ns;

	require(!check_job(NULL, &job, &work_ns) && !reference_run_job(&job, &scene->result));
}

/* Large scenes keep to the first four operations, which every engine serves at any size. */
static void make_scenes(void)
{
	unsigned seed = 1;

	for (uint32_t i = 0; i < SMALL_SCENES + LARGE_SCENES; i++) {
		const uint32_t least = i < SMALL_SCENES ? 8 : 350;

		scenes[i] = (struct scene){ .operation = i % PIXRING_INVERT + 1,
					    .width = least + rand_r(&seed) % (2 * least),
					    .height = least + rand_r(&seed) % (2 * least) };
		solve(&scenes[i], &seed);
	}
}

void traffic_prepare(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, make_scenes);
}

void traffic_open(struct traffic *traffic, struct traffic_plan plan)
{
	require(plan.depth && plan.depth <= TRAFFIC_MAX_DEPTH);
	traffic_prepare();
	*traffic = (struct traffic){ .plan = plan };
	traffic->ring = require_connection((struct pixring_options){
		.socket = plan.socket, .depth = plan.depth, .flags = plan.flags });
}

static const struct scene *choose_scene(struct traffic_plan *plan)
{
	if (plan->large_one_in && rand_r(&plan->seed) % plan->large_one_in == 0)
		return &scenes[SMALL_SCENES + rand_r(&plan->seed) % LARGE_SCENES];
	return &scenes[rand_r(&plan->seed) % SMALL_SCENES];
}

void traffic_fill(struct traffic *traffic)
{
	for (uint32_t i = 0; i < traffic->plan.depth; i++) {
		struct errand *errand = &traffic->errands[i];

		if (errand->scene)
			continue;
		errand->scene = choose_scene(&traffic->plan);
		errand->buffer = must_alloc(traffic->ring, errand->scene->bytes);
		memcpy(errand->buffer, errand->scene->before, errand->scene->bytes);

		struct pixring_request request = scene_request(errand->scene, errand->buffer);

		request.tag = errand->tag = ~traffic->submitted++ * TRAFFIC_MAX_DEPTH + i;
		require(pixring_submit(traffic->ring, &request, 1) == 1);
	}
}

void traffic_check(struct traffic *traffic, const struct pixring_completion *completion)
{
	struct errand *errand = &traffic->errands[completion->tag % TRAFFIC_MAX_DEPTH];
	const struct scene *scene = errand->scene;

	require(scene && errand->tag == completion->tag);
	require(completion->status == 0);
	require(memcmp(completion->result.bytes, scene->result.bytes, sizeof(scene->result)) == 0);
	require(memcmp(errand->buffer, scene->after, scene->bytes) == 0);
	require(pixring_free(traffic->ring, errand->buffer) == 0);
	errand->scene = NULL;
	traffic->completed++;
}

void traffic_collect(struct traffic *traffic)
{
	struct pixring_completion completions[TRAFFIC_MAX_DEPTH];
	const int count = pixring_wait(traffic->ring, completions, TRAFFIC_MAX_DEPTH, PATIENCE_NS);

	require(count > 0);
	for (int i = 0; i < count; i++)
		traffic_check(traffic, &completions[i]);
}

void traffic_drain(struct traffic *traffic)
{
	struct pixring_completion extra;

	while (traffic->completed < traffic->submitted)
		traffic_collect(traffic);
	require(pixring_poll(traffic->ring, &extra, 1) <= 0);
}

void traffic_run(struct traffic_plan plan, uint64_t count)
{
	struct traffic traffic;

	traffic_open(&traffic, plan);
	for (traffic_fill(&traffic); traffic.submitted < count; traffic_fill(&traffic))
		traffic_collect(&traffic);
	traffic_drain(&traffic);
	pixring_close(traffic.ring);
}

static void stand_by(struct bystander *bystander, struct traffic_plan plan)
{
	struct traffic traffic;

	traffic_open(&traffic, plan);
	while (!load_relaxed(&bystander->stop)) {
		traffic_fill(&traffic);
		traffic_collect(&traffic);
		store_relaxed(&bystander->completed, traffic.completed);
	}
	traffic_drain(&traffic);
}

struct bystander *bystander_start(struct traffic_plan plan)
{
	struct bystander *bystander = shared_with_children(sizeof(*bystander));

	traffic_prepare();
	bystander->pid = in_child(stand_by(bystander, plan));
	await(load_relaxed(&bystander->completed));
	return bystander;
}

void bystander_stop(struct bystander *bystander)
{
	const uint64_t completed = load_relaxed(&bystander->completed);

	await(load_relaxed(&bystander->completed) > completed);
	store_relaxed(&bystander->stop, true);
	child_join(bystander->pid);
	munmap(bystander, sizeof(*bystander));
}
