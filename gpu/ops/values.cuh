/* Sixteen bytes in registers, seen as 8-, 16- or 32-bit values. */
#ifndef GPU_OPS_VALUES_CUH
#define GPU_OPS_VALUES_CUH

#include "gpu/ops/pixels.cuh"

template <class Value>
constexpr uint32_t CHUNK_VALUES = CHUNK_BYTES / sizeof(Value);

/* `i` must be a constant after unrolling, as for byte_of(). */
template <class Value>
__device__ inline uint32_t value_of(const uint4 &values, uint32_t i)
{
	const uint32_t at = i * sizeof(Value);
	const uint32_t word = at < 4 ? values.x : at < 8 ? values.y : at < 12 ? values.z : values.w;

	return (Value)(word >> at % 4 * 8);
}

/* Replaces value number i, v, with `map(i, v)`, which must fit a Value. */
template <class Value, class Map>
__device__ inline uint4 map_values(const uint4 &values, Map map)
{
	uint32_t words[4] = {};

#pragma unroll
	for (uint32_t i = 0, at = 0; i < CHUNK_VALUES<Value>; i++, at += sizeof(Value))
		words[at / 4] += map(i, value_of<Value>(values, i)) << at % 4 * 8;
	return { words[0], words[1], words[2], words[3] };
}

/* The greatest significant value of an 8- or 16-bit image: V - 1. */
__host__ __device__ inline uint32_t top_value(const pixring_image &image)
{
	return (1u << image.bits) - 1;
}

/* Larger values count as `top`. Bytes never are larger. */
template <class Value>
__device__ inline uint32_t at_most(uint32_t top, uint32_t v)
{
	return sizeof(Value) == 1 ? v : min(v, top);
}

#endif
