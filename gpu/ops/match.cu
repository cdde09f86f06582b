/* match, equal to reference_match(). Both lanes put pixels in shared memory, give each warp tiles
 * of offsets (match_tile.cuh), and keep the best that each thread has seen. */
#include "gpu/operation.h"
#include "gpu/ops/match_tile.cuh"
#include "gpu/ops/pixels.cuh"

/* More would not fit the 64 registers of a resident block's thread. */
constexpr int BLOCK_TILE_ROWS = 2;

/* A block's shared memory starts with the image and, below it, the template. Tiles that hang over
 * the image's edges read whatever comes next, for offsets that are then ignored. */
struct match_room {
	uint32_t pitch;
	uint32_t pattern, strips; /* in bytes from the start */

	__host__ __device__ explicit match_room(const pixring_job &job)
	{
		uint32_t width =
			job.input.width > job.operand.width ? job.input.width : job.operand.width;

		pitch = (width + CHUNK_BYTES - 1) / CHUNK_BYTES * CHUNK_BYTES;
		pattern = job.input.height * pitch;
		strips = pattern + job.operand.height * pitch;
	}
};

/* One walk fetches both, so that they cross the link at the same time. */
__device__ inline void match_fetch(const pixring_job &job, const match_room &room, uint8_t *shared)
{
	for_each_chunk(
		chunking(room.pitch, job.input.height + job.operand.height),
		[&](chunk at) {
			const bool below = at.y >= job.input.height;
			const pixring_image &image = below ? job.operand : job.input;

			at.y -= below ? job.input.height : 0;
			at.count = min(image.width - min(at.x, image.width), CHUNK_BYTES);
			return load_chunk(image, at);
		},
		[&](const chunk &at, const uint4 &pixels) {
			((uint4 *)shared)[at.index] = pixels;
		});
	__syncthreads();
}

/* Whole warps take tiles by turns. */
__device__ inline void match_by_tiles(match_best &best, const match_shape &shape,
				      const uint8_t *image, uint32_t pitch, const strip_row *strips)
{
	const uint32_t warp = threadIdx.x / WARP, warps = blockDim.x / WARP;
	const uint32_t across = (shape.columns + TILE_COLUMNS - 1) / TILE_COLUMNS;

#pragma unroll 1
	for (uint32_t i = warp; warp < warps; i += warps) {
		const uint32_t left = i % across * TILE_COLUMNS, top = i / across * BLOCK_TILE_ROWS;
		match_tile<BLOCK_TILE_ROWS> tile;

		if (top >= shape.rows)
			break;
#pragma unroll 1
		for (uint32_t x = 0; x < shape.width; x += STRIP_PIXELS) {
			const strip_row *strip = strips + x / STRIP_PIXELS * shape.height;

			tile.add_strip(image + top * pitch + left + x, pitch, strip,
				       strip + shape.height - 1, shape.width - x, shape.height);
		}
		tile.for_each([&](int y, int sum, uint32_t distance) {
			best.consider(shape, distance, tile_pose(sum), left + tile_column(sum),
				      top + y);
		});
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
		best.consider(shape, distance, pose, left, top);
	}
}

/* Fills `strips` from word `first`, every `step` words. */
__device__ inline void fill_strips(strip_row *strips, const match_shape &shape,
				   const uint8_t *pattern, uint32_t stride, uint32_t first,
				   uint32_t step)
{
#pragma unroll 1
	for (uint32_t i = first; i < shape.strips() * shape.height * STRIP_ROW_WORDS; i += step) {
		uint32_t row = i / STRIP_ROW_WORDS;

		((uint32_t *)strips)[i] = strip_word(shape, pattern, stride, row / shape.height,
						     row % shape.height, i % STRIP_ROW_WORDS);
	}
}

__device__ inline int match_block(const pixring_job &job, void *shared, pixring_result &result)
{
	const match_room room(job);
	uint8_t *image = (uint8_t *)shared;
	strip_row *strips = (strip_row *)(image + room.strips);
	match_best best = match_best::none();

	match_fetch(job, room, image);
#pragma unroll 1
	for (int sideways = 0; sideways < 2; sideways++) {
		const match_shape shape(job, sideways);

		if (!shape.poses)
			continue;
		fill_strips(strips, shape, image + room.pattern, room.pitch, threadIdx.x,
			    blockDim.x);
		__syncthreads();
		if (blockDim.x >= WARP)
			match_by_tiles(best, shape, image, room.pitch, strips);
		else
			match_by_trials(best, shape, image, room.pitch, strips);
		__syncthreads();
	}
	best = best_in_block(best, (match_best *)shared);
	if (threadIdx.x == 0)
		best.report(result);
	return 0;
}

#ifndef BLOCK_LANE_ONLY

#include "gpu/ops/grid.cuh"

constexpr uint32_t MATCH_THREADS = 256, MATCH_WARPS = MATCH_THREADS / WARP;
constexpr int GRID_TILE_ROWS = 4;

/* A block searches a patch of offsets, one tile for each warp, a slice of a strip at a time. */
constexpr uint32_t PATCH_ROWS = MATCH_WARPS * GRID_TILE_ROWS, SLICE_ROWS = 64;
constexpr uint32_t PATCH_SUMS = PATCH_ROWS * TILE_COLUMNS * POSES;
constexpr uint32_t SLICE_PITCH = TILE_COLUMNS + STRIP_PIXELS;

/* Enough to keep the largest GPUs evenly busy. It bounds scratch memory too. */
constexpr uint32_t MATCH_BLOCKS = 1024;

/* Where the blocks that share a patch add up their parts of its distances. */
struct patch_totals {
	unsigned long long sums[PATCH_SUMS];
	unsigned long long arrivals;
};

/* The search of one shape. With many patches, each block takes whole ones by turns. With few,
 * `sharers` blocks each take some of the slices of one. */
struct match_search {
	match_shape shape;
	uint32_t across, patches, slices_down, slices;
	uint32_t blocks, sharers;

	match_search(const pixring_job &job, bool sideways) : shape(job, sideways)
	{
		across = (shape.columns + TILE_COLUMNS - 1) / TILE_COLUMNS;
		patches = shape.poses ? across * ((shape.rows + PATCH_ROWS - 1) / PATCH_ROWS) : 0;
		slices_down = (shape.height + SLICE_ROWS - 1) / SLICE_ROWS;
		slices = slices_down * shape.strips();
		blocks = std::min(patches, MATCH_BLOCKS);
		sharers = blocks ? std::min(slices, MATCH_BLOCKS / blocks) : 0;
	}

	size_t strips_bytes() const
	{
		return shape.poses ? shape.strips() * shape.height * sizeof(strip_row) : 0;
	}

	size_t totals_bytes() const
	{
		return sharers > 1 ? patches * sizeof(patch_totals) : 0;
	}
};

/* A thread for each word of the strips, or for several. Clears the totals too. */
static __global__ void __launch_bounds__(MATCH_THREADS)
	match_prepare(const match_shape shape, const pixring_image pattern, strip_row *strips,
		      uint64_t *totals, uint32_t totals_words)
{
	const uint32_t first = blockIdx.x * MATCH_THREADS + threadIdx.x;
	const uint32_t step = gridDim.x * MATCH_THREADS;

	fill_strips(strips, shape, (const uint8_t *)pattern.data, pattern.stride, first, step);
	for (uint32_t i = first; i < totals_words; i += step)
		totals[i] = 0;
}

struct slice_shared {
	strip_row down[SLICE_ROWS], up[SLICE_ROWS];
	uint32_t image[(SLICE_ROWS + PATCH_ROWS - 1) * SLICE_PITCH / 4];
};

/* Copies `rows` rows of a strip, and the pixels that a patch lays them on, from `corner` bytes
 * into the image. Past the image's edges any pixels will do. */
__device__ inline void slice_fetch(slice_shared &slice, const strip_row *down, const strip_row *up,
				   uint32_t rows, const pixring_image &image, uint32_t corner)
{
	const uint32_t *words = (const uint32_t *)image.data;
	const uint32_t last_word = (image.width * image.height - 1) / 4;
	constexpr uint32_t ROW_VECTORS = sizeof(strip_row) / sizeof(uint4),
			   ROW_WORDS = SLICE_PITCH / 4;

#pragma unroll
	for (uint32_t first = 0; first < SLICE_ROWS * ROW_VECTORS; first += MATCH_THREADS) {
		const uint32_t i = first + threadIdx.x;

		if (i < rows * ROW_VECTORS) {
			((uint4 *)slice.down)[i] = __ldg((const uint4 *)down + i);
			((uint4 *)slice.up)[i] = __ldg((const uint4 *)up + i);
		}
	}
#pragma unroll
	for (uint32_t first = 0; first < sizeof(slice.image) / 4; first += MATCH_THREADS) {
		const uint32_t i = first + threadIdx.x;
		const uint32_t byte = corner + i / ROW_WORDS * image.width + i % ROW_WORDS * 4;

		if (i < (rows + PATCH_ROWS - 1) * ROW_WORDS)
			slice.image[i] = __funnelshift_r(
				__ldg(words + min(byte / 4, last_word)),
				__ldg(words + min(byte / 4 + 1, last_word)), byte * 8);
	}
}

using lane_distances = uint64_t[GRID_TILE_ROWS][4];

/* Adds this block's slices to the distances of the patch at `left`, `top`. */
__device__ inline void patch_measure(lane_distances &distances, const match_search &search,
				     const pixring_image &image, const strip_row *strips,
				     uint32_t left, uint32_t top)
{
	__shared__ slice_shared slice;
	const match_shape &shape = search.shape;
	const uint32_t tile_top = threadIdx.x / WARP * GRID_TILE_ROWS;

	for (uint32_t i = blockIdx.y; i < search.slices; i += search.sharers) {
		const uint32_t x = i / search.slices_down * STRIP_PIXELS;
		const uint32_t y = i % search.slices_down * SLICE_ROWS;
		const uint32_t rows = min(shape.height - y, SLICE_ROWS);
		const strip_row *strip = strips + x / STRIP_PIXELS * shape.height;
		match_tile<GRID_TILE_ROWS> tile;

		slice_fetch(slice, strip + y, strip + shape.height - y - rows, rows, image,
			    (top + y) * image.width + left + x);
		__syncthreads();
		if (top + tile_top < shape.rows) {
			tile.add_strip((const uint8_t *)slice.image + tile_top * SLICE_PITCH,
				       SLICE_PITCH, slice.down, slice.up + rows - 1,
				       shape.width - x, rows);
			tile.for_each([&](int row, int sum, int32_t part) {
				distances[row][sum] += part;
			});
		}
		__syncthreads();
	}
}

/* Adds this block's part to the totals. The last block to do so gets the whole, and true. */
__device__ inline bool patch_pool(lane_distances &distances, patch_totals &totals, uint32_t sharers)
{
	unsigned long long *sums = totals.sums + threadIdx.x;

#pragma unroll
	for (int i = 0; i < GRID_TILE_ROWS * 4; i++)
		atomicAdd(sums + i * MATCH_THREADS, distances[i / 4][i % 4]);

	/* [totals] Every sharer's sums land before its arrival, and the last reads them after. */
	__threadfence();
	__syncthreads();
	if (!__syncthreads_or(threadIdx.x == 0 && atomicAdd(&totals.arrivals, 1) == sharers - 1))
		return false;
	__threadfence();

#pragma unroll
	for (int i = 0; i < GRID_TILE_ROWS * 4; i++)
		distances[i / 4][i % 4] = __ldcg(sums + i * MATCH_THREADS);
	return true;
}

/* `blocks` by `sharers` blocks. One in each column leaves the best of its patches in `bests`. */
static __global__ void __launch_bounds__(MATCH_THREADS, 512 / MATCH_THREADS)
	match_patches(const match_search search, const pixring_image image, const strip_row *strips,
		      patch_totals *totals, match_best *bests)
{
	__shared__ match_best slots[MATCH_WARPS];
	match_best best = match_best::none();

	for (uint32_t patch = blockIdx.x; patch < search.patches; patch += search.blocks) {
		const uint32_t left = patch % search.across * TILE_COLUMNS;
		const uint32_t top = patch / search.across * PATCH_ROWS;
		lane_distances distances = {};

		patch_measure(distances, search, image, strips, left, top);
		if (search.sharers > 1 && !patch_pool(distances, totals[patch], search.sharers))
			return;
#pragma unroll
		for (int i = 0; i < GRID_TILE_ROWS * 4; i++)
			best.consider(search.shape, distances[i / 4][i % 4], tile_pose(i % 4),
				      left + tile_column(i % 4),
				      top + threadIdx.x / WARP * GRID_TILE_ROWS + i / 4);
	}
	best = best_in_block(best, slots);
	if (threadIdx.x == 0)
		bests[blockIdx.x] = best;
}

/* One block. */
static __global__ void __launch_bounds__(MATCH_THREADS)
	match_report(const match_best *bests, uint32_t count, pixring_result *result)
{
	__shared__ match_best slots[MATCH_WARPS];
	match_best best = match_best::none();

	for (uint32_t i = threadIdx.x; i < count; i += MATCH_THREADS)
		best.consider(bests[i]);
	best = best_in_block(best, slots);
	if (threadIdx.x == 0)
		best.report(*result);
}

static bool match_fits_block(const pixring_job *job)
{
	const match_room room(*job);
	const size_t overhang = (BLOCK_TILE_ROWS - 1) * room.pitch + SLICE_PITCH;
	const size_t strips = std::max(match_search(*job, false).strips_bytes(),
				       match_search(*job, true).strips_bytes());

	return (uint64_t)room.pitch * (job->input.height + job->operand.height) +
		       std::max(strips, overhang) <=
	       BLOCK_SHARED_BYTES;
}

/* Scratch has the blocks' bests for both shapes, then the strips and the totals of one. */
constexpr size_t BESTS_BYTES = 2 * MATCH_BLOCKS * sizeof(match_best);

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
		match_prepare<<<8 * launch->multiprocessors, MATCH_THREADS, 0, launch->stream>>>(
			search.shape, job.operand, strips, (uint64_t *)totals,
			search.totals_bytes() / sizeof(uint64_t));
		match_patches<<<dim3(search.blocks, search.sharers), MATCH_THREADS, 0,
				launch->stream>>>(search, job.input, strips, (patch_totals *)totals,
						  bests + count);
		count += search.blocks;
	}
	match_report<<<1, MATCH_THREADS, 0, launch->stream>>>(bests, count, launch->result);
	return cudaGetLastError();
}

static const kernel match_kernels[] = {
	{ (const void *)match_prepare, MATCH_THREADS, 0 },
	{ (const void *)match_patches, MATCH_THREADS, 0 },
	{ (const void *)match_report, MATCH_THREADS, 0 },
};

const gpu_operation gpu_match = { match_fits_block, match_scratch_bytes, match_launch,
				  WITH_COUNT(match_kernels) };

#endif
