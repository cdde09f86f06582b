/* Valid files that Leptonica would refuse, or read wrongly without a word. Each is mended by
 * changing a header field before decoding and the pixels after it, or else refused by name. */
#ifndef PRODUCERS_TOOL_MEND_H
#define PRODUCERS_TOOL_MEND_H

#include <stdint.h>

#include "producers/tool/codec.h"

struct file {
	uint8_t *bytes; /* a private copy */
	size_t size;
	int format;                /* IFF_* */
	uint64_t tiff_compression; /* from mend_header(); 0 in other formats */

	/* What mend_header() leaves to mend_pixels(). */
	bool negative, swap_bytes, swap_red_blue, no_alpha;
	uint8_t first_byte;
	uint64_t orientation; /* as EXIF numbers them */
};

/* Returns NULL, or why the file cannot be read rightly. */
const char *mend_header(struct file *file);

/* Consumes `pix`. Returns NULL for want of memory. */
PIX *mend_pixels(const struct file *file, PIX *pix);

#endif
