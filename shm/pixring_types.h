/* The types that producers, the server and device code share. Include <pixring.h>, not this.
 * Every number and layout here is permanent. */
#ifndef PIXRING_TYPES_H
#define PIXRING_TYPES_H

#include <stdint.h>

/* The low two bits of a pixel type are log2 of its size. The built-in operations take the first
 * three; the others are for loaded operations. */
enum pixring_type {
	PIXRING_U8 = 0,
	PIXRING_U16 = 1,
	PIXRING_U32 = 2,
	PIXRING_U64 = 3,
	PIXRING_I8 = 4,
	PIXRING_I16 = 5,
	PIXRING_I32 = 6,
	PIXRING_I64 = 7,
	PIXRING_F32 = 10,
	PIXRING_F64 = 11,
};

#define PIXRING_TYPE_BYTES(type) (1u << ((type)&3))

#define PIXRING_MAX_SIDE (1u << 20)
#define PIXRING_MAX_PIXELS (1u << 30)
#define PIXRING_MAX_CHANNELS 4

/* A view of pixels, at any alignment. Bytes between its rows are never written and never affect
 * a result. Zero in the last five fields means packed 8-bit grey; an unused image is all zero. */
struct pixring_image {
	void *data;
	uint32_t width, height;
	uint32_t stride;  /* bytes from one row to the next; 0: rows are packed */
	uint8_t type;     /* enum pixring_type */
	uint8_t channels; /* interleaved; 0: one */
	uint8_t bits;     /* significant bits, 9 to 16, of PIXRING_U16; 0: all of the type's */
	uint8_t reserved; /* must be 0 */
};

/* What an operation may require one image to have in common with another. */
#define PIXRING_SAME_WIDTH 1u
#define PIXRING_SAME_HEIGHT 2u
#define PIXRING_SAME_FORMAT 4u /* type, channels and bits */
#define PIXRING_SAME_SIZE (PIXRING_SAME_WIDTH | PIXRING_SAME_HEIGHT)

enum pixring_operation {
	PIXRING_QUANTIZE = 1,
	PIXRING_EQUALIZE = 2,
	PIXRING_CLAHE = 3,
	PIXRING_HISTOGRAM = 4,
	PIXRING_MATCH = 5,
	PIXRING_RESTORE = 6,
	PIXRING_INVERT = 7,
	PIXRING_FIRST_LOADED = 256, /* pixring_lookup() gives the numbers of loaded operations */
};

#define PIXRING_QUANTIZE_WRAP 1u
#define PIXRING_MATCH_UPRIGHT 1u

/* Bytes that a built-in operation does not define must be 0. */
union pixring_params {
	uint8_t bytes[32];
	uint32_t u32[8];
	int32_t i32[8];
	float f32[8];
	uint64_t u64[4];
	double f64[4];
	struct {
		uint32_t levels; /* 2 to 256; to 2^bits for PIXRING_U16 */
		uint32_t flags;  /* PIXRING_QUANTIZE_WRAP */
	} quantize;
	struct {
		double clip;            /* 0 to 256; 0: no clipping */
		uint32_t columns, rows; /* of tiles, 1 to 256 each */
	} clahe;
	struct {
		uint64_t range; /* 1 to 2^32; 0: 256 for PIXRING_U8, otherwise 65536 */
	} histogram;
	struct {
		uint32_t flags; /* PIXRING_MATCH_UPRIGHT */
	} match;
	struct {
		float alpha, beta;   /* finite and not negative */
		uint32_t max_sweeps; /* 1 to 1000 */
	} restore;
};

/* Bytes that an operation does not define are 0. */
union pixring_result {
	uint8_t bytes[32];
	uint32_t u32[8];
	int32_t i32[8];
	float f32[8];
	uint64_t u64[4];
	double f64[4];
	struct {
		uint64_t outside; /* values, of all channels, that fell in no bin */
	} histogram;
	struct {
		uint64_t distance;
		uint32_t x, y, pose;
	} match;
	struct {
		uint32_t sweeps;
	} restore;
};

/* Why a request failed, in more detail than its status. Later versions may add reasons. */
enum pixring_reason {
	PIXRING_REASON_NONE = 0,
	PIXRING_REASON_OPERATION = 1,  /* -EOPNOTSUPP: no such operation */
	PIXRING_REASON_UNKNOWN = 2,    /* -EINVAL: a flag or field that the server does not know */
	PIXRING_REASON_NOT_SHARED = 3, /* -EFAULT: an image is not inside pixring_alloc() memory */
	PIXRING_REASON_GEOMETRY = 4,   /* -EINVAL: an empty image, or a stride under a row */
	PIXRING_REASON_FORMAT = 5,     /* -EINVAL: a type, depth or channel count not taken */
	PIXRING_REASON_SHAPE = 6,      /* -EINVAL: the images' sizes do not go together */
	PIXRING_REASON_OVERLAP = 7,    /* -EINVAL: the output overlaps an input */
	PIXRING_REASON_PARAMS = 8,     /* -EINVAL: a parameter is out of range */
	PIXRING_REASON_ALIGNMENT = 9,  /* -EINVAL: a loaded operation's pixels are unaligned */
	PIXRING_REASON_IMAGE_LIMIT = 10, /* -E2BIG: past PIXRING_MAX_SIDE or PIXRING_MAX_PIXELS */
	PIXRING_REASON_WORK_LIMIT = 11,  /* -E2BIG: past the server's --max-work-ms */
	PIXRING_REASON_BLOCK_LIMIT = 12, /* -E2BIG: the queue engine cannot do it in one block */
};

#endif
