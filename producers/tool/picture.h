/* Images in ordinary memory, and the files that they come from and go to. Any thread may call.
 * A function that returns false has named the file and the cause on standard error. */
#ifndef PRODUCERS_TOOL_PICTURE_H
#define PRODUCERS_TOOL_PICTURE_H

#include <pixring.h>
#include <stdbool.h>

#include "producers/tool/budget.h"

#define PICTURE_EXTENSIONS "png, tif, tiff, jpg, jpeg, bmp, pgm, pnm, ppm, pbm or raw"

struct picture {
	struct pixring_image image; /* packed, with every default filled in */
	int x_dpi, y_dpi;           /* 0: unknown */
	struct budget *pixels;      /* that it was taken from, or NULL */
	uint64_t pixels_taken;
};

enum channels {
	AS_GREY,       /* colour becomes luma, and alpha is dropped */
	KEEP_CHANNELS, /* grey, grey and alpha, RGB or RGBA */
};

/* Gives 8-bit pixels, or 16-bit grey. Before it decodes, it waits for room in `pixels`, unless that
 * is NULL. Call picture_free() whatever it returns. */
bool picture_read(struct picture *picture, const char *path, enum channels channels,
		  struct budget *pixels);
void picture_free(struct picture *picture);

/* Whether `extension`, with no dot and in any case, is one of PICTURE_EXTENSIONS. */
bool picture_can_write(const char *extension);

/* Writes a picture of one channel, whole or not at all. */
bool picture_write(const struct picture *picture, const char *path, const char *extension);

#endif
