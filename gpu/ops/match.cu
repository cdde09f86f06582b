/* match, equal to reference_match(). Both lanes put pixels in shared memory, give each warp tiles
 * of offsets (match_tile.cuh), and keep the best. */
#include "gpu/operation.h"
#include "gpu/ops/match_tile.cuh"
#include "gpu/ops/pixels.cuh"

/* More would not fit the 64 registers of a resident block's thread. */
constexpr int BLOCK_TILE_ROWS = 4;

/* The last two are here so that they take no registers from the tiles. */
struct match_shared {
	unsigned long long best; /* the distance above the place */
	match_shape shape;
	uint32_t cells_taken;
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

/* One walk fetches both, so that they cross the link at the same time. */
__device__ inline void match_fetch(const pixring_job &job, const match_room &room, uint8_t *to)
{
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
		});
	__syncthreads();
}

/* Whole warps take 8 cells at a time, in reading order, so a tile may run on from the end of one
 * row of cells to the start of the next. Cells past the last repeat the last row of offsets. */
__device__ inline void match_by_tiles(match_shared &state, const uint8_t *image, uint32_t pitch,
				      const strip_row *strips)
{
	auto &[best, shape, cells_taken] = state;

#pragma unroll 1
	while (threadIdx.x < blockDim.x / WARP * WARP) {
		const uint32_t first = fresh_lane() ? 0 : atomicAdd(&cells_taken, TILE_CELLS);
		const uint32_t cell = __shfl_sync(ALL_LANES, first, 0) + fresh_lane() / 4;
		const uint32_t across = (shape.columns + 1) / 2,
			       top = cell / across * BLOCK_TILE_ROWS;
		const uint32_t corner = min(top, shape.rows - 1) * pitch + cell % across * 2;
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
		tile.finish();

		const auto mine = best_in_lane<BLOCK_TILE_ROWS, uint32_t>(
			shape, corner % pitch, corner / pitch,
			[&](int y, int i) { return tile.distance(y, i); });
		const uint64_t distance = warp_min(mine.distance);
		const uint32_t place = warp_min(
			mine.distance == distance ? small_place(mine.pose, mine.x, mine.y) : ~0u);

		if (fresh_lane() == 0)
			atomicMin(&best, distance << 32 | place);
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
		state.cells_taken = 0;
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

	if (threadIdx.x == 0)
		state.best = ~0ull;
	match_fetch(job, match_room(job), (uint8_t *)shared + match_room::IMAGE);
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

#include "gpu/ops/grid.cuh"

/* Half the usual threads, for twice the registers: taller cells mean fewer loads for a product. */
constexpr uint32_t MATCH_THREADS = 256, MATCH_WARPS = MATCH_THREADS / WARP;
constexpr int GRID_TILE_ROWS = 7;

/* A block searches a patch of offsets, in which each warp has one row of cells. It brings in a
 * slice of one strip at a time, and the tiles' sums hold a run of slices. */
constexpr uint32_t PATCH_COLUMNS = 2 * TILE_CELLS, PATCH_ROWS = MATCH_WARPS * GRID_TILE_ROWS;
constexpr uint32_t SLICE_ROWS = 12 * GRID_TILE_ROWS, SLICE_PITCH = PATCH_COLUMNS + STRIP_PIXELS;
constexpr uint32_t RUN_SLICES = TILE_MAX_PIXELS / (SLICE_ROWS * STRIP_PIXELS);

/* Enough to keep the largest GPUs evenly busy. It bounds scratch memory too. */
constexpr uint32_t MATCH_BLOCKS = 512;

/* Here a distance and a place are too much for one word. */
struct match_best {
	uint64_t distance, place; /* the place orders ties: pose, y and x, 20 bits apart */

	__device__ void consider(const match_best &other)
	{
		if (other.distance < distance ||
		    (other.distance == distance && other.place < place))
			*this = other;
	}

	/* Every lane ends with the best of the warp. */
	__device__ void share()
	{
		for (uint32_t lanes = 1; lanes < WARP; lanes *= 2)
			consider({ __shfl_xor_sync(ALL_LANES, distance, lanes),
				   __shfl_xor_sync(ALL_LANES, place, lanes) });
	}
};

/* Where a patch's distances add up, if they come from several runs or several blocks. */
struct patch_totals {
	unsigned long long sums[GRID_TILE_ROWS][4][MATCH_THREADS];
	uint32_t arrivals;
};

/* The search of one shape. With many patches, each block takes whole ones by turns. With few,
 * `sharers` blocks each take some of the slices of one. */
struct match_search {
	match_shape shape;
	uint32_t across, patches, slices_down, slices;
	uint32_t blocks, sharers;

	match_search(const pixring_job &job, bool sideways) : shape(job, sideways)
	{
		across = divide_up(shape.columns, PATCH_COLUMNS);
		patches = shape.poses ? across * divide_up(shape.rows, PATCH_ROWS) : 0;
		slices_down = divide_up(shape.height, SLICE_ROWS);
		slices = slices_down * shape.strips();
		blocks = std::min(patches, MATCH_BLOCKS);
		sharers = blocks ? std::min(slices, MATCH_BLOCKS / blocks) : 0;
	}

	__host__ __device__ bool needs_totals() const
	{
		return sharers > 1 || slices > RUN_SLICES;
	}

	size_t strips_bytes() const
	{
		return shape.poses ? shape.strips() * shape.height * sizeof(strip_row) : 0;
	}

	size_t totals_bytes() const
	{
		return needs_totals() ? blocks * sizeof(patch_totals) : 0;
	}
};

/* A row of blocks for each strip. Fills the strips, and clears the totals. */
GRID_KERNEL void match_prepare(const match_shape shape, const pixring_image pattern,
			       strip_row *strips, uint64_t *totals, uint32_t totals_words)
{
	const uint32_t rank = blockIdx.x * GRID_THREADS + threadIdx.x,
		       threads = gridDim.x * GRID_THREADS;

	fill_strip(strips, shape, (const uint8_t *)pattern.data, pattern.stride,
		   blockIdx.y * STRIP_PIXELS, rank, threads);
	for (uint32_t i = blockIdx.y * threads + rank; i < totals_words; i += gridDim.y * threads)
		totals[i] = 0;
}

struct slice_shared {
	strip_row rows[2 * SLICE_ROWS]; /* those read downward, then those read upward */
	uint32_t image[(SLICE_ROWS + PATCH_ROWS - 1) * SLICE_PITCH / 4];
};

/* Copies `rows` rows of a strip, and the pixels that a patch lays them on, from `corner` bytes
 * into the image. Past the image's edges any pixels will do. All loads start before any store. */
__device__ inline void slice_fetch(slice_shared &slice, const strip_row *down, const strip_row *up,
				   uint32_t rows, const pixring_image &image, uint32_t corner)
{
	constexpr uint32_t ROW_VECTORS = sizeof(strip_row) / sizeof(uint4),
			   ROW_WORDS = SLICE_PITCH / 4;
	constexpr uint32_t VECTORS = (SLICE_ROWS * ROW_VECTORS - 1) / MATCH_THREADS + 1;
	constexpr uint32_t WORDS = sizeof(slice.image) / 4 / MATCH_THREADS + 1;
	const uint32_t *pixels = (const uint32_t *)image.data;
	const uint32_t last_word = (image.width * image.height - 1) / 4;
	auto item = [](uint32_t i, uint32_t count) {
		return min(i * MATCH_THREADS + threadIdx.x, count - 1);
	};
	const uint32_t vector_count = rows * ROW_VECTORS,
		       word_count = (rows + PATCH_ROWS - 1) * ROW_WORDS;
	uint4 downs[VECTORS], ups[VECTORS];
	uint32_t words[WORDS];

#pragma unroll
	for (uint32_t i = 0; i < VECTORS; i++) {
		downs[i] = __ldg((const uint4 *)down + item(i, vector_count));
		ups[i] = __ldg((const uint4 *)up + item(i, vector_count));
	}
#pragma unroll
	for (uint32_t i = 0; i < WORDS; i++) {
		const uint32_t word = item(i, word_count);
		const uint32_t byte =
			corner + word / ROW_WORDS * image.width + word % ROW_WORDS * 4;

		words[i] = __funnelshift_r(__ldg(pixels + min(byte / 4, last_word)),
					   __ldg(pixels + min(byte / 4 + 1, last_word)), byte * 8);
	}
	__syncthreads(); /* the previous slice is done with */
#pragma unroll
	for (uint32_t i = 0; i < VECTORS; i++) {
		((uint4 *)slice.rows)[item(i, vector_count)] = downs[i];
		((uint4 *)&slice.rows[SLICE_ROWS])[item(i, vector_count)] = ups[i];
	}
#pragma unroll
	for (uint32_t i = 0; i < WORDS; i++)
		slice.image[item(i, word_count)] = words[i];
	__syncthreads();
}

using grid_tile = match_tile<GRID_TILE_ROWS>;

/* This block's slices from `first`, up to a run of them, for the patch at `left`, `top`. */
__device__ inline grid_tile patch_run(const match_search &search, const pixring_image &image,
				      const strip_row *strips, uint32_t left, uint32_t top,
				      uint32_t first)
{
	__shared__ slice_shared slice;
	const match_shape &shape = search.shape;
	const uint32_t cell_top = threadIdx.x / WARP * GRID_TILE_ROWS;
	const uint32_t corner = cell_top * SLICE_PITCH + threadIdx.x % WARP / 4 * 2;
	const uint32_t end = min(first + RUN_SLICES * search.sharers, search.slices);
	grid_tile tile;

#pragma unroll 1
	for (uint32_t i = first; i < end; i += search.sharers) {
		const uint32_t x = i / search.slices_down * STRIP_PIXELS;
		const uint32_t y = i % search.slices_down * SLICE_ROWS;
		const uint32_t rows = min(shape.height - y, SLICE_ROWS);
		const strip_row *strip = strips + x / STRIP_PIXELS * shape.height;

		slice_fetch(slice, strip + y, strip + shape.height - y - rows, rows, image,
			    (top + y) * image.width + left + x);
		if (top + cell_top >= shape.rows)
			continue;

		const cell_reader cell((const uint8_t *)slice.image, corner, SLICE_PITCH);

		tile.add_strip(cell, slice.rows, SLICE_ROWS + rows - 1, shape.width - x, rows);
		tile.add_edges(cell, shape.width - x, rows);
	}
	tile.finish();
	return tile;
}

__device__ inline void totals_add(patch_totals &totals, const grid_tile &tile)
{
#pragma unroll
	for (int y = 0; y < GRID_TILE_ROWS; y++)
#pragma unroll
		for (int i = 0; i < 4; i++)
			atomicAdd(&totals.sums[y][i][threadIdx.x], (int64_t)tile.distance(y, i));
}

/* True in the last of the sharers to call it, which may then take the totals. */
__device__ inline bool totals_complete(patch_totals &totals, uint32_t sharers)
{
	/* [totals] Every sharer's sums land before its arrival, and the last reads them after. */
	__threadfence();
	__syncthreads();

	const bool last = __syncthreads_or(threadIdx.x == 0 &&
					   atomicInc(&totals.arrivals, sharers - 1) == sharers - 1);

	__threadfence();
	return last;
}

/* `blocks` by `sharers` blocks. In each column of them, one leaves its warps' bests in `bests`. */
static __global__ void __launch_bounds__(MATCH_THREADS, 512 / MATCH_THREADS)
	match_patches(const match_search search, const pixring_image image, const strip_row *strips,
		      patch_totals *all_totals, match_best *bests)
{
	patch_totals &totals = all_totals[blockIdx.x];
	match_best best = { ~0ull, ~0ull };

	for (uint32_t patch = blockIdx.x; patch < search.patches; patch += search.blocks) {
		const uint32_t left = patch % search.across * PATCH_COLUMNS;
		const uint32_t top = patch / search.across * PATCH_ROWS;
		auto consider = [&](auto measure) {
			const auto [distance, pose, x, y] =
				best_in_lane<GRID_TILE_ROWS, decltype(measure(0, 0))>(
					search.shape, left + threadIdx.x % WARP / 4 * 2,
					top + threadIdx.x / WARP * GRID_TILE_ROWS, measure);

			if (~distance)
				best.consider(
					{ distance, (uint64_t)pose << 40 | (uint64_t)y << 20 | x });
		};

		for (uint32_t i = blockIdx.y; i < search.slices; i += RUN_SLICES * search.sharers) {
			const grid_tile tile = patch_run(search, image, strips, left, top, i);

			if (search.needs_totals())
				totals_add(totals, tile);
			else
				consider([&](int y, int sum) {
					return (uint32_t)tile.distance(y, sum);
				});
		}
		if (!search.needs_totals())
			continue;
		if (!totals_complete(totals, search.sharers))
			return;
		consider([&](int y, int sum) {
			return atomicExch(&totals.sums[y][sum][threadIdx.x], 0);
		});
	}
	best.share();
	if (threadIdx.x % WARP == 0)
		bests[blockIdx.x * MATCH_WARPS + threadIdx.x / WARP] = best;
}

/* One block. */
GRID_KERNEL void match_report(const match_best *bests, uint32_t count, pixring_result *result)
{
	__shared__ match_best of_warps[GRID_THREADS / WARP];
	match_best best = { ~0ull, ~0ull };

	for (uint32_t i = threadIdx.x; i < count; i += GRID_THREADS)
		best.consider(bests[i]);
	best.share();
	if (threadIdx.x % WARP == 0)
		of_warps[threadIdx.x / WARP] = best;
	__syncthreads();
	best = of_warps[threadIdx.x % (GRID_THREADS / WARP)];
	best.share();
	if (threadIdx.x == 0) {
		result->match.distance = best.distance;
		result->match.pose = best.place >> 40;
		result->match.y = (best.place >> 20) % PIXRING_MAX_SIDE;
		result->match.x = best.place % PIXRING_MAX_SIDE;
	}
}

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
