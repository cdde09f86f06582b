/* What an operation declares and what it is given. Device code gets this through
 * <pixring_operation.cuh>. Fields are only ever added at the end of a struct. */
#ifndef PIXRING_JOB_H
#define PIXRING_JOB_H

#include "pixring_types.h"

/* A request that has passed every check. Stride, channels and bits are never 0 in an image that
 * is in use, and nobody can change these fields. The pixels can change at any moment. */
struct pixring_job {
	struct pixring_image input, operand, output;
	union pixring_params params;
	uint32_t operation;
	uint32_t reserved;
};

#define PIXRING_TAKES(type) (1u << PIXRING_##type) /* PIXRING_TAKES(U8) | PIXRING_TAKES(F32) */

/* What the relay demands of one image. */
struct pixring_rule {
	uint32_t types;        /* PIXRING_TAKES(); 0: the operation has no such image */
	uint32_t like_input;   /* PIXRING_SAME_* */
	uint32_t max_channels; /* 0: one */
	uint32_t max_pixels;   /* 0: 2^24 for a loaded operation */
};

struct pixring_signature {
	char name[32];
	struct pixring_rule input, operand, output;
	uint32_t in_place;     /* nonzero: the output may be the very view that the input is */
	uint32_t shared_bytes; /* of block-shared memory */
	uint32_t work_ns;      /* how long a job may compute for, beyond moving its bytes */
};

#endif
