/* The checks that stand between a producer and an engine. They trust no field. */
#ifndef SHM_CHECK_H
#define SHM_CHECK_H

#include <stdbool.h>

#include "shm/operations.h"
#include "shm/ring.h"

/* Where one of a producer's segments lies in this process. */
struct span {
	uint8_t *base;
	uint64_t bytes;
};

/* What was found of a request, apart from where its images are. A producer's next request mostly
 * differs only in that, and is then spared three quarters of the checking. Starts as all zero. */
struct shape {
	const struct operation *operation; /* NULL unless the request was sound */
	struct request request;
	struct pixring_job job;
	uint64_t input_span, operand_span, output_span; /* 0 for an unused image */
	uint64_t work_ns;
};

/* Turns a private copy of a request into a job whose images lie inside `segments`. Leaves the
 * request's shape, with its operation_work_ns(), in `shape`. */
enum pixring_reason check_request(const struct catalogue *catalogue, const struct request *request,
				  const struct span *segments, uint32_t segment_count,
				  struct shape *shape, struct pixring_job *job);

/* The part of check_request() that does not depend on segments, for callers of an engine in the
 * same process. Fills in the job's defaults. */
enum pixring_reason check_job(const struct catalogue *catalogue, struct pixring_job *job,
			      uint64_t *work_ns);

/* Judges one image that is in use by its own fields, and fills in its defaults. */
enum pixring_reason check_geometry(struct pixring_image *image);

/* These take images that passed check_geometry(). Views of different strides count as
 * overlapping as soon as their spans do. */
bool images_overlap(const struct pixring_image *a, const struct pixring_image *b);
bool images_are_one_view(const struct pixring_image *a, const struct pixring_image *b);

/* The -errno that goes with a reason, and the words; NULL for a reason that has none. */
int reason_status(enum pixring_reason reason);
const char *reason_text(uint32_t reason);

#endif
