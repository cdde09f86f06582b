/* The kernels that spread one match over the whole GPU. */
#ifndef GPU_OPS_MATCH_GRID_CUH
#define GPU_OPS_MATCH_GRID_CUH

#include "gpu/ops/grid.cuh"
#include "gpu/ops/match_tile.cuh"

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

		tile.add_template(tile.add_strip(cell, slice.rows, SLICE_ROWS + rows - 1,
						 shape.width - x, rows));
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
					search.shape,
					{ left + threadIdx.x % WARP / 4 * 2,
					  top + threadIdx.x / WARP * GRID_TILE_ROWS },
					measure);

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

#endif
