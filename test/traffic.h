/* A producer that sends every kind of operation and checks all that comes back: each request must
 * complete once, in time, with its own tag and the reference's bytes. It reuses a buffer for other
 * pixels as soon as that is free. Like test/process.h, it aborts on failure. */
#ifndef TEST_TRAFFIC_H
#define TEST_TRAFFIC_H

#include "test/process.h"

#define TRAFFIC_MAX_DEPTH 256

struct traffic_plan {
	const char *socket;
	uint32_t depth, flags; /* as in struct pixring_options, but depth has no default */
	uint32_t large_one_in; /* one request in so many is of half a megapixel; 0: none is */
	uint32_t seed;
};

struct traffic {
	struct pixring *ring;
	struct traffic_plan plan;
	uint64_t submitted, completed;
	struct errand {
		uint64_t tag;
		const struct scene *scene; /* NULL: not in flight */
		uint8_t *buffer;
	} errands[TRAFFIC_MAX_DEPTH];
};

/* Works out the right answers, once. Call it before forking to spare each child that. */
void traffic_prepare(void);

void traffic_open(struct traffic *traffic, struct traffic_plan plan);

/* Submits until `depth` are in flight. */
void traffic_fill(struct traffic *traffic);

void traffic_check(struct traffic *traffic, const struct pixring_completion *completion);

/* Waits for at least one completion, and checks all that have come. */
void traffic_collect(struct traffic *traffic);

/* Collects all that is in flight, and requires that nothing more comes. */
void traffic_drain(struct traffic *traffic);

/* Connects, completes at least `count` requests, drains and closes. */
void traffic_run(struct traffic_plan plan, uint64_t count);

/* A process that keeps up traffic while a test does its worst beside it. */
struct bystander {
	pid_t pid;
	uint64_t completed;
	bool stop;
};

/* Returns once it is being served. */
struct bystander *bystander_start(struct traffic_plan plan);

/* Requires that it is still being served, and that it never met a wrong or lost result. */
void bystander_stop(struct bystander *bystander);

#endif
