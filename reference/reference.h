/* The definition of a right answer: docs/operations.md in plain C. Every engine returns these
 * bytes.
 *
 * Arguments are trusted to be within the limits given there. Pixels are not: another process may
 * rewrite them at any moment, which spoils the result and nothing else. Where there is an `out`
 * image it has the size and format of `in`, and is either the same view or apart from it. Any
 * thread may call these. Those that return int give 0 or -ENOMEM. */
#ifndef REFERENCE_REFERENCE_H
#define REFERENCE_REFERENCE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Pixels at any alignment. No field has a default. */
struct view {
	uint8_t *data;
	uint32_t width, height;
	uint32_t stride;     /* bytes from one row to the next */
	uint8_t value_bytes; /* 1 or 2; 4 only for the histogram */
	uint8_t channels;    /* more than 1 only for the histogram */
	uint8_t bits;        /* significant in each value */
};

/* A packed 8-bit grey image. */
static inline struct view view_grey(const void *data, uint32_t width, uint32_t height)
{
	struct view view = { (uint8_t *)data, width, height, width, 1, 1, 8 };

	return view;
}

/* These two allocate nothing for 8-bit pixels. */
int reference_quantize(struct view in, struct view out, uint32_t levels, bool wrap);
int reference_equalize(struct view in, struct view out);

int reference_clahe(struct view in, struct view out, double clip, uint32_t columns, uint32_t rows);

void reference_invert(struct view in, struct view out);

/* `counts` has a row of 32-bit values for each channel and a column for each bin. Returns how many
 * values fell in no bin. */
uint64_t reference_histogram(struct view in, struct view counts, uint64_t range);

int reference_restore(struct view in, struct view out, float alpha, float beta, uint32_t max_sweeps,
		      uint32_t *sweeps);

struct best_match {
	uint64_t distance; /* UINT64_MAX if no pose fits */
	uint32_t x, y, pose;
};

int reference_match(struct view image, struct view pattern, bool upright, struct best_match *best);

/* The two steps of a match, for checking single offsets where the whole search is too slow. The
 * first packs the pattern, in a pose from 0 to 7, into width * height bytes of `room`. The second
 * takes such a view, and an offset at which it fits. */
struct view reference_pose(struct view pattern, uint32_t pose, uint8_t *room);
uint64_t reference_distance(struct view image, struct view posed, uint32_t x, uint32_t y);

#endif
