/* What quantize and equalize share: count the tones, make a table of the counts, look pixels up. */
#ifndef REFERENCE_TONE_MAP_H
#define REFERENCE_TONE_MAP_H

#include "reference/values.h"

/* Replaces the count of each tone from 0 to `white` with what that tone becomes. The counts add up
 * to `pixels`. */
typedef void tone_curve(uint32_t *table, uint32_t white, uint32_t pixels, const void *params);

/* Returns 0 or, for 16-bit pixels, -ENOMEM. */
int tone_map(struct view in, struct view out, tone_curve *curve, const void *params);

#endif
