/* Leptonica, set up once and kept quiet. It needs the help that this file and mend.h give, but it
 * loads no modules and holds a grey pixel in one byte. GraphicsMagick takes ten, and its 1.3.40
 * misreads PGM of 10 to 14 bits; ImageMagick needs modules; FreeImage accepts cut-short files. */
#ifndef PRODUCERS_TOOL_CODEC_H
#define PRODUCERS_TOOL_CODEC_H

#include <allheaders.h>
#include <stdbool.h>

#define CUT_SHORT "the file is cut short or damaged"

/* Call before any thread starts. */
void codec_set_up(void);

/* Leptonica, libpng and libjpeg explain a failure only by printing it. Between these two calls,
 * what this thread prints on stderr is kept instead. codec_unmute() returns the first error in it,
 * in plain words where it is a known one; the text lasts until the thread's next call. */
void codec_mute(void);
const char *codec_unmute(void);

/* How many errors libtiff has raised on this thread. Leptonica carries on past some. */
extern _Thread_local unsigned codec_tiff_errors;

/* What this version of Leptonica gets the wrong way round. */
extern struct codec_swaps {
	bool pgm_bytes;    /* of a 16-bit PGM's values, both read and written */
	bool bmp_red_blue; /* of a 32-bit BMP */
} codec_swaps;

/* Swaps the two bytes of each 16-bit pixel. */
void codec_swap_bytes(PIX *pix);

#endif
