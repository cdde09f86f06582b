#include "producers/tool/codec.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "producers/tool/say.h"

#define JPEG_QUALITY 95

struct codec_swaps codec_swaps;
_Thread_local unsigned codec_tiff_errors;

static _Thread_local bool muted;
static _Thread_local char kept[2048];

static const struct {
	const char *printed, *meaning;
} known_errors[] = {
	{ "maxval", "its maximum value must be 255 or 65535 (or 3 or 15 in a PGM); "
		    "convert it with pamdepth" },
	{ "read abend", CUT_SHORT ", or is a plain PBM with no spaces between its digits" },
	{ "sample format", "signed and floating-point pixels are not supported; save it unsigned" },
	{ "bps not in set", "only 1, 2, 4, 8 or 16 bits a sample are supported" },
	{ "tiled", "tiles are not supported; convert it with tiffcp -s" },
	{ "compressed BMP", "RLE and bit fields are not supported; save it as PNG" },
	{ "error in 5", CUT_SHORT },
	{ "16 bpp error", CUT_SHORT },
	{ "read error", CUT_SHORT },
	{ "read fail", CUT_SHORT },
	{ "incommensurate", CUT_SHORT },
	{ "imagebytes", CUT_SHORT },
	{ "failed to read", CUT_SHORT },
	{ "not opened", CUT_SHORT },
};

static ssize_t keep_or_print(void *cookie, const char *text, size_t bytes)
{
	(void)cookie;
	if (!muted)
		return write(STDERR_FILENO, text, bytes) < 0 ? 0 : bytes;
	strncat(kept, text, MIN(bytes, sizeof(kept) - 1 - strlen(kept)));
	return bytes;
}

static void count_tiff_error(void *file, const char *module, const char *format, va_list arguments)
{
	(void)file, (void)module, (void)format, (void)arguments;
	codec_tiff_errors++;
}

void codec_mute(void)
{
	kept[0] = '\0';
	muted = true;
}

const char *codec_unmute(void)
{
	char *rest = kept, *line;

	muted = false;
	for (size_t i = 0; i < sizeof(known_errors) / sizeof(*known_errors); i++)
		if (strstr(kept, known_errors[i].printed))
			return known_errors[i].meaning;
	while ((line = strsep(&rest, "\n")))
		if (*line && !strstr(line, "warning"))
			return strstr(line, ": ") ? strstr(line, ": ") + 2 : line;
	return "it is damaged, or of a kind that is not supported";
}

void codec_swap_bytes(PIX *pix)
{
	pixEndianByteSwap(pix);
	pixEndianTwoByteSwap(pix);
}

static l_uint32 first_pixel(const char *file, size_t bytes)
{
	PIX *pix = must(pixReadMem((const l_uint8 *)file, bytes));
	l_uint32 value = 0;

	pixGetPixel(pix, 0, 0, &value);
	pixDestroy(&pix);
	return value;
}

void codec_set_up(void)
{
	/* One pixel each: the value 0x0102, and pure blue. */
	static const char pgm[] = "P5 1 1 65535 \1\2";
	static const char bmp[58] = { 'B',      'M',      [2] = 58, [10] = 54, [14] = 40,
				      [18] = 1, [22] = 1, [26] = 1, [28] = 32, [54] = 1 };

	/* Leptonica brings libtiff in, and clears its other error handler at every file. */
	void *(*set_tiff_handler)(__typeof__(count_tiff_error)) =
		dlsym(RTLD_DEFAULT, "TIFFSetErrorHandlerExt");

	if (set_tiff_handler)
		set_tiff_handler(count_tiff_error);
	/* Unbuffered, so that each thread writes its own text. */
	stderr = must(fopencookie(NULL, "w", (cookie_io_functions_t){ .write = keep_or_print }));
	setbuf(stderr, NULL);
	setMsgSeverity(L_SEVERITY_ERROR);
	l_pngSetReadStrip16To8(0);
	l_jpegSetQuality(JPEG_QUALITY);
	codec_swaps.pgm_bytes = first_pixel(pgm, sizeof(pgm)) != 0x0102;
	codec_swaps.bmp_red_blue = first_pixel(bmp, sizeof(bmp)) >> L_RED_SHIFT;
}
