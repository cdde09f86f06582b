#include "producers/tool/mend.h"

#include <ctype.h>
#include <string.h>

#include "producers/tool/say.h"

/* Bytes that hold integers. Fields outside them read as 0 and ignore writes. */
struct header {
	uint8_t *bytes;
	size_t size;
	bool big_endian;
};

static bool inside(struct header header, uint64_t at, unsigned width)
{
	return at <= header.size && width <= header.size - at;
}

static uint64_t get(struct header header, uint64_t at, unsigned width)
{
	uint64_t value = 0;

	for (unsigned i = 0; i < width && inside(header, at, width); i++)
		value = value << 8 | header.bytes[at + (header.big_endian ? i : width - 1 - i)];
	return value;
}

static void set(struct header header, uint64_t at, unsigned width, uint64_t value)
{
	for (unsigned i = 0; i < width && inside(header, at, width); i++, value >>= 8)
		header.bytes[at + (header.big_endian ? width - 1 - i : i)] = (uint8_t)value;
}

enum tag {
	TAG_COMPRESSION = 259,
	TAG_PHOTOMETRIC = 262, /* 0: min-is-white, 1: min-is-black, 5: CMYK */
	TAG_ORIENTATION = 274,
	TAG_SAMPLES = 277,
	TAG_PLANAR = 284,        /* 2: a plane for each sample */
	TAG_EXTRA_SAMPLES = 338, /* 1: premultiplied alpha, 2: plain alpha */
};

/* The value of a one-valued tag in the first directory of a TIFF, a BigTIFF or an EXIF block, as a
 * header of its own, which is empty if there is no such tag. Leptonica has no call for this. */
static struct header find_tag(uint8_t *bytes, size_t size, enum tag tag)
{
	struct header tiff = { bytes, size, size && bytes[0] == 'M' };
	unsigned word = get(tiff, 2, 2) == 43 ? 8 : 4, count_width = word == 8 ? 8 : 2;
	uint64_t at = get(tiff, word, word), entries = get(tiff, at, count_width);

	for (at += count_width; entries-- && at < size; at += 4 + 2 * word) {
		uint64_t type = get(tiff, at + 2, 2), value = at + 4 + word;
		unsigned width = type == 1 ? 1 : type == 3 ? 2 : word == 8 && type == 16 ? 8 : 4;

		if (get(tiff, at, 2) == tag && get(tiff, at + 4, word) == 1 &&
		    inside(tiff, value, width))
			return (struct header){ bytes + value, width, tiff.big_endian };
	}
	return (struct header){ 0 };
}

static uint64_t tag_value(uint8_t *bytes, size_t size, enum tag tag)
{
	struct header value = find_tag(bytes, size, tag);

	return get(value, 0, value.size);
}

/* Returns whether the tag was there with the value `from`. */
static bool change_tag(struct file *file, enum tag tag, uint64_t from, uint64_t to)
{
	struct header value = find_tag(file->bytes, file->size, tag);

	if (!value.size || get(value, 0, value.size) != from)
		return false;
	set(value, 0, value.size, to);
	return true;
}

static const char *mend_tiff(struct file *file)
{
	uint8_t *bytes = file->bytes;
	size_t size = file->size;
	uint64_t samples = tag_value(bytes, size, TAG_SAMPLES);
	int width;

	if (!readHeaderMemTiff(bytes, size, 1, &width, NULL, NULL, NULL, NULL, NULL, NULL))
		return "it has several pages; split it with tiffsplit";
	file->tiff_compression = tag_value(bytes, size, TAG_COMPRESSION);
	/* Min-is-white is heeded only at 1 and 8 bits. */
	file->negative = change_tag(file, TAG_PHOTOMETRIC, 0, 1);
	if (samples == 2 && (file->negative || tag_value(bytes, size, TAG_PLANAR) == 2))
		return "planar or min-is-white grey with alpha is not supported; save it as PNG";
	/* Colours would be multiplied by alpha, unless they claim to be so already. */
	change_tag(file, TAG_EXTRA_SAMPLES, 2, 1);
	file->no_alpha = tag_value(bytes, size, TAG_PHOTOMETRIC) == 5;
	/* One of the eight orientations would be turned wrongly, in colour. */
	file->orientation = tag_value(bytes, size, TAG_ORIENTATION);
	change_tag(file, TAG_ORIENTATION, file->orientation, 1);
	return NULL;
}

static const char *mend_bmp(struct file *file)
{
	enum {
		PIXELS_AT = 10,
		WIDTH = 18,
		HEIGHT = 22,
		BITS = 28,
		PIXEL_BYTES = 34
	};
	struct header bmp = { file->bytes, file->size, false };
	uint64_t bits = get(bmp, BITS, 2), row_bytes = (get(bmp, WIDTH, 4) * bits + 31) / 32 * 4;
	uint64_t end = get(bmp, PIXELS_AT, 4) + row_bytes * llabs((int32_t)get(bmp, HEIGHT, 4));

	/* It would pass for 16-bit grey. */
	if (bits == 16)
		return "16-bit colour is not supported; save it as 24-bit";
	/* Bytes after the last row, such as Photoshop's two, would be refused. */
	if (end < file->size && end > PIXEL_BYTES) {
		file->size = end;
		set(bmp, PIXEL_BYTES, 4, 0);
	}
	file->swap_red_blue = bits == 32 && codec_swaps.bmp_red_blue;
	file->no_alpha = true;
	return NULL;
}

static const char *mend_png(struct file *file)
{
	enum {
		BITS = 24,
		COLOUR_TYPE = 25,
		GREY_ALPHA = 4, /* a colour type; 0 is grey */
	};
	struct header png = { file->bytes, file->size, true };

	/* Its header would pass for 8-bit. */
	if (get(png, COLOUR_TYPE, 1) == GREY_ALPHA && get(png, BITS, 1) == 16)
		return "16-bit grey with alpha is not supported; save it without alpha";

	/* Grey with one transparent value would come out blank. Renamed, the chunk is skipped. */
	uint8_t *chunk =
		get(png, COLOUR_TYPE, 1) ? NULL : memmem(png.bytes, png.size, "\0\0\0\2tRNS", 8);

	if (chunk)
		chunk[5] = 'r';
	return NULL;
}

/* Cameras store the picture as the sensor lay, and say in an EXIF segment which way is up. */
static void mend_jpeg(struct file *file)
{
	struct header jpeg = { file->bytes, file->size, true };

	for (uint64_t at = 2; get(jpeg, at, 1) == 0xff; at += 2 + get(jpeg, at + 2, 2))
		if (get(jpeg, at + 1, 1) == 0xe1 && inside(jpeg, at, 10) &&
		    memcmp(jpeg.bytes + at + 4, "Exif\0", 6) == 0)
			file->orientation = tag_value(jpeg.bytes + at + 10, jpeg.size - at - 10,
						      TAG_ORIENTATION);
}

/* One byte ends a header, but Windows ends its line with two, and the second would be a pixel. */
static void drop_carriage_return(struct file *file, size_t start, uint64_t pixel_bytes)
{
	if (start + pixel_bytes >= file->size || memcmp(file->bytes + start - 1, "\r\n", 2) != 0)
		return;
	memmove(file->bytes + 1, file->bytes, start - 1);
	file->bytes++;
	file->size--;
}

/* Eight first pixels of a PBM that spell a space would be skipped as part of the header. */
static const char *mend_pbm(struct file *file, size_t start, uint64_t pixel_bytes)
{
	while (isspace(file->bytes[start - 2]))
		start--;
	drop_carriage_return(file, start, pixel_bytes);
	if (start + pixel_bytes > file->size)
		return CUT_SHORT;
	file->first_byte = file->bytes[start];
	file->bytes[start] = 0;
	return NULL;
}

static const char *mend_pnm(struct file *file)
{
	enum {
		RAW_PBM = 4,
		RAW_PGM = 5,
		RAW_PPM = 6,
		PAM = 7,
		LEAST_FILE_BYTES = 12
	};
	FILE *stream = must(fmemopen(file->bytes, file->size, "r"));
	int width, height, depth, type;
	const char *refusal = NULL;

	/* A header that fails here fails again in the decoder, which says why. */
	freadHeaderPnm(stream, &width, &height, &depth, &type, NULL, NULL);
	if (type == RAW_PBM)
		refusal = mend_pbm(file, ftell(stream), (uint64_t)(width + 7) / 8 * height);
	else if (type == RAW_PGM)
		drop_carriage_return(file, ftell(stream),
				     (uint64_t)width * height << (depth == 16));
	else if (type == RAW_PPM)
		drop_carriage_return(file, ftell(stream), (uint64_t)width * height * 3);
	else if (type == PAM)
		refusal = "PAM is not supported; convert it with pamtopnm";
	fclose(stream);
	file->swap_bytes = type == RAW_PGM && depth == 16 && codec_swaps.pgm_bytes;
	/* Tiny files would be refused. The mapping has zeros past their end. */
	if (type <= RAW_PBM && file->size < LEAST_FILE_BYTES)
		file->size = LEAST_FILE_BYTES;
	return refusal;
}

const char *mend_header(struct file *file)
{
	switch (file->format) {
	case IFF_TIFF:
		return mend_tiff(file);
	case IFF_BMP:
		return mend_bmp(file);
	case IFF_PNG:
		return mend_png(file);
	case IFF_PNM:
		return mend_pnm(file);
	default:
		mend_jpeg(file);
		return NULL;
	}
}

static void swap_red_blue(PIX *pix)
{
	l_uint32 *pixel = pixGetData(pix);

	for (size_t left = (size_t)pixGetWpl(pix) * pixGetHeight(pix); left--; pixel++)
		*pixel = __builtin_bswap32(*pixel) << 8;
}

static PIX *turn_upright(PIX *pix, uint64_t orientation)
{
	/* Quarter turns clockwise, and then whether to mirror. */
	static const struct {
		int turns;
		bool mirror;
	} steps[] = { [2] = { 0, true }, { 2, false }, { 2, true }, { 1, true },
		      { 1, false },      { 3, true },  { 3, false } };

	if (orientation < 2 || orientation > 8)
		return pix;

	PIX *turned = pixRotateOrth(pix, steps[orientation].turns);

	pixDestroy(&pix);
	return turned && steps[orientation].mirror ? pixFlipLR(turned, turned) : turned;
}

PIX *mend_pixels(const struct file *file, PIX *pix)
{
	if (file->negative)
		pixInvert(pix, pix);
	if (file->swap_bytes)
		codec_swap_bytes(pix);
	if (file->swap_red_blue)
		swap_red_blue(pix);
	if (file->no_alpha && pixGetSpp(pix) == 4)
		pixSetSpp(pix, 3);
	if (file->first_byte)
		SET_DATA_BYTE(pixGetData(pix), 0, file->first_byte);
	return turn_upright(pix, file->orientation);
}
