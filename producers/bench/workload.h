/* What the requests ask for, and their right answers. Made once, before any producer starts.
 *
 * A request's images lie together in one buffer: the input, any template, then any output. A
 * sample is a private model of such a buffer, as it should be once the request is done. */
#ifndef PRODUCERS_BENCH_WORKLOAD_H
#define PRODUCERS_BENCH_WORKLOAD_H

#include "pixring.h"
#include "producers/bench/options.h"

#define MAX_SAMPLES 31 /* small ones all fit a core's own cache */

struct sample {
	uint8_t *buffer;
	union pixring_result result;
};

struct workload {
	struct pixring_job job; /* but for its addresses; operation 0 stands for a loaded one */
	size_t operand_offset, output_offset, output_bytes, buffer_bytes;
	uint64_t work_ns;
	bool checked;         /* false for a loaded operation whose answers are not known here */
	int64_t reference_ns; /* the reference's best time on one core; 0 if it was not run */
	uint32_t sample_count;
	struct sample samples[MAX_SAMPLES];
};

/* Exits if the options ask for an impossible request. */
void workload_make(struct workload *workload, const struct options *options);

/* The job for the images in `buffer`. */
struct pixring_job workload_job(const struct workload *workload, uint8_t *buffer);

/* Makes every output byte differ from the sample's. */
void workload_poison(const struct workload *workload, uint8_t *buffer, uint32_t sample);

static inline void workload_write(const struct workload *workload, uint8_t *buffer, uint32_t sample)
{
	memcpy(buffer, workload->samples[sample].buffer, workload->output_offset);
}

static inline bool workload_output_is_right(const struct workload *workload, const uint8_t *buffer,
					    uint32_t sample)
{
	size_t offset = workload->output_offset;

	return memcmp(buffer + offset, workload->samples[sample].buffer + offset,
		      workload->output_bytes) == 0;
}

#endif
