/* How one warp finds the distances of all 8 poses at a tile of offsets, for both lanes of match.
 *
 * A distance is sum(image^2) + sum(template^2) - 2 sum(image * template). Nearly all the work is in
 * the last term, which is a product of byte matrices: 16 offsets by 32 pixels of an image row,
 * times 32 pixels of a template row by 8 poses. That is one tensor-core instruction. */
#ifndef GPU_OPS_MATCH_TILE_CUH
#define GPU_OPS_MATCH_TILE_CUH

#include "gpu/ops/warp.cuh"
#include "gpu/pixring_operation.cuh"

constexpr uint32_t TILE_CELLS = 8, STRIP_PIXELS = 32, POSES = 8, TURNS = 4;
constexpr uint32_t TILE_MAX_PIXELS = 1 << 14; /* twice their squares fit 31 bits */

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

/* Fills the strips from the template at `pixels`, as thread `rank` of `threads`. Each thread keeps
 * to one word of a row, so that going down is only an addition. A turn that is not being searched
 * is replaced by one that is, so that every turn's squares add up to the same. */
__device__ inline void fill_strips(strip_row *strips, const match_shape &shape,
				   const uint8_t *pixels, int stride, uint32_t rank,
				   uint32_t threads)
{
	const uint32_t words = shape.strips() * STRIP_ROW_WORDS, bands = max(threads / words, 1u);

#pragma unroll 1
	for (uint32_t i = rank; i < words * bands; i += threads) {
		const uint32_t strip = i % words / STRIP_ROW_WORDS, slot = i / 8 % TURNS;
		const uint32_t turn = shape.poses >> slot & 1 ? slot : ~shape.poses & 1;
		const uint32_t left = strip * STRIP_PIXELS + i % 8 * 4;
		const bool upward = turn == 1 || turn == 2, leftward = turn >= 2;
		const int across = turn % 2 ? stride : 1, down = turn % 2 ? 1 : stride;
		const int first = (leftward ? shape.width - 1 - left : left) * across;

#pragma unroll 1
		for (uint32_t y = i / words; y < shape.height; y += bands) {
			const int start = first + (upward ? shape.height - 1 - y : y) * down;
			uint32_t four = 0;

#pragma unroll
			for (int x = 0; x < 4; x++)
				if (left + x < shape.width)
					four |= pixels[start + (leftward ? -x : x) * across]
						<< 8 * x;
			((uint32_t *)&strips[strip * shape.height + y])[i % STRIP_ROW_WORDS] = four;
		}
	}
}

struct match_best {
	uint64_t distance, place; /* the place orders ties: pose, y and x, 20 bits apart */

	__device__ static match_best none()
	{
		return { ~0ull, ~0ull };
	}

	__device__ static match_best at(uint64_t distance, uint64_t pose, uint64_t x, uint64_t y)
	{
		return { distance, pose << 40 | y << 20 | x };
	}

	__device__ void consider(const match_best &other)
	{
		if (other.distance < distance ||
		    (other.distance == distance && other.place < place))
			*this = other;
	}

	__device__ void report(pixring_result &result) const
	{
		result.match.distance = distance;
		result.match.x = place % PIXRING_MAX_SIDE;
		result.match.y = (place >> 20) % PIXRING_MAX_SIDE;
		result.match.pose = place >> 40;
	}
};

__device__ inline uint64_t warp_min64(uint64_t value)
{
	const uint32_t high = warp_min(value >> 32);

	return (uint64_t)high << 32 | warp_min(value >> 32 == high ? value : ~0u);
}

/* Lane 0 lets `best` consider the candidates of all lanes. */
__device__ inline void warp_consider(match_best &best, const match_best &candidate)
{
	const uint64_t distance = warp_min64(candidate.distance);
	const uint64_t place = warp_min64(candidate.distance == distance ? candidate.place : ~0ull);

	if (threadIdx.x % WARP == 0)
		best.consider({ distance, place });
}

/* A lane's part of an image row: 8 pixels from an even offset, and 8 from the next. */
struct lane_pixels {
	uint2 even, odd;
};

/* Lane 4g + t gives pixels 8t to 8t + 7 of group g's two offsets, and of pose g. It gets the sums
 * for those two offsets, each at poses 2t and 2t + 1. The hardware takes the pixels in another
 * order, but the same one for both matrices. */
__device__ inline void multiply_add(uint32_t (&sums)[4], const lane_pixels &image, uint2 pose)
{
#if __CUDA_ARCH__ >= 800
	asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.u8.u8.s32 "
		     "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
#else
	asm volatile(
		"mma.sync.aligned.m8n8k16.row.col.s32.u8.u8.s32 {%0, %1}, {%4}, {%8}, {%0, %1};"
		"mma.sync.aligned.m8n8k16.row.col.s32.u8.u8.s32 {%2, %3}, {%5}, {%8}, {%2, %3};"
		"mma.sync.aligned.m8n8k16.row.col.s32.u8.u8.s32 {%0, %1}, {%6}, {%9}, {%0, %1};"
		"mma.sync.aligned.m8n8k16.row.col.s32.u8.u8.s32 {%2, %3}, {%7}, {%9}, {%2, %3};"
#endif
		     : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
		     : "r"(image.even.x), "r"(image.odd.x), "r"(image.even.y), "r"(image.odd.y),
		       "r"(pose.x), "r"(pose.y));
}

__device__ inline uint32_t add_squares(uint32_t sum, uint2 pixels, uint2 mask)
{
	return __dp4a(pixels.x & mask.x, pixels.x, __dp4a(pixels.y & mask.y, pixels.y, sum));
}

/* Volatile, so that what follows from it is worked out where it is needed. Worked out once, it
 * would sit in registers that a resident block does not have. */
__device__ inline uint32_t fresh_lane()
{
	uint32_t lane;

	asm volatile("mov.u32 %0, %%laneid;" : "=r"(lane));
	return lane;
}

/* Each group of four lanes has a cell of offsets, 2 wide and ROWS high, and the warp's 8 cells are
 * a tile. The sums hold up to TILE_MAX_PIXELS of template. */
template <int ROWS>
struct match_tile {
	uint32_t products[ROWS][4] = {};
	uint32_t squares[ROWS][2] = {}; /* this lane's quarter of them */

	/* Adds `height` rows of a strip, of which `width` pixels or all are the template's.
	 * Mirrored poses read up from `up`, and the others down from `down`. At the cell's first
	 * offset, those rows lie on the image from `corner`, which is even. `image` and `pitch` are
	 * multiples of 4. Up to 36 bytes are read from each of `height` + ROWS - 1 rows.
	 *
	 * The last ROWS image rows stay in registers, so one new row of each feeds ROWS products.
	 */
	__device__ void add_strip(const uint8_t *image, uint32_t corner, uint32_t pitch,
				  const strip_row *down, const strip_row *up, uint32_t width,
				  uint32_t height)
	{
		const uint32_t lane = fresh_lane(), pose = lane / 4, left = lane % 4 * 8;
		const uint32_t select = 0x3210 + 0x1111 * (corner % 4);
		const uint32_t bits = 8 * max((int)(width - left), 0);
		const uint2 all = { ~0u, ~0u };
		const uint2 inside = { __funnelshift_lc(~0u, 0, bits),
				       __funnelshift_lc(~0u, 0, max(bits, 32u) - 32) };
		const uint8_t *pattern =
			(pose < TURNS ? down : up)->turns[stored_turn(pose)] + left;
		const int step = (1 - (int)(pose / TURNS * 2)) * (int)sizeof(strip_row);
		uint32_t even = 0, odd = 0, own = 0; /* squares of all rows so far */
		lane_pixels window[ROWS];

		image += corner / 4 * 4 + left;
		auto next_pixels = [&](uint2 mask) {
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
		auto add_row = [&](uint2 mask) {
			const uint2 posed = *(const uint2 *)pattern;

			pattern += step;
			own = add_squares(own, posed, all);
#pragma unroll
			for (int y = 0; y < ROWS; y++) {
				window[y] =
					y + 1 < ROWS ? window[(y + 1) % ROWS] : next_pixels(mask);
				multiply_add(products[y], window[y], posed);
			}
		};

#pragma unroll
		for (int y = 1; y < ROWS; y++) {
			window[y] = next_pixels(inside);
			squares[y][0] -= even;
			squares[y][1] -= odd;
		}
		/* ROWS at a time, the window comes full circle and no register moves. Do not leave
		 * this to `#pragma unroll ROWS`: at 5, CUDA 13.0 drops the rows that are left over.
		 */
#pragma unroll 1
		for (; width >= STRIP_PIXELS && height >= ROWS; height -= ROWS) {
#pragma unroll
			for (int y = 0; y < ROWS; y++)
				add_row(all);
		}
#pragma unroll 1
		for (; height; height--)
			add_row(inside);
#pragma unroll
		for (int y = ROWS - 1; y >= 0; y--) {
			squares[y][0] += even + own;
			squares[y][1] += odd + own;
			even -= add_squares(0, window[y].even, inside);
			odd -= add_squares(0, window[y].odd, inside);
		}
	}

	/* After the last strip: adds up the quarters. */
	__device__ void finish()
	{
#pragma unroll
		for (int i = 0; i < 2 * ROWS; i++) {
			uint32_t &sum = squares[i / 2][i % 2];

			sum += __shfl_xor_sync(ALL_LANES, sum, 1);
			sum += __shfl_xor_sync(ALL_LANES, sum, 2);
		}
	}

	/* This lane's sum `i` in row `y` of the cell. The template's
	 * squares are those of pose g, so it is a true distance only over the whole template. */
	__device__ int32_t distance(int y, int i) const
	{
		return squares[y][i / 2] - 2 * products[y][i];
	}
};

/* Lets `best` consider `distance(y, i)` for all sums of the warp. This lane's cell is at `left`,
 * `top`, and may hang over the last offsets. */
template <int ROWS, class Distance>
__device__ inline void consider_tile(match_best &best, const match_shape &shape, uint32_t left,
				     uint32_t top, Distance distance)
{
	const uint32_t pose = threadIdx.x % 4 * 2;
	uint64_t least = ~0ull; /* a distance, above 8 bits that order the lane's ties */

#pragma unroll
	for (int y = 0; y < ROWS; y++) {
#pragma unroll
		for (int i = 0; i < 4; i++) {
			const uint64_t key =
				(uint64_t)distance(y, i) << 8 | i % 2 << 7 | y << 1 | i / 2;
			const bool tried = (shape.poses >> (pose + i % 2) & 1) &
					   (left + i / 2 < shape.columns) & (top + y < shape.rows);

			least = tried & (key < least) ? key : least;
		}
	}
	warp_consider(best, match_best::at(least >> 8, pose + (least >> 7 & 1), left + (least & 1),
					   top + (least >> 1 & 63)));
}

#endif
