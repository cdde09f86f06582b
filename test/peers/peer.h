/* What the peers and ceilings of the headline job share: 64 by 64 images to quantize to 4 levels,
 * their right answers, and CSV output. Any failure ends a program with status 1. */
#ifndef TEST_PEERS_PEER_H
#define TEST_PEERS_PEER_H

#ifdef __cplusplus
extern "C" {
#endif

#include "producers/bench/latencies.h"
#include "shm/clock.h"
#include "shm/order.h"

#define SIDE 64
#define PIXELS (SIDE * SIDE)
#define LEVELS 4
#define SAMPLES 31

/* Makes the samples, prints the heading, and returns the time to spend on each row: the program's
 * one argument, in seconds. */
int64_t peer_start(int argc, char **argv);

/* Samples repeat, so any number will do. */
const uint8_t *sample_input(uint64_t sample);
void sample_check(uint64_t sample, const uint8_t *output);

/* Leaves a field empty for NULL `latencies` or a rate of 0. */
void peer_print(const char *name, uint32_t workers, uint32_t depth,
		const struct latencies *latencies, double images_per_s);

#ifdef __cplusplus
}
#endif

#endif
