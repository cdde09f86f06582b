/* restore, equal to reference_restore(). A block keeps a piece of the image in shared memory at one
 * bit a pixel, so that each instruction of a sweep works on 32 pixels. A small image is one piece;
 * a large one is cut into pieces that overlap. */
#include "gpu/operation.h"
#include "gpu/ops/pixels.cuh"

/* Four-bit numbers for 32 pixels: `x` has each number's lowest bit and `w` its highest. */
using sliced_numbers = uint4;

/* How many inked neighbours make a pixel ink. The indices are how many of the rows above and below
 * it exist, whether its word is a row's first, a middle one or the last, and its input. */
using ink_thresholds = sliced_numbers[3][3][2];

/* Three planes, with a bit set for ink: the input, the estimate and the next estimate. Each has
 * zeros all round it: a row above, a row below and a word between rows. */
struct bit_planes {
	ink_thresholds &thresholds;
	uint32_t *bits;
	uint32_t width, height, words;
	uint32_t estimate, next; /* where those planes start; the input's starts at 0 */

	__host__ __device__ static constexpr uint32_t plane_words(uint32_t width, uint32_t height)
	{
		return ((width + 31) / 32 + 1) * (height + 2) + 1;
	}

	__host__ __device__ static constexpr uint32_t bytes(uint32_t width, uint32_t height)
	{
		return sizeof(ink_thresholds) + 3 * sizeof(uint32_t) * plane_words(width, height);
	}

	__device__ bit_planes(void *shared, uint32_t its_width, uint32_t its_height)
	    : thresholds(*(ink_thresholds *)shared), bits((uint32_t *)(&thresholds + 1)),
	      width(its_width), height(its_height), words((width + 31) / 32),
	      estimate(plane_words(width, height)), next(2 * estimate)
	{
	}

	__device__ uint32_t *at(uint32_t plane, uint32_t word, uint32_t y) const
	{
		return bits + plane + (y + 1) * (words + 1) + word + 1;
	}

	/* The 16 pixels from `x`, a multiple of 16. */
	__device__ uint16_t &chunk_at(uint32_t plane, uint32_t x, uint32_t y) const
	{
		return ((uint16_t *)at(plane, 0, y))[x / CHUNK_BYTES];
	}
};

/* Paper's cost rises with the inked neighbours, and ink's with the others. Merge the two rising
 * sequences, paper first on ties: paper wins at as many counts as it has among the first
 * `neighbours` + 1 costs. Every sum is rounded just as the definition's is. */
__device__ inline uint32_t ink_threshold(const pixring_params &params, uint32_t neighbours,
					 bool was_ink)
{
	float paper = was_ink ? params.restore.alpha : 0, ink = was_ink ? 0 : params.restore.alpha;
	uint32_t threshold = 0;

#pragma unroll 1
	for (uint32_t i = 0; i <= neighbours; i++) {
		if (paper > ink) {
			ink += params.restore.beta;
		} else {
			paper += params.restore.beta;
			threshold++;
		}
	}
	return threshold;
}

/* Bits past the end of a row get a threshold of 15, and so stay 0. */
__device__ inline sliced_numbers word_thresholds(const pixring_params &params, uint32_t rows,
						 uint32_t word, uint32_t width, bool was_ink)
{
	const uint32_t left = word == 0,
		       right = word == (width - 1) / 32 ? 1u << (width - 1) % 32 : 0;
	const uint32_t inside = 2 * right - 1;
	sliced_numbers sliced = { ~inside, ~inside, ~inside, ~inside };

#pragma unroll 1
	for (uint32_t columns = 1; columns <= 3; columns++) {
		uint32_t threshold = ink_threshold(params, rows * columns - 1, was_ink);
		uint32_t pixels = columns == 1   ? left & right
				  : columns == 2 ? left ^ right
						 : ~(left | right);

		sliced.x |= threshold & 1 ? pixels : 0;
		sliced.y |= threshold & 2 ? pixels : 0;
		sliced.z |= threshold & 4 ? pixels : 0;
		sliced.w |= threshold & 8 ? pixels : 0;
	}
	return sliced;
}

__device__ inline void planes_prepare(const bit_planes &planes, const pixring_params &params)
{
#pragma unroll 1
	for (uint32_t i = threadIdx.x; i < 3 * 3 * 2; i += blockDim.x) {
		uint32_t rows = i / 6, place = i / 2 % 3, was_ink = i % 2;

		planes.thresholds[rows][place][was_ink] =
			word_thresholds(params, rows + 1, place < 2 ? place : planes.words - 1,
					planes.width, was_ink);
	}
#pragma unroll 1
	for (uint32_t i = threadIdx.x; i < 3 * planes.estimate; i += blockDim.x)
		planes.bits[i] = 0;
	__syncthreads();
}

/* Moves bits 0 to 3 to the bottoms of four bytes, and the tops of four bytes to bits 28 to 31. */
constexpr uint32_t SPREAD_BY_SEVENS = 1 | 1 << 7 | 1 << 14 | 1 << 21;

/* Fills the estimate and, if `as_input`, the input's plane too. */
__device__ inline void planes_load(const bit_planes &planes, const pixring_image &image,
				   bool as_input)
{
	auto ink = [](uint32_t four) { return (~four & 0x80808080) * SPREAD_BY_SEVENS >> 28; };

	for_each_chunk_of(image, chunking(image.width, image.height),
			  [&](const chunk &at, const uint4 &pixels) {
				  uint16_t bits = (ink(pixels.x) | ink(pixels.y) << 4 |
						   ink(pixels.z) << 8 | ink(pixels.w) << 12) &
						  ((1 << at.count) - 1);

				  planes.chunk_at(planes.estimate, at.x, at.y) = bits;
				  if (as_input)
					  planes.chunk_at(0, at.x, at.y) = bits;
			  });
	__syncthreads();
}

/* Fills `image` with the part of the estimate that starts at `left`, `top`. */
__device__ inline void planes_store(const bit_planes &planes, const pixring_image &image,
				    uint32_t left, uint32_t top)
{
	const chunking chunks(image.width, image.height);
	auto four = [](uint32_t ink) {
		return ((~ink & 15) * SPREAD_BY_SEVENS & 0x01010101) * 255;
	};

#pragma unroll 1
	for (uint32_t i = threadIdx.x; i < chunks.total; i += blockDim.x) {
		chunk at = chunks[i];
		uint32_t ink = planes.chunk_at(planes.estimate, left + at.x, top + at.y);

		store_chunk(image, at,
			    { four(ink), four(ink >> 4), four(ink >> 8), four(ink >> 12) });
	}
}

__device__ inline uint32_t majority(uint32_t a, uint32_t b, uint32_t c)
{
	return (a & b) | (c & (a | b));
}

/* Two-bit numbers for 32 pixels. */
struct sliced_sum {
	uint32_t ones, twos;
};

__device__ inline sliced_sum sliced_add(uint32_t a, uint32_t b, uint32_t c)
{
	return { a ^ b ^ c, majority(a, b, c) };
}

/* A word of the estimate, and the ink beside each of its pixels, without and with its own. */
struct ink_in_row {
	uint32_t own;
	sliced_sum beside, all;

	__device__ explicit ink_in_row(const uint32_t *word) : own(word[0])
	{
		uint32_t left = __funnelshift_l(word[-1], own, 1);
		uint32_t right = __funnelshift_r(own, word[1], 1);

		beside = sliced_add(left, right, 0);
		all = sliced_add(left, right, own);
	}
};

/* Adds up the inked neighbours, and compares with the threshold from the lowest bit up. */
__device__ inline uint32_t next_ink(sliced_sum above, sliced_sum beside, sliced_sum below,
				    uint32_t input, const sliced_numbers (&thresholds)[2])
{
	const sliced_sum low = sliced_add(above.ones, beside.ones, below.ones);
	const sliced_sum high = sliced_add(above.twos, beside.twos, below.twos);
	const uint32_t carry = low.twos & high.ones;
	const sliced_numbers paper = thresholds[0], ink = thresholds[1];
	uint32_t reached = ~0u;
	auto compare = [&](uint32_t count, uint32_t if_paper, uint32_t if_ink) {
		reached = majority(count, ~((input & if_ink) | (~input & if_paper)), reached);
	};

	compare(low.ones, paper.x, ink.x);
	compare(low.twos ^ high.ones, paper.y, ink.y);
	compare(high.twos ^ carry, paper.z, ink.z);
	compare(high.twos & carry, paper.w, ink.w);
	return reached;
}

/* Sweeps rows `top` to `end` of one column of words, and calls `changed(y)` for each that does. */
template <class Changed>
__device__ inline void sweep_band(const bit_planes &planes, uint32_t word, uint32_t top,
				  uint32_t end, Changed changed)
{
	const uint32_t pitch = planes.words + 1, place = word + 1 == planes.words ? 2 : word > 0;
	uint32_t *input = planes.at(0, word, top);
	ink_in_row above(input + planes.estimate - pitch), here(input + planes.estimate);

#pragma unroll 1
	for (uint32_t y = top; y < end; y++, input += pitch) {
		ink_in_row below(input + planes.estimate + pitch);
		uint32_t ink =
			next_ink(above.all, here.beside, below.all, *input,
				 planes.thresholds[(y > 0) + (y + 1 < planes.height)][place]);

		input[planes.next] = ink;
		if (ink != here.own)
			changed(y);
		above = here;
		here = below;
	}
}

/* Sweeps until nothing changes, or `max_sweeps` times, and returns how many times. Each thread has
 * a band one word wide, and calls `changed(sweep, word, y)` for each word of it that changes. */
template <class Changed>
__device__ inline uint32_t planes_settle(bit_planes &planes, uint32_t max_sweeps, Changed changed)
{
	const uint32_t across = min(planes.words, blockDim.x), down = blockDim.x / across;
	const uint32_t rows = (planes.height + down - 1) / down;
	const uint32_t first_word = threadIdx.x % across, top = threadIdx.x / across * rows;
	const uint32_t end = min(top + rows, planes.height);

#pragma unroll 1
	for (uint32_t sweep = 1;; sweep++) {
		const uint32_t previous = planes.estimate;
		bool any = false;

#pragma unroll 1
		for (uint32_t word = first_word; word < planes.words && top < end; word += across)
			sweep_band(planes, word, top, end, [&](uint32_t y) {
				any = true;
				changed(sweep, word, y);
			});
		planes.estimate = planes.next;
		planes.next = previous;
		if (!__syncthreads_or(any) || sweep == max_sweeps)
			return sweep;
	}
}

__device__ inline int restore_block(const pixring_job &job, void *shared, pixring_result &result)
{
	bit_planes planes(shared, job.input.width, job.input.height);

	planes_prepare(planes, job.params);
	planes_load(planes, job.input, true);

	uint32_t sweeps = planes_settle(planes, job.params.restore.max_sweeps,
					[](uint32_t, uint32_t, uint32_t) {});

	planes_store(planes, job.output, 0, 0);
	if (threadIdx.x == 0)
		result.restore.sweeps = sweeps;
	return 0;
}

#ifndef BLOCK_LANE_ONLY

#include "gpu/ops/grid.cuh"

/* Taller pieces spend less on margins, but leave most of a large GPU idle on a 4K image. */
constexpr uint32_t PIECE_WIDTH = 256, PIECE_HEIGHT = 128;
constexpr uint32_t PIECE_BYTES = bit_planes::bytes(PIECE_WIDTH, PIECE_HEIGHT);

/* A piece is swept as if it were a whole image. What that gets wrong at its edges spreads by a
 * pixel a sweep, so a margin of one word lasts for a round of this many sweeps. */
constexpr uint32_t ROUND_SWEEPS = 32;
constexpr uint32_t KEPT_WIDTH = PIECE_WIDTH - 2 * ROUND_SWEEPS;

struct restore_round {
	pixring_image input, before, after;
	pixring_params params;
	uint32_t done, sweeps; /* in earlier rounds, and in this one */
	uint32_t *last_change; /* the last sweep that has changed a pixel, or 0 */

	__host__ __device__ uint32_t kept_height() const
	{
		return PIECE_HEIGHT - 2 * sweeps;
	}
};

/* Along one axis: the pixels that a block writes, and those that it reads. */
struct piece_extent {
	uint32_t start, size;
	uint32_t kept_start, kept_size; /* within those */

	__device__ piece_extent(uint32_t index, uint32_t kept, uint32_t margin, uint32_t limit)
	{
		kept_start = min(index * kept, margin);
		kept_size = min(kept, limit - index * kept);
		start = index * kept - kept_start;
		size = min(kept_start + kept + margin, limit - start);
	}

	__device__ bool keeps(uint32_t i) const
	{
		return i - kept_start < kept_size;
	}
};

__device__ inline pixring_image image_part(pixring_image image, uint32_t x, uint32_t y,
					   uint32_t width, uint32_t height)
{
	image.data = image_row(&image, y) + x;
	image.width = width;
	image.height = height;
	return image;
}

/* One block for each piece: it takes the piece through a round, and keeps all but the margins. */
GRID_KERNEL void restore_pieces(const restore_round round)
{
	__shared__ uint4 shared[PIECE_BYTES / sizeof(uint4) + 1];
	const piece_extent x(blockIdx.x, KEPT_WIDTH, ROUND_SWEEPS, round.input.width);
	const piece_extent y(blockIdx.y, round.kept_height(), round.sweeps, round.input.height);
	bit_planes planes(shared, x.size, y.size);
	uint32_t last_change = 0;

	/* After a whole round with no change, `before` and `after` both hold the answer. */
	if (*round.last_change + ROUND_SWEEPS < round.done)
		return;

	planes_prepare(planes, round.params);
	planes_load(planes, image_part(round.input, x.start, y.start, x.size, y.size), true);
	if (round.done)
		planes_load(planes, image_part(round.before, x.start, y.start, x.size, y.size),
			    false);

	planes_settle(planes, round.sweeps, [&](uint32_t sweep, uint32_t word, uint32_t row) {
		if (x.keeps(32 * word) && y.keeps(row))
			last_change = round.done + sweep;
	});
	if (last_change)
		atomicMax(round.last_change, last_change);

	planes_store(planes,
		     image_part(round.after, x.start + x.kept_start, y.start + y.kept_start,
				x.kept_size, y.kept_size),
		     x.kept_start, y.kept_start);
}

static __global__ void restore_report(const uint32_t *last_change, uint32_t max_sweeps,
				      pixring_result *result)
{
	result->restore.sweeps = min(*last_change + 1, max_sweeps);
}

static bool restore_fits_block(const pixring_job *job)
{
	return bit_planes::bytes(job->input.width, job->input.height) <= BLOCK_SHARED_BYTES;
}

/* Scratch has `last_change` and then, if there are several rounds, a spare image. */
constexpr size_t SPARE_OFFSET = 256;

static size_t restore_scratch_bytes(const pixring_job *job)
{
	return SPARE_OFFSET +
	       (job->params.restore.max_sweeps > ROUND_SWEEPS ? image_bytes(&job->input) : 0);
}

static cudaError_t restore_launch(const struct launch *launch)
{
	const pixring_job &job = launch->job;
	const uint32_t max_sweeps = job.params.restore.max_sweeps;
	restore_round round = { job.input, job.output, job.output, job.params };

	/* Rounds write the two images by turns, and the last must write the output. */
	(((max_sweeps - 1) / ROUND_SWEEPS) % 2 ? round.after : round.before).data =
		(uint8_t *)launch->scratch + SPARE_OFFSET;
	round.last_change = (uint32_t *)launch->scratch;
	cudaMemsetAsync(round.last_change, 0, sizeof(*round.last_change), launch->stream);

	for (; round.done < max_sweeps; round.done += ROUND_SWEEPS) {
		round.sweeps = std::min(max_sweeps - round.done, ROUND_SWEEPS);

		dim3 pieces(divide_up(job.input.width, KEPT_WIDTH),
			    divide_up(job.input.height, round.kept_height()));

		restore_pieces<<<pieces, GRID_THREADS, 0, launch->stream>>>(round);
		std::swap(round.before, round.after);
	}
	restore_report<<<1, 1, 0, launch->stream>>>(round.last_change, max_sweeps, launch->result);
	return cudaGetLastError();
}

static const kernel restore_kernels[] = {
	LISTED(restore_pieces),
	{ (const void *)restore_report, 1, 0 },
};

const gpu_operation gpu_restore = { restore_fits_block, restore_scratch_bytes, restore_launch,
				    WITH_COUNT(restore_kernels) };

#endif
