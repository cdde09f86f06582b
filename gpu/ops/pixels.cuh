/* How a block walks an 8-bit view in host memory: in chunks of 16 bytes, one thread each, so that a
 * warp's loads and stores cross the link as whole packets. */
#ifndef GPU_OPS_PIXELS_CUH
#define GPU_OPS_PIXELS_CUH

#include "gpu/pixring_operation.cuh"

constexpr uint32_t CHUNK_BYTES = 16;

/* `count` pixels of row `y`, from column `x`. Only a row's last chunk is short. */
struct chunk {
	uint32_t index, x, y, count;
};

struct chunking {
	uint32_t width, per_row, total;

	__device__ chunking(uint32_t its_width, uint32_t height)
	    : width(its_width), per_row((its_width + CHUNK_BYTES - 1) / CHUNK_BYTES),
	      total(per_row * height)
	{
	}

	__device__ chunk operator[](uint32_t index) const
	{
		uint32_t y = index < per_row ? 0 : index / per_row;
		uint32_t x = (index - y * per_row) * CHUNK_BYTES;

		return { index, x, y, min(width - x, CHUNK_BYTES) };
	}
};

/* For work that does not care where a pixel is: two packed images are one long row each. */
__device__ inline chunking chunk_anyhow(const pixring_image &input, const pixring_image &output)
{
	bool packed = input.stride == input.width && output.stride == input.width;

	return chunking(packed ? input.width * input.height : input.width,
			packed ? 1 : input.height);
}

/* `i` must be a constant after unrolling, or the vector goes to local memory. */
__device__ inline uint32_t byte_of(const uint4 &pixels, int i)
{
	uint32_t word = i < 4 ? pixels.x : i < 8 ? pixels.y : i < 12 ? pixels.z : pixels.w;

	return __byte_perm(word, 0, 0x4440 | (i & 3));
}

/* Bytes past a short chunk's end are 0. */
__device__ inline uint4 load_chunk(const pixring_image &image, const chunk &at)
{
	const uint8_t *from = pixring_row<uint8_t>(image, at.y) + at.x;
	uint4 pixels = {};

	if (at.count == CHUNK_BYTES && (uint64_t)from % CHUNK_BYTES == 0)
		return *(const uint4 *)from;
#pragma unroll 1
	for (uint32_t i = at.count; i--;)
		pixels = { pixels.x << 8 | from[i], __funnelshift_l(pixels.x, pixels.y, 8),
			   __funnelshift_l(pixels.y, pixels.z, 8),
			   __funnelshift_l(pixels.z, pixels.w, 8) };
	return pixels;
}

__device__ inline void store_chunk(const pixring_image &image, const chunk &at, uint4 pixels)
{
	uint8_t *to = pixring_row<uint8_t>(image, at.y) + at.x;

	if (at.count == CHUNK_BYTES && (uint64_t)to % CHUNK_BYTES == 0) {
		*(uint4 *)to = pixels;
		return;
	}
#pragma unroll 1
	for (uint32_t i = 0; i < at.count; i++) {
		to[i] = (uint8_t)pixels.x;
		pixels = { __funnelshift_r(pixels.x, pixels.y, 8),
			   __funnelshift_r(pixels.y, pixels.z, 8),
			   __funnelshift_r(pixels.z, pixels.w, 8), pixels.w >> 8 };
	}
}

/* Calls `use(chunk, load(chunk))` for each chunk of this thread's, which are the same ones in every
 * walk. A load takes a microsecond, so three are started before the first is used. */
template <class Load, class Use>
__device__ inline void for_each_chunk(const chunking &chunks, Load load, Use use)
{
	const uint32_t step = blockDim.x;
	auto fetch = [&](uint32_t i) { return i < chunks.total ? load(chunks[i]) : uint4{}; };

#pragma unroll 1
	for (uint32_t first = threadIdx.x; first < chunks.total; first += 3 * step) {
		uint4 now = fetch(first), next = fetch(first + step),
		      last = fetch(first + 2 * step);

#pragma unroll 1
		for (uint32_t i = first; i < min(first + 3 * step, chunks.total); i += step) {
			use(chunks[i], now);
			now = next;
			next = last;
		}
	}
}

/* The same, loading from `image`. */
template <class Use>
__device__ inline void for_each_chunk_of(const pixring_image &image, const chunking &chunks,
					 Use use)
{
	for_each_chunk(
		chunks, [&](const chunk &at) { return load_chunk(image, at); }, use);
}

/* Replaces each byte b with map(b). */
template <class Map>
__device__ inline uint4 map_bytes(const uint4 &pixels, Map map)
{
	auto word = [&](int i) {
		uint32_t low =
			__byte_perm(map(byte_of(pixels, i)), map(byte_of(pixels, i + 1)), 0x40);
		uint32_t high =
			__byte_perm(map(byte_of(pixels, i + 2)), map(byte_of(pixels, i + 3)), 0x40);

		return __byte_perm(low, high, 0x5410);
	};

	return { word(0), word(4), word(8), word(12) };
}

#endif
