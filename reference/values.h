/* Reading and writing single values of a view. */
#ifndef REFERENCE_VALUES_H
#define REFERENCE_VALUES_H

#include <math.h>

#include "reference/reference.h"

struct __attribute__((packed, may_alias)) unaligned16 {
	uint16_t value;
};

struct __attribute__((packed, may_alias)) unaligned32 {
	uint32_t value;
};

static inline uint8_t *view_row(struct view view, uint32_t y)
{
	return view.data + (size_t)y * view.stride;
}

/* Volatile, so that the value which a caller checks is the value which it then uses. */
static inline uint32_t value_get(struct view view, uint32_t x, uint32_t y)
{
	const volatile uint8_t *row = view_row(view, y);

	if (view.value_bytes == 1)
		return row[x];
	if (view.value_bytes == 2)
		return ((const volatile struct unaligned16 *)row)[x].value;
	return ((const volatile struct unaligned32 *)row)[x].value;
}

static inline void value_set(struct view view, uint32_t x, uint32_t y, uint32_t value)
{
	uint8_t *row = view_row(view, y);

	if (view.value_bytes == 1)
		row[x] = (uint8_t)value;
	else if (view.value_bytes == 2)
		((struct unaligned16 *)row)[x].value = (uint16_t)value;
	else
		((struct unaligned32 *)row)[x].value = value;
}

/* The brightest tone of a grey image: V - 1. */
static inline uint32_t tone_white(struct view view)
{
	return (1u << view.bits) - 1;
}

/* A grey pixel, never above white. */
static inline uint32_t tone_get(struct view view, uint32_t x, uint32_t y)
{
	uint32_t value = value_get(view, x, y);

	return view.value_bytes == 1 || value < tone_white(view) ? value : tone_white(view);
}

/* Rounds to the nearest tone, ties to even. */
static inline uint32_t tone_round(float value, uint32_t white)
{
	long nearest = lrintf(value);

	return nearest < 0 ? 0 : nearest > (long)white ? white : (uint32_t)nearest;
}

#endif
