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

/* Turns a private copy of a request into a job whose images lie inside `segments`, and gives its
 * operation_work_ns(). */
enum pixring_reason check_request(const struct catalogue *catalogue, const struct request *request,
				  const struct span *segments, uint32_t segment_count,
				  struct pixring_job *job, uint64_t *work_ns);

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
