/* How one warp finds the distances of all 8 poses at a tile of offsets, for both lanes of match.
 *
 * A distance is sum(image^2) + sum(template^2) - 2 sum(image * template). Nearly all the work is in
 * the last term, which is a product of byte matrices: 16 offsets by 32 pixels of an image row,
 * times 32 pixels of a template row by 8 poses. That is one tensor-core instruction. */
#ifndef GPU_OPS_MATCH_TILE_CUH
#define GPU_OPS_MATCH_TILE_CUH

#include "gpu/ops/warp.cuh"
#include "gpu/pixring_operation.cuh"

constexpr uint32_t TILE_COLUMNS = 16, STRIP_PIXELS = 32, POSES = 8, TURNS = 4;

/* The poses that have one shape, and so are searched together. An oblong template has two. */
struct match_shape {
	uint32_t poses;         /* a bit for each; 0 when there is nothing to search */
	uint32_t width, height; /* of the template in those poses */
	uint32_t columns, rows; /* of offsets */

	__host__ __device__ match_shape(const pixring_job &job, bool sideways)
	    : width(sideways ? job.operand.height : job.operand.width),
	      height(sideways ? job.operand.width : job.operand.height),
	      columns(job.input.width - width + 1), rows(job.input.height - height + 1)
	{
		if (width > job.input.width || height > job.input.height)
			poses = 0;
		else if (job.params.match.flags & PIXRING_MATCH_UPRIGHT)
			poses = sideways ? 0 : 0x01;
		else if (width == height)
			poses = sideways ? 0 : 0xff;
		else
			poses = sideways ? 0xaa : 0x55;
	}

	__host__ __device__ uint32_t strips() const
	{
		return (width + STRIP_PIXELS - 1) / STRIP_PIXELS;
	}
};

/* The template is laid out as strips, each `height` of these, with zeros past its right edge.
 * Only poses 0 to 3 are stored: a mirrored pose is one of them read from the bottom up. */
struct alignas(16) strip_row {
	uint8_t turns[TURNS][STRIP_PIXELS];
};

constexpr uint32_t STRIP_ROW_WORDS = sizeof(strip_row) / sizeof(uint32_t);

__device__ inline uint32_t stored_turn(uint32_t pose)
{
	return pose < TURNS ? pose : (6 - pose) % TURNS;
}

/* One word of that layout, from the template at `pixels`. A turn that is not being searched is
 * replaced by one that is, so that every turn's squares add up to the same. */
__device__ inline uint32_t strip_word(const match_shape &shape, const uint8_t *pixels, int stride,
				      uint32_t strip, uint32_t y, uint32_t word)
{
	const uint32_t slot = word / (STRIP_PIXELS / 4);
	const uint32_t turn = shape.poses >> slot & 1 ? slot : ~shape.poses & 1;
	const uint32_t left = strip * STRIP_PIXELS + word * 4 % STRIP_PIXELS;
	const uint32_t row = turn == 1 || turn == 2 ? shape.height - 1 - y : y;
	const uint32_t column = turn >= 2 ? shape.width - 1 - left : left;
	const int along = turn % 2 ? stride : 1, step = turn >= 2 ? -along : along;
	const int first = row * (turn % 2 ? 1 : stride) + column * along;
	uint32_t four = 0;

#pragma unroll
	for (int i = 0; i < 4; i++)
		if (left + i < shape.width)
			four |= (uint32_t)pixels[first + i * step] << 8 * i;
	return four;
}

struct match_best {
	uint64_t distance, place; /* the place orders ties: pose, y and x, 20 bits apart */

	__device__ static match_best none()
	{
		return { ~0ull, ~0ull };
	}

	__device__ void consider(const match_best &other)
	{
		if (other.distance < distance ||
		    (other.distance == distance && other.place < place))
			*this = other;
	}

	__device__ void consider(const match_shape &shape, uint64_t its_distance, uint32_t pose,
				 uint32_t x, uint32_t y)
	{
		if (shape.poses >> pose & 1 && x < shape.columns && y < shape.rows)
			consider({ its_distance, (uint64_t)pose << 40 | (uint64_t)y << 20 | x });
	}

	__device__ void report(pixring_result &result) const
	{
		result.match.distance = distance;
		result.match.x = place % PIXRING_MAX_SIDE;
		result.match.y = (place >> 20) % PIXRING_MAX_SIDE;
		result.match.pose = place >> 40;
	}
};

/* Thread 0 gets the best that any whole warp has, or in a block with none, that any thread has.
 * `slots` is shared memory, with one for each of those. */
__device__ inline match_best best_in_block(match_best best, match_best *slots)
{
	const uint32_t team = blockDim.x < WARP ? 1 : WARP;

	if (threadIdx.x < blockDim.x / WARP * WARP) {
#pragma unroll 1
		for (uint32_t lanes = 1; lanes < WARP; lanes *= 2)
			best.consider({ __shfl_xor_sync(ALL_LANES, best.distance, lanes),
					__shfl_xor_sync(ALL_LANES, best.place, lanes) });
	}
	if (threadIdx.x % team == 0)
		slots[threadIdx.x / team] = best;
	__syncthreads();
#pragma unroll 1
	for (uint32_t i = 1; i < blockDim.x / team && threadIdx.x == 0; i++)
		best.consider(slots[i]);
	return best;
}

/* A lane's part of an image row: 8 pixels from an even offset, and 8 from the next. */
struct lane_pixels {
	uint2 even, odd;
};

/* Lane 4g + t gives pixels 8t to 8t + 7 of offsets 2g and 2g + 1, and of pose g. It gets the sums
 * for those two offsets, each at poses 2t and 2t + 1. The hardware numbers a lane's rows g and g +
 * 8 and its columns otherwise too, but a sum does not mind the order of its terms. */
__device__ inline void multiply_add(uint32_t (&sums)[4], const lane_pixels &image, uint2 pose)
{
#if __CUDA_ARCH__ >= 800
	asm("mma.sync.aligned.m16n8k32.row.col.s32.u8.u8.s32 "
	    "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
#else
	asm("mma.sync.aligned.m8n8k16.row.col.s32.u8.u8.s32 {%0, %1}, {%4}, {%8}, {%0, %1};"
	    "mma.sync.aligned.m8n8k16.row.col.s32.u8.u8.s32 {%2, %3}, {%5}, {%8}, {%2, %3};"
	    "mma.sync.aligned.m8n8k16.row.col.s32.u8.u8.s32 {%0, %1}, {%6}, {%9}, {%0, %1};"
	    "mma.sync.aligned.m8n8k16.row.col.s32.u8.u8.s32 {%2, %3}, {%7}, {%9}, {%2, %3};"
#endif
	    : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
	    : "r"(image.even.x), "r"(image.odd.x), "r"(image.even.y), "r"(image.odd.y), "r"(pose.x),
	      "r"(pose.y));
}

__device__ inline uint32_t add_squares(uint32_t sum, uint2 pixels, uint2 mask)
{
	return __dp4a(pixels.x & mask.x, pixels.x, __dp4a(pixels.y & mask.y, pixels.y, sum));
}

/* The sums of TILE_COLUMNS by ROWS offsets. They hold up to 2^14 pixels of template. */
template <int ROWS>
struct match_tile {
	uint32_t products[ROWS][4] = {};
	uint32_t squares[ROWS][2] = {}; /* this lane's quarter of them */

	/* Adds `height` rows of a strip that is `width` wide, or wider. `image` is the pixel under
	 * their first at the tile's first offset, 4-byte aligned; 48 bytes are read from each of
	 * `height` + ROWS - 1 rows. Mirrored poses read up from `up`, and the others down from
	 * `down`.
	 *
	 * The last ROWS image rows stay in registers, so one new row of each feeds ROWS products.
	 */
	__device__ void add_strip(const uint8_t *image, uint32_t pitch, const strip_row *down,
				  const strip_row *up, uint32_t width, uint32_t height)
	{
		const uint32_t pose = threadIdx.x % WARP / 4, left = threadIdx.x % 4 * 8;
		const uint32_t start = left + 2 * pose, select = 0x3210 + 0x1111 * (start % 4);
		const uint32_t bits = 8 * max((int)(width - left), 0);
		const uint2 mask = { __funnelshift_lc(~0u, 0, bits),
				     __funnelshift_lc(~0u, 0, max(bits, 32u) - 32) };
		const uint8_t *pattern =
			(pose < TURNS ? down : up)->turns[stored_turn(pose)] + left;
		const int step = (pose < TURNS ? 1 : -1) * (int)sizeof(strip_row);
		uint32_t even = 0, odd = 0, own = 0; /* squares of all rows so far */
		lane_pixels window[ROWS];

		image += start / 4 * 4;
		auto next_row = [&] {
			const uint32_t *words = (const uint32_t *)image;
			auto eight = [&](uint32_t bytes) {
				return uint2{ __byte_perm(words[0], words[1], bytes),
					      __byte_perm(words[1], words[2], bytes) };
			};
			lane_pixels row = { eight(select), eight(select + 0x1111) };

			image += pitch;
			even = add_squares(even, row.even, mask);
			odd = add_squares(odd, row.odd, mask);
			return row;
		};

#pragma unroll
		for (int y = 1; y < ROWS; y++) {
			window[y] = next_row();
			squares[y][0] -= even;
			squares[y][1] -= odd;
		}
#pragma unroll ROWS
		for (uint32_t row = 0; row < height; row++, pattern += step) {
			const uint2 posed = *(const uint2 *)pattern;

			own = add_squares(own, posed, { ~0u, ~0u });
#pragma unroll
			for (int y = 0; y < ROWS; y++) {
				window[y] = y + 1 < ROWS ? window[(y + 1) % ROWS] : next_row();
				multiply_add(products[y], window[y], posed);
			}
		}
#pragma unroll
		for (int y = ROWS - 1; y >= 0; y--) {
			squares[y][0] += even + own;
			squares[y][1] += odd + own;
			even -= add_squares(0, window[y].even, mask);
			odd -= add_squares(0, window[y].odd, mask);
		}
	}

	/* Calls `use(y, i, distance)` for each sum of this lane's. The template's squares are those
	 * of pose g, so these are true distances only once the whole template has been added up. */
	template <class Use>
	__device__ void for_each(Use use) const
	{
#pragma unroll
		for (int y = 0; y < ROWS; y++) {
#pragma unroll
			for (int odd = 0; odd < 2; odd++) {
				uint32_t sum = squares[y][odd];

				sum += __shfl_xor_sync(ALL_LANES, sum, 1);
				sum += __shfl_xor_sync(ALL_LANES, sum, 2);
				use(y, 2 * odd, (int32_t)(sum - 2 * products[y][2 * odd]));
				use(y, 2 * odd + 1, (int32_t)(sum - 2 * products[y][2 * odd + 1]));
			}
		}
	}
};

/* The pose of this lane's sum `i`, and its column in the tile. */
__device__ inline uint32_t tile_pose(int i)
{
	return threadIdx.x % 4 * 2 + i % 2;
}

__device__ inline uint32_t tile_column(int i)
{
	return threadIdx.x % WARP / 4 * 2 + i / 2;
}

#endif
