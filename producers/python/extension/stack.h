/* An array of any layout, seen as a stack of images. */
#ifndef PYTHON_STACK_H
#define PYTHON_STACK_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "pixring_types.h"

enum {
	ROWS,
	COLUMNS,
	CHANNELS,
	IMAGE_AXES
};

struct stack {
	uint8_t *data; /* NULL: not in use */
	/* The first `batch_axes` axes count the images. An image has the rest: none, only columns,
	 * rows and columns, or all three. Strides are in bytes, and may be 0 or negative. */
	const ssize_t *shape, *strides;
	int axes, batch_axes;
	size_t item_bytes;

	/* stack_describe() sets these. */
	struct pixring_image image; /* has no address and no stride */
	size_t image_bytes;
	ssize_t steps[IMAGE_AXES];
	uintptr_t low, high; /* every byte lies from `low` to just before `high` */
};

/* Returns PIXRING_REASON_NONE, or what is wrong with the images. */
enum pixring_reason stack_describe(struct stack *stack, uint8_t type, uint8_t bits);

/* Whether a struct pixring_image can stand for each image where it lies. */
bool stack_is_addressable(const struct stack *stack);

/* Overlap is judged by `low` and `high` alone. */
bool stacks_overlap(const struct stack *a, const struct stack *b);
bool stacks_are_one_view(const struct stack *a, const struct stack *b);

/* Where image number `index` starts. The last batch axis counts fastest. */
uint8_t *stack_image(const struct stack *stack, size_t index);

/* Copy one image to and from `image_bytes` of packed memory. */
void stack_gather(const struct stack *stack, size_t index, uint8_t *packed);
void stack_scatter(const struct stack *stack, size_t index, const uint8_t *packed);

/* Call after a run of stack_scatter(), before another thread may read what it wrote. */
void stack_flush(void);

#endif
