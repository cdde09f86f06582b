/* Cursors for an array that one thread fills and one other thread of the same process empties.
 * The array's length is a power of two, and its owner must see to it that it never overflows. */
#ifndef SHM_FIFO_H
#define SHM_FIFO_H

#include <stdalign.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "shm/order.h"

struct fifo {
	alignas(CACHE_PAIR) uint32_t written;
	alignas(CACHE_PAIR) uint32_t read;
};

/* The slot to fill, and then to fifo_push(). */
#define fifo_tail(fifo, array) (&(array)[(fifo)->written % (sizeof(array) / sizeof(*(array)))])

/* The slot to read, and then to fifo_pop(), if fifo_waiting(). */
#define fifo_head(fifo, array) (&(array)[(fifo)->read % (sizeof(array) / sizeof(*(array)))])

static inline void fifo_push(struct fifo *fifo)
{
	store_release(&fifo->written, fifo->written + 1); /* [fifo] */
}

static inline bool fifo_waiting(const struct fifo *fifo)
{
	return load_acquire(&fifo->written) != fifo->read; /* [fifo] */
}

static inline void fifo_pop(struct fifo *fifo)
{
	fifo->read++;
}

/* calloc() for structs that hold members aligned to CACHE_PAIR. */
static inline void *calloc_aligned(size_t count, size_t size)
{
	void *memory;

	return posix_memalign(&memory, CACHE_PAIR, count * size) ? NULL
								 : memset(memory, 0, count * size);
}

#endif
