/* match, equal to reference_match(). Both lanes put pixels in shared memory, give each warp tiles
 * of offsets (match_tile.cuh), and keep the best. */
#include "gpu/operation.h"
#include "gpu/ops/match_tile.cuh"
#include "gpu/ops/pixels.cuh"

/* More spill from a resident thread's 64 registers once loaded operations are linked in. */
constexpr int BLOCK_TILE_ROWS = 3;

/* All but the first are here so that they take no registers from the tiles. */
struct match_shared {
	unsigned long long best; /* the distance above the place */
	match_shape shape;
	uint32_t template_squares;
	uint32_t across, reciprocal; /* of the cells in a row; 2^31 / across, rounded up */

	/* The first offset of a cell, counted in reading order. */
	__device__ uint2 locate(uint32_t cell) const
	{
		const uint32_t row = __umulhi(2 * cell, reciprocal);

		return { 2 * (cell - row * across), row * BLOCK_TILE_ROWS };
	}
};

/* Orders ties, in any image that fits a block. */
__device__ inline uint32_t small_place(uint32_t pose, uint32_t x, uint32_t y)
{
	return pose << 29 | y << 15 | x;
}

/* A block's shared memory has that, the image, the template below it, and the strips. Cells
 * that hang over the image's edges read whatever comes next, for offsets that are then ignored. */
struct match_room {
	static constexpr uint32_t IMAGE = sizeof(match_shared);
	uint32_t width, pitch;
	uint32_t pattern, strips; /* in bytes from the start */

	__host__ __device__ explicit match_room(const pixring_job &job)
	    : width(job.input.width > job.operand.width ? job.input.width : job.operand.width)
	{
		/* The odd word spreads a column's pixels over the banks. */
		pitch = (width + CHUNK_BYTES - 1) / CHUNK_BYTES * CHUNK_BYTES + 4;
		pattern = IMAGE + job.input.height * pitch;
		strips = (pattern + job.operand.height * pitch + 15) / 16 * 16;
	}
};

/* One walk fetches both, so that they cross the link at the same time. Returns this thread's part
 * of the template's sum of squares. */
__device__ inline uint32_t match_fetch(const pixring_job &job, const match_room &room, uint8_t *to)
{
	uint32_t squares = 0;

	for_each_chunk(
		chunking(room.width, job.input.height + job.operand.height),
		[&](chunk at) {
			const bool below = at.y >= job.input.height;
			const pixring_image &image = below ? job.operand : job.input;

			at.y -= below ? job.input.height : 0;
			at.count = min(image.width - min(at.x, image.width), CHUNK_BYTES);
			return load_chunk(image, at);
		},
		[&](const chunk &at, const uint4 &pixels) {
			uint32_t *words = (uint32_t *)(to + at.y * room.pitch + at.x);

			words[0] = pixels.x;
			words[1] = pixels.y;
			words[2] = pixels.z;
			words[3] = pixels.w;
			if (at.y >= job.input.height)
				squares = add_squares(add_squares(squares, { pixels.x, pixels.y }),
						      { pixels.z, pixels.w });
		});
	__syncthreads();
	return squares;
}

/* Whole warps take 8 cells at a time, in reading order, so a tile may run on from the end of one
 * row of cells to the start of the next. Cells past the last read its pixels, and are ignored. */
__device__ inline void match_by_tiles(match_shared &state, const uint8_t *image, uint32_t pitch,
				      const strip_row *strips)
{
	const match_shape &shape = state.shape;

	if (threadIdx.x >= blockDim.x / WARP * WARP)
		return;
#pragma unroll 1
	for (uint32_t cell = threadIdx.x / 4;; cell += blockDim.x / WARP * TILE_CELLS) {
		const auto [left, top] = state.locate(cell);
		const uint32_t corner = min(top, shape.rows - 1) * pitch + left;
		match_tile<BLOCK_TILE_ROWS> tile;
		uint32_t x = 0;

		if (__all_sync(ALL_LANES, top >= shape.rows))
			return;
#pragma unroll 1
		do {
			const strip_row *strip = strips + x / STRIP_PIXELS * shape.height;

			tile.add_strip({ image, corner + x, pitch }, strip, shape.height - 1,
				       shape.width - x, shape.height);
			x += STRIP_PIXELS;
		} while (x < shape.width);
#pragma unroll 1
		for (x = 0; x < shape.width; x += STRIP_PIXELS)
			tile.add_edges({ image, corner + x, pitch }, shape.width - x, shape.height);
		tile.add_template(fresh_lane() % 4 ? 0 : state.template_squares);
		tile.finish();

		asm volatile("" : "+r"(cell)); /* locate it again, rather than keep two registers */

		const auto mine = best_in_lane<BLOCK_TILE_ROWS, uint32_t>(
			shape, state.locate(cell),
			[&](int y, int i) { return tile.distance(y, i); });
		const uint64_t distance = warp_min(mine.distance);
		const uint32_t place = warp_min(
			mine.distance == distance ? small_place(mine.pose, mine.x, mine.y) : ~0u);

		if (fresh_lane() == 0)
			atomicMin(&state.best, distance << 32 | place);
	}
}

/* Tensor cores need a whole warp. In a smaller block, threads take single trials by turns. */
__device__ inline void match_by_trials(unsigned long long &best, const match_shape &shape,
				       const uint8_t *image, uint32_t pitch,
				       const strip_row *strips)
{
#pragma unroll 1
	for (uint32_t i = threadIdx.x; i < POSES * shape.columns * shape.rows; i += blockDim.x) {
		const uint32_t pose = i % POSES;
		const uint32_t left = i / POSES % shape.columns, top = i / POSES / shape.columns;
		uint32_t distance = 0;

#pragma unroll 1
		for (uint32_t y = 0; y < shape.height; y++) {
			const strip_row *row = strips + (pose < TURNS ? y : shape.height - 1 - y);

#pragma unroll 1
			for (uint32_t x = 0; x < shape.width; x++) {
				int difference =
					image[(top + y) * pitch + left + x] -
					row[x / STRIP_PIXELS * shape.height]
						.turns[stored_turn(pose)][x % STRIP_PIXELS];

				distance += difference * difference;
			}
		}
		if (shape.poses >> pose & 1)
			atomicMin(&best, (uint64_t)distance << 32 | small_place(pose, left, top));
	}
}

__device__ inline void match_one_shape(const pixring_job &job, bool sideways, uint8_t *shared)
{
	const match_room room(job);
	const match_shape shape(job, sideways);
	match_shared &state = *(match_shared *)shared;
	strip_row *strips = (strip_row *)(shared + room.strips);

	if (!shape.poses)
		return;
	if (threadIdx.x == 0) {
		state.shape = shape;
		state.across = (shape.columns + 1) / 2;
		state.reciprocal = INT32_MAX / state.across + 1;
	}
#pragma unroll 1
	for (uint32_t x = 0; x < shape.width; x += STRIP_PIXELS)
		fill_strip(strips, shape, shared + room.pattern, room.pitch, x, threadIdx.x,
			   blockDim.x);
	__syncthreads();
	if (blockDim.x >= WARP)
		match_by_tiles(state, shared + match_room::IMAGE, room.pitch, strips);
	else
		match_by_trials(state.best, shape, shared + match_room::IMAGE, room.pitch, strips);
	__syncthreads();
}

__device__ inline int match_block(const pixring_job &job, void *shared, pixring_result &result)
{
	match_shared &state = *(match_shared *)shared;
	bool sideways = false; /* a counter would take a register */

	if (threadIdx.x == 0) {
		state.best = ~0ull;
		state.template_squares = 0;
	}
	atomicAdd(&state.template_squares,
		  match_fetch(job, match_room(job), (uint8_t *)shared + match_room::IMAGE));
#pragma unroll 1
	do {
		match_one_shape(job, sideways, (uint8_t *)shared);
		sideways = !sideways;
	} while (sideways);
	if (threadIdx.x == 0) {
		const uint32_t place = state.best;

		result.match.distance = state.best >> 32;
		result.match.pose = place >> 29;
		result.match.y = place >> 15 & 0x3fff;
		result.match.x = place & 0x7fff;
	}
	return 0;
}

#ifndef BLOCK_LANE_ONLY

#include "gpu/ops/match_grid.cuh"

static bool match_fits_block(const pixring_job *job)
{
	const match_room room(*job);
	const size_t overhang = (BLOCK_TILE_ROWS - 1) * room.pitch + 2 * STRIP_PIXELS;
	const size_t strips = std::max(match_search(*job, false).strips_bytes(),
				       match_search(*job, true).strips_bytes());

	/* The first test keeps the room's 32-bit sizes from wrapping. */
	return room.pitch <= BLOCK_SHARED_BYTES && job->input.height <= BLOCK_SHARED_BYTES &&
	       room.strips + std::max(strips, overhang) <= BLOCK_SHARED_BYTES;
}

/* Scratch has the warps' bests for both shapes, then the strips and the totals of one. */
constexpr size_t BESTS_BYTES = 2 * MATCH_BLOCKS * MATCH_WARPS * sizeof(match_best);

static size_t match_scratch_bytes(const pixring_job *job)
{
	const match_search upright(*job, false), sideways(*job, true);

	return BESTS_BYTES + std::max(upright.strips_bytes() + upright.totals_bytes(),
				      sideways.strips_bytes() + sideways.totals_bytes());
}

static cudaError_t match_launch(const struct launch *launch)
{
	const pixring_job &job = launch->job;
	match_best *bests = (match_best *)launch->scratch;
	strip_row *strips = (strip_row *)((uint8_t *)launch->scratch + BESTS_BYTES);
	uint32_t count = 0;

	for (bool sideways : { false, true }) {
		const match_search search(job, sideways);
		void *totals = (uint8_t *)strips + search.strips_bytes();

		if (!search.shape.poses)
			continue;

		const uint32_t strip_count = search.shape.strips();
		const dim3 preparers(divide_up(4 * launch->multiprocessors, strip_count),
				     strip_count);

		match_prepare<<<preparers, GRID_THREADS, 0, launch->stream>>>(
			search.shape, job.operand, strips, (uint64_t *)totals,
			search.totals_bytes() / sizeof(uint64_t));
		match_patches<<<dim3(search.blocks, search.sharers), MATCH_THREADS, 0,
				launch->stream>>>(search, job.input, strips, (patch_totals *)totals,
						  bests + count);
		count += search.blocks * MATCH_WARPS;
	}
	match_report<<<1, GRID_THREADS, 0, launch->stream>>>(bests, count, launch->result);
	return cudaGetLastError();
}

static const kernel match_kernels[] = {
	LISTED(match_prepare),
	{ (const void *)match_patches, MATCH_THREADS, 0 },
	LISTED(match_report),
};

const gpu_operation gpu_match = { match_fits_block, match_scratch_bytes, match_launch,
				  WITH_COUNT(match_kernels) };

#endif
