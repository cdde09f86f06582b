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

/* A mask of a word's first `count` bytes: none if that is negative, and all if it is over 4. */
__device__ inline uint32_t first_bytes(int count)
{
	return __funnelshift_lc(~0u, 0, 8 * max(count, 0));
}

__device__ inline uint32_t stored_turn(uint32_t pose)
{
	return pose < TURNS ? pose : (6 - pose) % TURNS;
}

/* Fills the strip that starts at column `x` of the template at `pixels`, as thread `rank` of
 * `threads`. A warp takes a row at a time. A turn that is not being searched is replaced by one
 * that is, so that every turn's squares add up to the same. */
__device__ inline void fill_strip(strip_row *strips, const match_shape &shape,
				  const uint8_t *pixels, int stride, uint32_t x, uint32_t rank,
				  uint32_t threads)
{
	const uint32_t warps = max(threads / WARP, 1u);
	strip_row *strip = strips + x / STRIP_PIXELS * shape.height;

#pragma unroll 1
	for (uint32_t word = rank % WARP; word < WARP && rank / WARP < warps; word += threads) {
		const uint32_t slot = word / 8, left = x + word % 8 * 4;
		const uint32_t turn = shape.poses >> slot & 1 ? slot : ~shape.poses & 1;
		const bool upward = turn == 1 || turn == 2, leftward = turn >= 2;
		const int across = turn % 2 ? stride : 1, down = turn % 2 ? 1 : stride;
		const uint32_t inside = first_bytes(shape.width - left);
		auto column = [&](uint32_t i) {
			uint32_t clamped = min(left + i, shape.width - 1);

			return (leftward ? shape.width - 1 - clamped : clamped) * across;
		};

#pragma unroll 2
		for (uint32_t y = rank / WARP; y < shape.height; y += warps) {
			const uint8_t *row = pixels + (upward ? shape.height - 1 - y : y) * down;

			((uint32_t *)&strip[y])[word] =
				inside & (row[column(0)] | row[column(1)] << 8 |
					  row[column(2)] << 16 | row[column(3)] << 24);
		}
	}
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

/* Reads down the image from a cell's first offset, `corner` bytes in, which is even. `image` and
 * `pitch` are multiples of 4. Up to 36 bytes are read from each row. */
struct cell_reader {
	const uint8_t *row;
	uint32_t pitch, select;

	__device__ cell_reader(const uint8_t *image, uint32_t corner, uint32_t its_pitch)
	    : row(image + corner / 4 * 4 + fresh_lane() % 4 * 8), pitch(its_pitch),
	      select(0x3210 + 0x1111 * (corner % 4))
	{
	}

	__device__ lane_pixels next()
	{
		const uint32_t *words = (const uint32_t *)row;
		auto eight = [&](uint32_t bytes) {
			return uint2{ __byte_perm(words[0], words[1], bytes),
				      __byte_perm(words[1], words[2], bytes) };
		};

		row += pitch;
		return { eight(select), eight(select + 0x1111) };
	}
};

/* Which of this lane's 8 pixels are among a strip's first `width`. */
__device__ inline uint2 lane_mask(uint32_t width)
{
	const int count = width - fresh_lane() % 4 * 8;

	return { first_bytes(count), first_bytes(count - 4) };
}

__device__ inline uint32_t add_squares(uint32_t sum, uint2 pixels, uint2 mask = { ~0u, ~0u })
{
	return __dp4a(pixels.x & mask.x, pixels.x, __dp4a(pixels.y & mask.y, pixels.y, sum));
}

/* Each group of four lanes has a cell of offsets, 2 wide and ROWS high, and the warp's 8 cells are
 * a tile. Call add_strip(), add_edges() and add_template() for each piece of the template, in any
 * order, and then finish(). A piece is `height` rows of a strip, of which `width` pixels or all are
 * the template's, and lies on `height` + ROWS - 1 rows of the image. The sums hold TILE_MAX_PIXELS
 * of template. */
template <int ROWS>
struct match_tile {
	uint32_t products[ROWS][4] = {};
	/* This lane's quarter. Before finish(), each row but the last has only what it exceeds the
	 * next row by. */
	uint32_t squares[ROWS][2] = {};

	/* Poses 0 to 3 read down from `rows`, in shared memory, and the others up from
	 * `rows[last]`. The last ROWS image rows stay in registers, so one new row of each feeds
	 * ROWS products. Returns this lane's quarter of the piece's squares, which costs nothing if
	 * it is not used. */
	__device__ uint32_t add_strip(cell_reader image, const strip_row *rows, uint32_t last,
				      uint32_t width, uint32_t height)
	{
		const uint32_t lane = fresh_lane(), pose = lane / 4;
		uint32_t address = __cvta_generic_to_shared(rows) +
				   (pose < TURNS ? 0 : last) * sizeof(strip_row) +
				   stored_turn(pose) * STRIP_PIXELS + lane % 4 * 8;
		const int step = (1 - (int)(pose / TURNS * 2)) * (int)sizeof(strip_row);
		uint32_t own = 0;
		lane_pixels window[ROWS];
		auto add_row = [&](uint2 mask) {
			const uint2 posed = *(const uint2 *)__cvta_shared_to_generic(address);

#pragma unroll
			for (int y = 0; y < ROWS; y++) {
				window[y] = y + 1 < ROWS ? window[(y + 1) % ROWS] : image.next();
				multiply_add(products[y], window[y], posed);
			}
			squares[ROWS - 1][0] =
				add_squares(squares[ROWS - 1][0], window[ROWS - 1].even, mask);
			squares[ROWS - 1][1] =
				add_squares(squares[ROWS - 1][1], window[ROWS - 1].odd, mask);
			own = add_squares(own, posed);
			/* The limit only stops multiples of `step` being kept in registers. */
			address = min(address + step, 1u << 31);
		};

		/* ROWS at a time, the window comes full circle and no register moves. Do not leave
		 * this to `#pragma unroll ROWS`: at 5, CUDA 13.0 mishandles the rows left over. */
		auto add_rounds = [&](uint2 mask) {
#pragma unroll 1
			for (; height >= ROWS; height -= ROWS) {
#pragma unroll
				for (int y = 0; y < ROWS; y++)
					add_row(mask);
			}
		};

#pragma unroll
		for (int y = 1; y < ROWS; y++)
			window[y] = image.next();
		if (width >= STRIP_PIXELS)
			add_rounds({ ~0u, ~0u });

		const uint2 inside = lane_mask(width);

		add_rounds(inside);
#pragma unroll 1
		for (; height; height--)
			add_row(inside);
		return own;
	}

	/* What a group's four lanes give must add up to the template's sum of squares. */
	__device__ void add_template(uint32_t own)
	{
		squares[ROWS - 1][0] += own;
		squares[ROWS - 1][1] += own;
	}

	/* One offset down, the piece leaves a row of the image and covers another. */
	__device__ void add_edges(cell_reader top, uint32_t width, uint32_t height)
	{
		const uint2 inside = lane_mask(width);
		cell_reader bottom = top;

		bottom.row += height * bottom.pitch;
#pragma unroll
		for (int y = 0; y < ROWS - 1; y++) {
			const lane_pixels left = top.next(), covered = bottom.next();

			squares[y][0] = add_squares(squares[y][0], left.even, inside) -
					add_squares(0, covered.even, inside);
			squares[y][1] = add_squares(squares[y][1], left.odd, inside) -
					add_squares(0, covered.odd, inside);
		}
	}

	__device__ void finish()
	{
#pragma unroll
		for (int i = 2 * ROWS - 1; i >= 0; i--) {
			uint32_t &sum = squares[i / 2][i % 2];

			sum += __shfl_xor_sync(ALL_LANES, sum, 1);
			sum += __shfl_xor_sync(ALL_LANES, sum, 2);
			sum += i / 2 + 1 < ROWS ? squares[(i / 2 + 1) % ROWS][i % 2] : 0;
		}
	}

	/* This lane's sum `i` in row `y` of the cell. The template's squares are those of pose g,
	 * so it is a true distance only over the whole template. */
	__device__ int32_t distance(int y, int i) const
	{
		return squares[y][i / 2] - 2 * products[y][i];
	}
};

template <class Distance>
struct match_trial {
	Distance distance; /* all ones for none */
	uint32_t pose, x, y;
};

/* The best of this lane's sums, `measure(y, i)`. Its cell starts at `first`, and may hang over
 * the last offsets. */
template <int ROWS, class Distance, class Measure>
__device__ inline match_trial<Distance> best_in_lane(const match_shape &shape, uint2 first,
						     Measure measure)
{
	const auto [left, top] = first;
	const uint32_t pose = fresh_lane() % 4 * 2;
	Distance distances[ROWS][4], least = ~Distance(0);
	uint32_t which = 0;

#pragma unroll
	for (int y = 0; y < ROWS; y++) {
#pragma unroll
		for (int i = 0; i < 4; i++) {
			const bool tried = (shape.poses >> (pose + i % 2) & 1) &
					   (left + i / 2 < shape.columns);

			distances[y][i] = measure(y, i) | -Distance(!tried) |
					  -Distance(top + y >= shape.rows);
			least = distances[y][i] < least ? distances[y][i] : least;
		}
	}
	/* Backwards through the order of ties: pose, then y, then x. */
#pragma unroll
	for (int i = 4 * ROWS - 1; i >= 0; i--) {
		const int odd_pose = i / (2 * ROWS), y = i / 2 % ROWS, x = i % 2;

		which = distances[y][2 * x + odd_pose] == least ? y << 2 | x << 1 | odd_pose
								: which;
	}
	return { least, pose + which % 2, left + which / 2 % 2, top + which / 4 };
}

#endif
