#include "stack.h"

#include <string.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "shm/check.h"
#include "shm/image.h"

#define CACHED_BYTES (4 << 20) /* a larger stack would not stay in a core's own cache */

static void find_bounds(struct stack *stack)
{
	stack->low = (uintptr_t)stack->data;
	stack->high = stack->low + stack->item_bytes;
	for (int axis = 0; axis < stack->axes; axis++) {
		ssize_t reach = (stack->shape[axis] - 1) * stack->strides[axis];

		*(reach < 0 ? &stack->low : &stack->high) += reach;
	}
}

enum pixring_reason stack_describe(struct stack *stack, uint8_t type, uint8_t bits)
{
	ssize_t sizes[IMAGE_AXES] = { 1, 1, 1 }, packed_step = stack->item_bytes;
	int image_axes = stack->axes - stack->batch_axes, first = image_axes == 1 ? COLUMNS : ROWS;

	for (int axis = 0; axis < image_axes; axis++) {
		sizes[first + axis] = stack->shape[stack->batch_axes + axis];
		stack->steps[first + axis] = stack->strides[stack->batch_axes + axis];
	}
	if (sizes[ROWS] > PIXRING_MAX_SIDE || sizes[COLUMNS] > PIXRING_MAX_SIDE)
		return PIXRING_REASON_IMAGE_LIMIT;
	if (!sizes[CHANNELS] || sizes[CHANNELS] > PIXRING_MAX_CHANNELS)
		return PIXRING_REASON_FORMAT;

	/* The stride of an axis of length 1 can be anything. */
	for (int axis = CHANNELS; axis >= ROWS; packed_step *= sizes[axis--])
		if (sizes[axis] == 1)
			stack->steps[axis] = packed_step;
	stack->image_bytes = packed_step;
	stack->image = (struct pixring_image){ .width = sizes[COLUMNS],
					       .height = sizes[ROWS],
					       .type = type,
					       .channels = sizes[CHANNELS],
					       .bits = type == PIXRING_U16 ? bits : 0 };
	find_bounds(stack);

	struct pixring_image checked = stack->image;

	return check_geometry(&checked);
}

static bool rows_are_packed(const struct stack *stack)
{
	return stack->steps[CHANNELS] == (ssize_t)stack->item_bytes &&
	       stack->steps[COLUMNS] == stack->steps[CHANNELS] * stack->image.channels;
}

bool stack_is_addressable(const struct stack *stack)
{
	uintptr_t offsets = (uintptr_t)stack->data;

	for (int axis = 0; axis < stack->axes; axis++)
		offsets |= stack->strides[axis];
	return !(offsets & (stack->item_bytes - 1)) && rows_are_packed(stack) &&
	       stack->steps[ROWS] >= (ssize_t)image_row_bytes(&stack->image) &&
	       stack->steps[ROWS] <= UINT32_MAX;
}

bool stacks_overlap(const struct stack *a, const struct stack *b)
{
	return a->data && b->data && a->low < b->high && b->low < a->high;
}

bool stacks_are_one_view(const struct stack *a, const struct stack *b)
{
	return a->data == b->data && a->axes == b->axes && a->item_bytes == b->item_bytes &&
	       !memcmp(a->shape, b->shape, a->axes * sizeof(*a->shape)) &&
	       !memcmp(a->strides, b->strides, a->axes * sizeof(*a->strides));
}

uint8_t *stack_image(const struct stack *stack, size_t index)
{
	uint8_t *image = stack->data;

	for (int axis = stack->batch_axes - 1; axis > 0; index /= stack->shape[axis--])
		image += (ssize_t)(index % stack->shape[axis]) * stack->strides[axis];
	return stack->batch_axes ? image + (ssize_t)index * stack->strides[0] : image;
}

/* Inlined for each constant size, so that memcpy() becomes one move. */
static inline void copy_items(uint8_t *to, ssize_t to_step, const uint8_t *from, ssize_t from_step,
			      ssize_t count, size_t item_bytes)
{
	for (ssize_t i = 0; i < count; i++)
		memcpy(to + i * to_step, from + i * from_step, item_bytes);
}

static void copy_row(const struct stack *stack, uint8_t *to, const ssize_t *to_steps,
		     const uint8_t *from, const ssize_t *from_steps)
{
	ssize_t to_step = to_steps[COLUMNS], from_step = from_steps[COLUMNS];

	for (int channel = 0; channel < stack->image.channels; channel++) {
		uint8_t *first = to + channel * to_steps[CHANNELS];
		const uint8_t *source = from + channel * from_steps[CHANNELS];

		if (stack->item_bytes == 1)
			copy_items(first, to_step, source, from_step, stack->image.width, 1);
		else if (stack->item_bytes == 2)
			copy_items(first, to_step, source, from_step, stack->image.width, 2);
		else if (stack->item_bytes == 4)
			copy_items(first, to_step, source, from_step, stack->image.width, 4);
		else
			copy_items(first, to_step, source, from_step, stack->image.width, 8);
	}
}

/* memcpy() that does not first read the lines it is about to overwrite. libc does the same for one
 * large copy, but cannot know that many small ones add up. The stores need stack_flush(). */
static void copy_past_cache(uint8_t *to, const uint8_t *from, size_t bytes)
{
#ifdef __SSE2__
	if (!(((uintptr_t)to | bytes) & 15)) {
		for (size_t i = 0; i < bytes; i += 16)
			_mm_stream_si128((void *)(to + i),
					 _mm_loadu_si128((const void *)(from + i)));
		return;
	}
#endif
	memcpy(to, from, bytes);
}

void stack_flush(void)
{
#ifdef __SSE2__
	_mm_sfence();
#endif
}

static void copy_image(const struct stack *stack, uint8_t *to, const uint8_t *from, bool to_packed)
{
	ssize_t row_bytes = image_row_bytes(&stack->image);
	ssize_t packed[] = { row_bytes, stack->image.channels * stack->item_bytes,
			     stack->item_bytes };
	const ssize_t *to_steps = to_packed ? packed : stack->steps;
	const ssize_t *from_steps = to_packed ? stack->steps : packed;
	bool whole_rows = rows_are_packed(stack);

	if (whole_rows && stack->steps[ROWS] == row_bytes) {
		if (!to_packed && stack->high - stack->low > CACHED_BYTES)
			copy_past_cache(to, from, stack->image_bytes);
		else
			memcpy(to, from, stack->image_bytes);
		return;
	}
	for (ssize_t y = 0; y < stack->image.height; y++) {
		if (whole_rows)
			memcpy(to + y * to_steps[ROWS], from + y * from_steps[ROWS], row_bytes);
		else
			copy_row(stack, to + y * to_steps[ROWS], to_steps,
				 from + y * from_steps[ROWS], from_steps);
	}
}

void stack_gather(const struct stack *stack, size_t index, uint8_t *packed)
{
	copy_image(stack, packed, stack_image(stack, index), true);
}

void stack_scatter(const struct stack *stack, size_t index, const uint8_t *packed)
{
	copy_image(stack, stack_image(stack, index), packed, false);
}
