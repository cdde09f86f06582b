#include <strings.h>

#include "producers/tool/codec.h"
#include "producers/tool/picture.h"
#include "producers/tool/replace.h"
#include "producers/tool/say.h"
#include "shm/image.h"

#define RAW IFF_UNKNOWN /* the bytes of the image, with no header */

static const struct format {
	const char *extension;
	int code;  /* IFF_* */
	int depth; /* the most bits that it holds of a grey pixel; 32: 8 bits, as RGB */
} formats[] = {
	{ "png", IFF_PNG, 16 },      { "tif", IFF_TIFF_LZW, 16 },  { "tiff", IFF_TIFF_LZW, 16 },
	{ "jpg", IFF_JFIF_JPEG, 8 }, { "jpeg", IFF_JFIF_JPEG, 8 }, { "bmp", IFF_BMP, 8 },
	{ "pgm", IFF_PNM, 16 },      { "pnm", IFF_PNM, 16 },       { "ppm", IFF_PNM, 32 },
	{ "pbm", IFF_PNM, 1 },       { "raw", RAW, 64 },
};

static const struct format *find_format(const char *extension)
{
	for (size_t i = 0; i < sizeof(formats) / sizeof(*formats); i++)
		if (strcasecmp(extension, formats[i].extension) == 0)
			return &formats[i];
	return NULL;
}

bool picture_can_write(const char *extension)
{
	return find_format(extension);
}

static bool black_and_white(const struct pixring_image *image)
{
	const uint8_t *pixel = image->data;

	for (uint64_t left = image_pixels(image); left--; pixel++)
		if (*pixel != 0 && *pixel != 255)
			return false;
	return true;
}

/* Returns NULL, or what the format would lose. */
static const char *loss(const struct format *format, const struct pixring_image *image)
{
	if (image->type > PIXRING_U16)
		return "pixels of this type; use raw";
	if (image->type == PIXRING_U16 && format->depth != 16)
		return "16-bit pixels; use png, tif or pgm";
	if (format->depth == 1 && !black_and_white(image))
		return "shades of grey; use png, tif or pgm";
	return NULL;
}

static PIX *make_pix(const struct pixring_image *image)
{
	PIX *pix = pixCreate(image->width, image->height, image->type == PIXRING_U16 ? 16 : 8);

	for (uint32_t y = 0; pix && y < image->height; y++) {
		l_uint32 *row = pixGetData(pix) + (size_t)y * pixGetWpl(pix);
		const uint8_t *in = image_row(image, y);

		if (image->type == PIXRING_U16)
			for (uint32_t x = 0, width = image->width; x < width; x++)
				SET_DATA_TWO_BYTES(row, x, ((const uint16_t *)in)[x]);
		else
			for (uint32_t x = 0, width = image->width; x < width; x++)
				SET_DATA_BYTE(row, x, in[x]);
	}
	return pix;
}

/* Leptonica passes a failure on: each call refuses the NULL of the one before. */
static bool encode(const struct picture *picture, const struct format *format, uint8_t **bytes,
		   size_t *size)
{
	PIX *grey = make_pix(&picture->image);
	PIX *pix = format->depth == 1    ? pixThresholdToBinary(grey, 128)
		   : format->depth == 32 ? pixConvert8To32(grey)
					 : pixClone(grey);

	pixDestroy(&grey);
	pixSetResolution(pix, picture->x_dpi, picture->y_dpi);
	if (format->code == IFF_PNM && pixGetDepth(pix) == 16 && codec_swaps.pgm_bytes)
		codec_swap_bytes(pix);

	bool encoded = !pixWriteMem(bytes, size, pix, format->code);

	pixDestroy(&pix);
	return encoded;
}

bool picture_write(const struct picture *picture, const char *path, const char *extension)
{
	const struct format *format = find_format(extension);
	const struct pixring_image *image = &picture->image;
	uint8_t *bytes = NULL;
	size_t size;

	if (format->code == RAW)
		return replace_file(path, image->data, image_bytes(image));

	const char *lost = loss(format, image);

	if (lost)
		return say("%s: a %s file cannot hold %s", path, format->extension, lost);

	codec_mute();

	bool encoded = encode(picture, format, &bytes, &size);
	const char *printed = codec_unmute();
	bool written = encoded ? replace_file(path, bytes, size) : say("%s: %s", path, printed);

	lept_free(bytes);
	return written;
}
