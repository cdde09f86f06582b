/* Arithmetic on views whose defaults have been filled in. Usable from device code. */
#ifndef SHM_IMAGE_H
#define SHM_IMAGE_H

#include "pixring_types.h"

#ifdef __CUDACC__
#define IMAGE_INLINE static inline __host__ __device__
#else
#define IMAGE_INLINE static inline
#endif

IMAGE_INLINE uint64_t image_pixels(const struct pixring_image *image)
{
	return (uint64_t)image->width * image->height;
}

IMAGE_INLINE uint64_t image_row_bytes(const struct pixring_image *image)
{
	return (uint64_t)image->width * image->channels * PIXRING_TYPE_BYTES(image->type);
}

/* The pixels' own bytes. 0 for an unused image. */
IMAGE_INLINE uint64_t image_bytes(const struct pixring_image *image)
{
	return image_row_bytes(image) * image->height;
}

/* From the first byte to just past the last. 0 for an unused image. */
IMAGE_INLINE uint64_t image_span(const struct pixring_image *image)
{
	return (uint64_t)(image->height - 1) * image->stride + image_row_bytes(image);
}

IMAGE_INLINE uint8_t *image_row(const struct pixring_image *image, uint32_t y)
{
	return (uint8_t *)image->data + (uint64_t)y * image->stride;
}

/* Replaces each 0 that stands for a default. The stride is right for any legal width. */
IMAGE_INLINE void image_fill_defaults(struct pixring_image *image)
{
	if (!image->channels)
		image->channels = 1;
	if (!image->bits)
		image->bits = (uint8_t)(8 * PIXRING_TYPE_BYTES(image->type));
	if (!image->stride)
		image->stride = (uint32_t)image_row_bytes(image);
}

#endif
