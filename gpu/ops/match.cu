/* match, equal to reference_match(). Both lanes put pixels in shared memory, give each warp tiles
 * of offsets (match_tile.cuh), and keep the best that each warp has seen. */
#include "gpu/operation.h"
#include "gpu/ops/match_tile.cuh"
#include "gpu/ops/pixels.cuh"

/* More would not fit the 64 registers of a resident block's thread. */
constexpr int BLOCK_TILE_ROWS = 3;

struct match_shared {
	match_best bests[WARP]; /* of each warp, or with no whole warp, of each thread */
	match_shape shape;      /* here, it takes no registers from the tiles */
};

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
__device__ inline void match_by_tiles(match_best &best, const match_shape &shape,
				      const uint8_t *image, uint32_t pitch, const strip_row *strips)
{
	if (threadIdx.x >= blockDim.x / WARP * WARP)
		return;

#pragma unroll 1
	for (uint32_t cell = threadIdx.x / 4;; cell += blockDim.x / WARP * TILE_CELLS) {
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

			tile.add_strip(image, corner + x, pitch, strip, strip + shape.height - 1,
				       shape.width - x, shape.height);
			x += STRIP_PIXELS;
		} while (x < shape.width);
		tile.finish();
		consider_tile<BLOCK_TILE_ROWS>(
			best, shape, corner % pitch, corner / pitch,
			[&](int y, int sum) { return (uint32_t)tile.distance(y, sum); });
	}
}

/* Tensor cores need a whole warp. In a smaller block, threads take single trials by turns. */
__device__ inline void match_by_trials(match_best &best, const match_shape &shape,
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
			best.consider(match_best::at(distance, pose, left, top));
	}
}

/* One thread calls this. */
__device__ inline match_best best_of(const match_best *bests, uint32_t count)
{
	match_best best = bests[0];

#pragma unroll 1
	for (uint32_t i = 1; i < count; i++)
		best.consider(bests[i]);
	return best;
}

__device__ inline int match_block(const pixring_job &job, void *shared, pixring_result &result)
{
	auto &[bests, shape] = *(match_shared *)shared;
	uint8_t *bytes = (uint8_t *)shared, *image = bytes + match_room::IMAGE;

	if (threadIdx.x < WARP)
		bests[threadIdx.x] = match_best::none();
	match_fetch(job, match_room(job), image);
#pragma unroll 1
	for (int sideways = 0; sideways < 2; sideways++) {
		const match_room room(job);
		const match_shape next(job, sideways);
		strip_row *strips = (strip_row *)(bytes + room.strips);

		if (!next.poses)
			continue;
		if (threadIdx.x == 0)
			shape = next;
		fill_strips(strips, next, bytes + room.pattern, room.pitch, threadIdx.x,
			    blockDim.x);
		__syncthreads();
		if (blockDim.x >= WARP)
			match_by_tiles(bests[threadIdx.x / WARP], shape, image, room.pitch, strips);
		else
			match_by_trials(bests[threadIdx.x], shape, image, room.pitch, strips);
		__syncthreads();
	}
	if (threadIdx.x == 0)
		best_of(bests, blockDim.x >= WARP ? blockDim.x / WARP : blockDim.x).report(result);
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

/* Any number of blocks. Fills the strips, and clears the totals. */
GRID_KERNEL void match_prepare(const match_shape shape, const pixring_image pattern,
			       strip_row *strips, uint64_t *totals, uint32_t totals_words)
{
	const uint32_t first = blockIdx.x * GRID_THREADS + threadIdx.x;
	const uint32_t step = gridDim.x * GRID_THREADS;

	fill_strips(strips, shape, (const uint8_t *)pattern.data, pattern.stride, first, step);
	for (uint32_t i = first; i < totals_words; i += step)
		totals[i] = 0;
}

struct slice_shared {
	strip_row down[SLICE_ROWS], up[SLICE_ROWS];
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
		((uint4 *)slice.down)[item(i, vector_count)] = downs[i];
		((uint4 *)slice.up)[item(i, vector_count)] = ups[i];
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
		if (top + cell_top < shape.rows)
			tile.add_strip((const uint8_t *)slice.image, corner, SLICE_PITCH,
				       slice.down, slice.up + rows - 1, shape.width - x, rows);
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
	match_best best = match_best::none();

	for (uint32_t patch = blockIdx.x; patch < search.patches; patch += search.blocks) {
		const uint32_t left = patch % search.across * PATCH_COLUMNS;
		const uint32_t top = patch / search.across * PATCH_ROWS;
		auto consider = [&](auto distance) {
			consider_tile<GRID_TILE_ROWS>(
				best, search.shape, left + threadIdx.x % WARP / 4 * 2,
				top + threadIdx.x / WARP * GRID_TILE_ROWS, distance);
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
	if (threadIdx.x % WARP == 0)
		bests[blockIdx.x * MATCH_WARPS + threadIdx.x / WARP] = best;
}

/* One block. */
GRID_KERNEL void match_report(const match_best *bests, uint32_t count, pixring_result *result)
{
	__shared__ match_best of_warps[GRID_THREADS / WARP];
	match_best best = match_best::none();

	for (uint32_t i = threadIdx.x; i < count; i += GRID_THREADS)
		best.consider(bests[i]);
	warp_consider(best, best);
	if (threadIdx.x % WARP == 0)
		of_warps[threadIdx.x / WARP] = best;
	__syncthreads();
	if (threadIdx.x == 0)
		best_of(of_warps, GRID_THREADS / WARP).report(*result);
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
		match_prepare<<<4 * launch->multiprocessors, GRID_THREADS, 0, launch->stream>>>(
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
