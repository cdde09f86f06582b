#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "producers/tool/mend.h"
#include "producers/tool/picture.h"
#include "producers/tool/say.h"
#include "shm/image.h"

static const char *const format_names[] = {
	[IFF_PNG] = "PNG", [IFF_JFIF_JPEG] = "JPEG", [IFF_TIFF] = "TIFF",
	[IFF_BMP] = "BMP", [IFF_PNM] = "PNM",
};

/* Returns NULL, or why not. A mapping costs nothing for a huge file that is no image. */
static const char *map_file(struct file *file, const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct stat about;
	const char *refusal = NULL;

	if (fd < 0 || fstat(fd, &about))
		return strerror(errno);
	if (S_ISDIR(about.st_mode))
		refusal = "it is a folder; name the files in it, as in FOLDER/*";
	else if (!S_ISREG(about.st_mode))
		refusal = "it is not a regular file";
	else if (!about.st_size)
		refusal = "the file is empty";
	else if ((file->bytes = mmap(NULL, file->size = about.st_size, PROT_READ | PROT_WRITE,
				     MAP_PRIVATE | MAP_NORESERVE, fd, 0)) == MAP_FAILED)
		refusal = strerror(errno);
	close(fd);
	return refusal;
}

/* Leptonica fills an image's memory before it finds that the pixels are missing. Deflate packs at
 * most 1,032 bytes into one, JPEG 512 and LZW under 4,096. Other compressions have no such limit.
 */
static bool can_hold(const struct file *file, uint64_t sample_bytes)
{
	enum {
		TIFF_NONE = 1,
		TIFF_LZW = 5,
		TIFF_JPEG = 7,
		TIFF_DEFLATE = 8
	};
	uint64_t scheme = file->tiff_compression;

	if (file->format == IFF_PNM || scheme == TIFF_NONE)
		return sample_bytes <= file->size;
	if (!scheme || scheme == TIFF_LZW || scheme == TIFF_JPEG || scheme == TIFF_DEFLATE)
		return sample_bytes / 4096 <= file->size;
	return true;
}

/* Returns NULL or why not, and leaves `*pix` NULL where Leptonica has printed why not. */
static const char *decode(struct picture *picture, struct file *file, PIX **pix, int *samples)
{
	const char *refusal = mend_header(file);
	int width, height, bits;

	codec_tiff_errors = 0;
	if (refusal ||
	    pixReadHeaderMem(file->bytes, file->size, NULL, &width, &height, &bits, samples, NULL))
		return refusal;

	uint64_t pixels = (uint64_t)width * height;

	if ((unsigned)width > PIXRING_MAX_SIDE || (unsigned)height > PIXRING_MAX_SIDE ||
	    pixels > PIXRING_MAX_PIXELS)
		return "its header claims too large an image; the limits are 2^20 pixels a side and 2^30 in all";
	if (!can_hold(file, pixels * bits / 8))
		return "the file is cut short: its header claims more pixels than it can hold";
	if (bits > 8 && *samples > 1)
		return "16-bit colour or alpha is not supported; save it as 16-bit grey or as 8-bit";
	if (picture->pixels)
		budget_take(picture->pixels, picture->pixels_taken = pixels);

	unsigned errors_in_header = codec_tiff_errors;
	PIX *decoded = pixReadMem(file->bytes, file->size);

	/* Errors in a TIFF's tags come twice and do no harm. Any more are in its pixels. */
	if (decoded && codec_tiff_errors > 2 * errors_in_header) {
		pixDestroy(&decoded);
		return CUT_SHORT;
	}
	if (!decoded || !(decoded = mend_pixels(file, decoded)))
		return NULL;
	picture->x_dpi = pixGetXRes(decoded);
	picture->y_dpi = pixGetYRes(decoded);
	if (pixGetColormap(decoded))
		*pix = pixRemoveColormap(decoded, REMOVE_CMAP_BASED_ON_SRC);
	else
		*pix = pixGetDepth(decoded) < 8 ? pixConvertTo8(decoded, false) : pixClone(decoded);
	pixDestroy(&decoded);
	return NULL;
}

/* BT.601, rounded as by OpenCV's cvtColor. */
static uint8_t luma(uint32_t red, uint32_t green, uint32_t blue)
{
	return (9798 * red + 19235 * green + 3735 * blue + 16384) >> 15;
}

/* What turning into grey has lost. */
struct loss {
	bool colour, alpha;
};

static void copy_rgba_row(uint8_t *out, const l_uint32 *row, const struct pixring_image *image,
			  struct loss *loss)
{
	for (uint32_t x = 0; x < image->width; x++) {
		uint8_t red = row[x] >> L_RED_SHIFT, green = row[x] >> L_GREEN_SHIFT;
		uint8_t blue = row[x] >> L_BLUE_SHIFT, alpha = row[x] >> L_ALPHA_SHIFT;

		if (image->channels <= 2) {
			*out++ = luma(red, green, blue);
		} else {
			*out++ = red;
			*out++ = green;
			*out++ = blue;
		}
		if (image->channels % 2 == 0)
			*out++ = alpha;
		loss->colour |= red != green || green != blue;
		loss->alpha |= alpha != 255;
	}
}

static struct loss copy_pixels(const struct pixring_image *image, PIX *pix)
{
	struct loss loss = { 0 };
	int depth = pixGetDepth(pix);

	for (uint32_t y = 0; y < image->height; y++) {
		const l_uint32 *row = pixGetData(pix) + (size_t)y * pixGetWpl(pix);
		uint8_t *out = image_row(image, y);

		if (depth == 32)
			copy_rgba_row(out, row, image, &loss);
		else if (depth == 16)
			for (uint32_t x = 0, width = image->width; x < width; x++)
				((uint16_t *)out)[x] = GET_DATA_TWO_BYTES(row, x);
		else
			for (uint32_t x = 0, width = image->width; x < width; x++)
				out[x] = GET_DATA_BYTE(row, x);
	}
	loss.alpha &= pixGetSpp(pix) == 4;
	return loss;
}

/* Once in a run is enough for each. */
static void mention(struct loss loss)
{
	static atomic_bool said_colour, said_alpha;
	bool colour = loss.colour && !atomic_exchange(&said_colour, true);
	bool alpha = loss.alpha && !atomic_exchange(&said_alpha, true);

	if (colour || alpha)
		say("%s%s%s", colour ? "converting colour to grey (luma)" : "",
		    colour && alpha ? " and " : "", alpha ? "ignoring transparency" : "");
}

static bool take_pixels(struct picture *picture, const char *path, PIX *pix, int channels)
{
	struct pixring_image *image = &picture->image;

	*image = pixring_grey(NULL, pixGetWidth(pix), pixGetHeight(pix));
	image->type = pixGetDepth(pix) == 16 ? PIXRING_U16 : PIXRING_U8;
	image->channels = channels;
	image_fill_defaults(image);
	if (!(image->data = malloc(image_bytes(image))))
		return say("%s: out of memory", path);

	struct loss loss = copy_pixels(image, pix);

	if (channels == 1)
		mention(loss);
	return true;
}

static bool read_mapped(struct picture *picture, const char *path, struct file file,
			enum channels channels)
{
	PIX *pix = NULL;
	int samples = 0;

	findFileFormatBuffer(file.bytes, &file.format);
	if ((size_t)file.format >= sizeof(format_names) / sizeof(*format_names) ||
	    !format_names[file.format])
		return say("%s: not a PNG, JPEG, TIFF, BMP, PGM, PPM or PBM file", path);

	codec_mute();

	const char *refusal = decode(picture, &file, &pix, &samples), *printed = codec_unmute();

	if (!pix)
		return say("%s: cannot read this %s: %s", path, format_names[file.format],
			   refusal ? refusal : printed);

	/* Leptonica makes RGBA of grey with alpha. */
	int kept = pixGetDepth(pix) < 32 ? 1 : samples == 2 ? 2 : pixGetSpp(pix);
	bool taken = take_pixels(picture, path, pix, channels == AS_GREY ? 1 : kept);

	pixDestroy(&pix);
	return taken;
}

bool picture_read(struct picture *picture, const char *path, enum channels channels,
		  struct budget *pixels)
{
	struct file file = { 0 };
	const char *refusal = map_file(&file, path);

	*picture = (struct picture){ .pixels = pixels };
	if (refusal)
		return say("%s: %s", path, refusal);

	bool read = read_mapped(picture, path, file, channels);

	munmap(file.bytes, file.size);
	return read;
}

void picture_free(struct picture *picture)
{
	free(picture->image.data);
	if (picture->pixels)
		budget_give(picture->pixels, picture->pixels_taken);
}
