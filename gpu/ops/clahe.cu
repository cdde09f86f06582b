/* clahe: count each tile, turn its counts into a table, and blend four tables for each pixel.
 * Both lanes are made of those three steps. Equals reference_clahe(), which also clamps; but
 * rounding errors stay far too small to carry a result past the top value. */
#include "gpu/operation.h"
#include "gpu/ops/values.cuh"
#include "gpu/ops/warp.cuh"

/* The tiles whose centres lie on either side of a pixel, and the second one's weight. */
struct tile_pair {
	uint32_t first, second;
	float weight;
};

/* How one axis is cut into tiles. */
struct tile_axis {
	uint32_t tiles, side;
	float reciprocal;

	__host__ __device__ tile_axis(uint32_t pixels, uint32_t its_tiles, bool padded)
	    : tiles(its_tiles), side(pixels / tiles + padded), reciprocal(1.0f / (float)side)
	{
	}

	__host__ __device__ tile_pair around(uint32_t position) const
	{
		const float u = (float)position * reciprocal - 0.5f;
		const int k = (int)floorf(u), last = tiles - 1;

		return { (uint32_t)min(max(k, 0), last), (uint32_t)min(k + 1, last), u - (float)k };
	}
};

struct tiling {
	bool padded;
	tile_axis across, down;
	uint32_t area, top, limit;
	float scale;

	__host__ __device__ tiling(const pixring_job &job)
	    : padded(job.input.width % job.params.clahe.columns ||
		     job.input.height % job.params.clahe.rows),
	      across(job.input.width, job.params.clahe.columns, padded),
	      down(job.input.height, job.params.clahe.rows, padded), area(across.side * down.side),
	      top(top_value(job.input)), scale((float)top / (float)area)
	{
		const double clip = job.params.clahe.clip;

		limit = clip > 0 ? max((uint32_t)((uint64_t)(clip * area) >> job.input.bits), 1u)
				 : area;
	}
};

/* Padding mirrors the image without repeating its edge, as often as it takes. */
__device__ inline uint32_t clahe_mirror(int position, int last)
{
#pragma unroll 1
	while (position > last)
		position = last ? abs(2 * last - position) : 0;
	return position;
}

/* For dividends under 2^20, and quicker than an integer division. The half keeps the true
 * quotient further from any integer than the rounding errors reach. */
__device__ inline uint32_t small_quotient(uint32_t dividend, uint32_t divisor)
{
	return __fdividef((float)dividend + 0.5f, (float)divisor);
}

/* A team covers a tile as a rectangle of threads, and this is one thread's place in it. Those left
 * over get a place outside the tile. */
struct seat {
	uint32_t width, height, x, y;

	template <class Team>
	__device__ seat(const Team &team, const tiling &tiles)
	    : width(min(team.size, tiles.across.side)), height(small_quotient(team.size, width)),
	      y(small_quotient(team.rank, width))
	{
		x = y < height ? team.rank - y * width : tiles.across.side;
	}
};

/* Calls `count(v)` for this thread's pixels in a tile's rows from `begin` to before `end`. */
template <class Value, class Count>
__device__ inline void clahe_count(const pixring_image &image, const tiling &tiles, const seat &me,
				   uint32_t tile, uint32_t begin, uint32_t end, Count count)
{
	constexpr uint32_t IN_FLIGHT = 6; /* loads; more would spill the resident kernel */
	const uint32_t tile_row = small_quotient(tile, tiles.across.tiles);
	const uint32_t left = (tile - tile_row * tiles.across.tiles) * tiles.across.side;
	const uint32_t top = tile_row * tiles.down.side, inside = min(top + end, image.height);

#pragma unroll 1
	for (uint32_t x = me.x; x < tiles.across.side; x += me.width) {
		const uint32_t column = clahe_mirror(left + x, image.width - 1);
		uint32_t y = top + begin + me.y;
		const uint8_t *next = (const uint8_t *)&pixring_row<Value>(image, y)[column];

#pragma unroll 1
		while (y < inside) {
			uint32_t loaded[IN_FLIGHT] = {}; /* or they keep their registers for good */

#pragma unroll
			for (uint32_t i = 0; i < IN_FLIGHT && y + i * me.height < inside; i++) {
				loaded[i] = *(const Value *)next;
				next += (uint64_t)me.height * image.stride;
			}
#pragma unroll
			for (uint32_t i = 0; i < IN_FLIGHT && y < inside; i++, y += me.height)
				count(at_most<Value>(tiles.top, loaded[i]));
		}
#pragma unroll 1
		for (; y < top + end; y += me.height) {
			const Value *row =
				pixring_row<Value>(image, clahe_mirror(y, image.height - 1));

			count(at_most<Value>(tiles.top, row[column]));
		}
	}
}

/* A team turns one tile's counts into its table, and leaves them 0. Each thread has a stretch of
 * the bins. What the limit cuts off is the area less what it keeps, so one sum across the team
 * gives both that and the running count at which each stretch starts. */
template <class Value, class Team>
__device__ inline void clahe_fill_table(const Team &team, const tiling &tiles, uint32_t *counts,
					Value *table)
{
	struct alignas(4 * sizeof(Value)) four_entries {
		Value a, b, c, d;
	};
	const uint32_t bins = sizeof(Value) == 1 ? 256 : tiles.top + 1;
	const uint32_t stretch = bins / team.size, begin = team.rank * stretch;
	auto kept = [&](uint32_t count) { return min(count, tiles.limit); };
	uint32_t mine = 0, all;

#pragma unroll 2
	for (uint32_t i = 0; i < stretch; i += 4) {
		const uint4 four = *(const uint4 *)&counts[begin + i];

		mine += kept(four.x) + kept(four.y) + kept(four.z) + kept(four.w);
	}

	uint32_t cumulative = team.sum_before(mine, all);
	/* Every bin gains `share`, and the `odd` bins that are `gap` apart gain 1 more. */
	const uint32_t share = (tiles.area - all) / bins, odd = (tiles.area - all) % bins;
	const uint32_t gap = small_quotient(bins, max(odd, 1u));
	const uint32_t odd_before = min(small_quotient(begin + gap - 1, gap), odd);
	uint32_t next_odd = odd_before * gap;
	auto entry = [&](uint32_t v, uint32_t count) {
		const bool gains = v == next_odd && v < odd * gap;

		next_odd += gains ? gap : 0;
		cumulative += kept(count) + share + gains;
		return (Value)__float2uint_rn((float)cumulative * tiles.scale);
	};

	cumulative += begin * share + odd_before;
#pragma unroll 2
	for (uint32_t i = 0, v = begin; i < stretch; i += 4, v += 4) {
		const uint4 four = *(const uint4 *)&counts[v];

		*(uint4 *)&counts[v] = make_uint4(0, 0, 0, 0);
		*(four_entries *)&table[v] = { entry(v, four.x), entry(v + 1, four.y),
					       entry(v + 2, four.z), entry(v + 3, four.w) };
	}
}

/* The output for one chunk. `tables` start with those of tile row `first_row`. */
template <class Value>
__device__ inline uint4 clahe_blend(const tiling &tiles, const Value *tables, uint32_t first_row,
				    const chunk &at, const uint4 &pixels)
{
	const uint32_t bins = sizeof(Value) == 1 ? 256 : tiles.top + 1;
	const tile_pair rows = tiles.down.around(at.y);
	const uint32_t upper = (rows.first - first_row) * tiles.across.tiles * bins;
	const uint32_t lower = (rows.second - first_row) * tiles.across.tiles * bins;

	return map_values<Value>(pixels, [&](uint32_t i, uint32_t v) {
		const tile_pair columns = tiles.across.around(at.x / sizeof(Value) + i);
		const uint32_t left = columns.first * bins + at_most<Value>(tiles.top, v);
		const uint32_t right = columns.second * bins + at_most<Value>(tiles.top, v);
		auto along = [&](uint32_t row) {
			return (float)tables[row + left] * (1.0f - columns.weight) +
			       (float)tables[row + right] * columns.weight;
		};

		return __float2uint_rn(along(upper) * (1.0f - rows.weight) +
				       along(lower) * rows.weight);
	});
}

/* In the block lane a tile's team is a warp, or thread 0 when there is no whole warp. */
struct warp_team {
	static constexpr uint32_t size = WARP;
	const uint32_t rank = fresh_lane();

	__device__ void sync() const
	{
		__syncwarp();
	}

	__device__ uint32_t sum_before(uint32_t value, uint32_t &total) const
	{
		total = warp_sum(value);
		return warp_running_sum(value) - value;
	}
};

struct lone_thread {
	static constexpr uint32_t size = 1, rank = 0;

	__device__ void sync() const
	{
	}

	__device__ uint32_t sum_before(uint32_t value, uint32_t &total) const
	{
		total = value;
		return 0;
	}
};

/* Each of the block's first `teams` takes a tile at a time, and has its own 256 `counts`. */
template <class Team>
__device__ inline void clahe_make_tables(const pixring_image &image, const tiling &tiles,
					 uint32_t teams, uint32_t *counts, uint8_t *tables)
{
	const Team team;
	const seat me(team, tiles);
	const uint32_t number = threadIdx.x / team.size;

	if (number >= teams)
		return;
	counts += number * 256;
#pragma unroll 1
	for (uint32_t tile = number; tile < tiles.across.tiles * tiles.down.tiles; tile += teams) {
		clahe_count<uint8_t>(image, tiles, me, tile, 0, tiles.down.side,
				     [&](uint32_t v) { atomicAdd(&counts[v], 1); });
		team.sync();
		clahe_fill_table(team, tiles, counts, tables + tile * 256);
		team.sync();
	}
}

constexpr uint32_t CLAHE_COUNTS_BYTES = 256 * sizeof(uint32_t);
/* For the tables and a copy of the image. The rest keeps at least four teams at work. */
constexpr uint32_t CLAHE_ROOM_BYTES = BLOCK_SHARED_BYTES - 4 * CLAHE_COUNTS_BYTES;
/* As much of an image as the L1 cache keeps beside shared memory. */
constexpr uint32_t CLAHE_CACHED_CHUNKS = 16384 / CHUNK_BYTES;

/* Shared memory holds every table, then the image if it fits, then each team's counts. An image
 * that fits only the cache is fetched all the same, and dropped where the tables will be: one trip
 * over the link then serves every tile. */
__device__ inline int clahe_block(const pixring_job &job, void *shared, pixring_result &)
{
	const chunking chunks(job.input.width, job.input.height);
	const uint32_t tables_bytes = job.params.clahe.columns * job.params.clahe.rows * 256;
	const bool fits = chunks.total <= (CLAHE_ROOM_BYTES - tables_bytes) / CHUNK_BYTES;
	const uint32_t copied = fits ? chunks.total : 0;
	const uint32_t fetched = fits || chunks.total <= CLAHE_CACHED_CHUNKS ? chunks.total : 0;
	auto load = [&](const chunk &at) { return load_chunk(job.input, at); };
	/* This crosses the link while the divisions below are done. */
	const uint4 first = threadIdx.x < fetched ? load(chunks[threadIdx.x]) : uint4{};

	const tiling tiles(job);
	const uint32_t left_bytes = BLOCK_SHARED_BYTES - tables_bytes - copied * CHUNK_BYTES;
	const uint32_t teams = min(max(blockDim.x / WARP, 1u), left_bytes / CLAHE_COUNTS_BYTES);
	uint8_t *tables = (uint8_t *)shared;
	uint4 *copy = (uint4 *)(tables + tables_bytes);
	uint32_t *counts = (uint32_t *)(copy + copied);
	pixring_image image = job.input;

#pragma unroll 1
	for (uint32_t i = threadIdx.x; i < teams * 256 / 4; i += blockDim.x)
		((uint4 *)counts)[i] = make_uint4(0, 0, 0, 0);
	if (fetched)
		for_each_chunk(
			chunks,
			[&](const chunk &at) { return at.index == threadIdx.x ? first : load(at); },
			[&](const chunk &at, const uint4 &pixels) {
				*(fits ? &copy[at.index] : (uint4 *)tables) = pixels;
			});
	if (fits) {
		image.data = copy;
		image.stride = chunks.per_row * CHUNK_BYTES;
	}
	__syncthreads();

	if (blockDim.x >= WARP)
		clahe_make_tables<warp_team>(image, tiles, teams, counts, tables);
	else
		clahe_make_tables<lone_thread>(image, tiles, teams, counts, tables);
	__syncthreads();

	for_each_chunk_of(image, chunks, [&](const chunk &at, const uint4 &pixels) {
		store_chunk(job.output, at, clahe_blend(tiles, tables, 0, at, pixels));
	});
	return 0;
}

#ifndef BLOCK_LANE_ONLY
#include "gpu/ops/tally.cuh"

/* A block for each tile from `first_tile` on (x), and each of its stretches of rows (y). */
template <class Value>
GRID_KERNEL void clahe_count_tiles(pixring_image image, tiling tiles, uint32_t first_tile,
				   uint32_t *counts)
{
	const uint32_t bins = sizeof(Value) == 1 ? 256 : tiles.top + 1;
	const uint32_t tile = blockIdx.x, part = (tiles.down.side + gridDim.y - 1) / gridDim.y;
	const uint32_t begin = blockIdx.y * part, end = min(begin + part, tiles.down.side);

	tally(counts + tile * bins, bins, [&](auto count) {
		clahe_count<Value>(image, tiles, seat(block_team(), tiles), first_tile + tile,
				   begin, end, count);
	});
}

/* A block for each tile. */
template <class Value>
GRID_KERNEL void clahe_fill_tables(tiling tiles, uint32_t *counts, Value *tables)
{
	const uint32_t first = blockIdx.x * (tiles.top + 1);

	clahe_fill_table(block_team(), tiles, counts + first, tables + first);
}

/* A thread for each chunk from number `begin` to before `end`. */
template <class Value>
GRID_KERNEL void clahe_blend_rows(pixring_job job, tiling tiles, const Value *tables,
				  uint32_t first_row, uint32_t begin, uint32_t end)
{
	const uint32_t index = begin + blockIdx.x * GRID_THREADS + threadIdx.x;

	if (index < end) {
		const chunk at = chunking(job.input.stride, job.input.height)[index];

		store_chunk(job.output, at,
			    clahe_blend(tiles, tables, first_row, at, load_chunk(job.input, at)));
	}
}

/* How many rows of tiles have counts and tables at once. At 16 bits the finest grid would need
 * 24 GiB for all of its rows; this limit gives it four of them, in 384 MiB. */
static uint32_t band_rows(const pixring_job &job)
{
	constexpr uint32_t MAX_COUNTERS = 1 << 26;

	return min(job.params.clahe.rows,
		   (MAX_COUNTERS >> job.input.bits) / job.params.clahe.columns);
}

static size_t band_counters(const pixring_job &job)
{
	return (size_t)band_rows(job) * job.params.clahe.columns << job.input.bits;
}

static size_t clahe_scratch_bytes(const pixring_job *job)
{
	return band_counters(*job) * (sizeof(uint32_t) + PIXRING_TYPE_BYTES(job->input.type));
}

/* The first row of pixels that needs a tile row from `end_row` on, or else the height. */
static uint32_t band_end_y(const tile_axis &down, uint32_t end_row, uint32_t height)
{
	uint32_t y = end_row == down.tiles ? height : min((end_row - 1) * down.side, height);

	while (y < height && down.around(y).second < end_row)
		y++;
	return y;
}

/* Pixels lie between two rows of tiles, so each band starts with the last row of the one before. */
template <class Value>
static void queue_bands(const launch *launch)
{
	const pixring_job &job = launch->job;
	const tiling tiles(job);
	const uint32_t columns = tiles.across.tiles,
		       per_row = divide_up(job.input.stride, CHUNK_BYTES);
	const uint32_t table_threads = min((tiles.top + 1) / 8, GRID_THREADS);
	uint32_t *counts = (uint32_t *)launch->scratch;
	Value *tables = (Value *)(counts + band_counters(job));
	cudaStream_t stream = launch->stream;

	tally_queue_clear(launch, counts, band_counters(job));
	for (uint32_t row = 0, y = 0; y < job.input.height; row += band_rows(job) - 1) {
		const uint32_t end_row = min(row + band_rows(job), tiles.down.tiles);
		const uint32_t end_y = band_end_y(tiles.down, end_row, job.input.height);
		const uint32_t count = (end_row - row) * columns;
		const uint32_t blocks = blocks_for(launch, (uint64_t)count * tiles.area);
		const uint32_t parts = min(max(blocks / count, 1u), tiles.down.side);

		clahe_count_tiles<Value><<<dim3(count, parts), GRID_THREADS, 0, stream>>>(
			job.input, tiles, row * columns, counts);
		clahe_fill_tables<<<count, table_threads, 0, stream>>>(tiles, counts, tables);
		clahe_blend_rows<<<divide_up((end_y - y) * per_row, GRID_THREADS), GRID_THREADS, 0,
				   stream>>>(job, tiles, tables, row, y * per_row, end_y * per_row);
		y = end_y;
	}
}

static cudaError_t clahe_launch(const launch *launch)
{
	if (has_8_bits(&launch->job))
		queue_bands<uint8_t>(launch);
	else
		queue_bands<uint16_t>(launch);
	return cudaGetLastError();
}

static bool clahe_fits_block(const pixring_job *job)
{
	return has_8_bits(job) &&
	       job->params.clahe.columns * job->params.clahe.rows * 256 <= CLAHE_ROOM_BYTES;
}

static const kernel kernels[] = {
	LISTED(tally_clear),
	LISTED(clahe_count_tiles<uint8_t>),
	LISTED(clahe_fill_tables<uint8_t>),
	LISTED(clahe_blend_rows<uint8_t>),
	LISTED(clahe_count_tiles<uint16_t>),
	LISTED(clahe_fill_tables<uint16_t>),
	LISTED(clahe_blend_rows<uint16_t>),
};

const gpu_operation gpu_clahe = { clahe_fits_block, clahe_scratch_bytes, clahe_launch,
				  WITH_COUNT(kernels), WRITES_ONCE };
#endif
