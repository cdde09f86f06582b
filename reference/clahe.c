/* Contrast-limited adaptive histogram equalization, rounded step by step as OpenCV's CLAHE is. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "reference/values.h"

/* Where a column or row lies between the centres of two tiles. */
struct between {
	uint32_t first, second;
	float first_weight, second_weight;
};

struct clahe {
	double clip;
	uint32_t columns, rows;
	uint32_t tile_width, tile_height;
	uint32_t tones;
	uint16_t *padded;       /* a private copy of the image, a whole number of tiles each way */
	uint32_t *counts;       /* of one tile */
	uint16_t *tables;       /* of two rows of tiles: a whole grid's could take 8 GiB */
	struct between *across; /* for each column of pixels */
};

static size_t padded_width(const struct clahe *clahe)
{
	return (size_t)clahe->columns * clahe->tile_width;
}

static uint16_t *tile_table(const struct clahe *clahe, uint32_t column, uint32_t row)
{
	return clahe->tables + ((size_t)(row % 2) * clahe->columns + column) * clahe->tones;
}

/* 0 1 2 3 2 1 0 1 ... for a length of 4. */
static uint32_t mirror(uint32_t index, uint32_t length)
{
	if (index < length)
		return index;
	if (length == 1)
		return 0;

	uint32_t period = 2 * length - 2, phase = index % period;

	return phase < length ? phase : period - phase;
}

static void pad(const struct clahe *clahe, struct view in)
{
	uint16_t *next = clahe->padded;

	for (uint32_t y = 0; y < clahe->rows * clahe->tile_height; y++) {
		uint32_t from_y = mirror(y, in.height);

		for (uint32_t x = 0; x < padded_width(clahe); x++)
			*next++ = (uint16_t)tone_get(in, mirror(x, in.width), from_y);
	}
}

/* Cuts every count down to `limit`, and deals what was cut out evenly among all tones. */
static void clip_counts(uint32_t *counts, uint32_t tones, uint32_t limit)
{
	uint32_t excess = 0;

	for (uint32_t tone = 0; tone < tones; tone++) {
		if (counts[tone] > limit) {
			excess += counts[tone] - limit;
			counts[tone] = limit;
		}
	}

	uint32_t share = excess / tones, rest = excess % tones;

	for (uint32_t tone = 0; tone < tones; tone++)
		counts[tone] += share;
	for (size_t j = 0; j < rest; j++)
		counts[j * (tones / rest)]++;
}

static void make_table(const struct clahe *clahe, uint32_t column, uint32_t row)
{
	uint32_t area = clahe->tile_width * clahe->tile_height, white = clahe->tones - 1;
	const uint16_t *tile = clahe->padded + padded_width(clahe) * row * clahe->tile_height +
			       (size_t)column * clahe->tile_width;

	memset(clahe->counts, 0, clahe->tones * sizeof(*clahe->counts));
	for (uint32_t y = 0; y < clahe->tile_height; y++)
		for (uint32_t x = 0; x < clahe->tile_width; x++)
			clahe->counts[tile[y * padded_width(clahe) + x]]++;
	if (clahe->clip > 0)
		clip_counts(clahe->counts, clahe->tones,
			    (uint32_t)fmax(1, clahe->clip * area / clahe->tones));

	uint16_t *table = tile_table(clahe, column, row);
	float scale = (float)white / (float)area;
	uint32_t cumulative = 0;

	for (uint32_t tone = 0; tone <= white; tone++) {
		cumulative += clahe->counts[tone];
		table[tone] = (uint16_t)tone_round((float)cumulative * scale, white);
	}
}

static struct between locate(uint32_t position, uint32_t tile_length, uint32_t tiles)
{
	float u = (float)position * (1.0f / (float)tile_length) - 0.5f;
	float k = floorf(u), p = u - k;

	return (struct between){ .first = (uint32_t)fmaxf(k, 0),
				 .second = (uint32_t)fminf(k + 1, (float)(tiles - 1)),
				 .first_weight = 1 - p,
				 .second_weight = p };
}

static float blend(struct between place, float first, float second)
{
	return first * place.first_weight + second * place.second_weight;
}

static float blend_across(const struct clahe *clahe, uint32_t x, uint32_t row, uint32_t tone)
{
	struct between place = clahe->across[x];

	return blend(place, tile_table(clahe, place.first, row)[tone],
		     tile_table(clahe, place.second, row)[tone]);
}

static void interpolate(const struct clahe *clahe, struct view out)
{
	uint32_t rows_made = 0;

	for (uint32_t x = 0; x < out.width; x++)
		clahe->across[x] = locate(x, clahe->tile_width, clahe->columns);

	for (uint32_t y = 0; y < out.height; y++) {
		struct between down = locate(y, clahe->tile_height, clahe->rows);

		for (; rows_made <= down.second; rows_made++)
			for (uint32_t column = 0; column < clahe->columns; column++)
				make_table(clahe, column, rows_made);

		for (uint32_t x = 0; x < out.width; x++) {
			uint32_t tone = clahe->padded[y * padded_width(clahe) + x];
			float mixed = blend(down, blend_across(clahe, x, down.first, tone),
					    blend_across(clahe, x, down.second, tone));

			value_set(out, x, y, tone_round(mixed, clahe->tones - 1));
		}
	}
}

int reference_clahe(struct view in, struct view out, double clip, uint32_t columns, uint32_t rows)
{
	/* If either side needs padding both get it, even one that divides: as in OpenCV. */
	bool padding = in.width % columns || in.height % rows;
	struct clahe clahe = { .clip = clip,
			       .columns = columns,
			       .rows = rows,
			       .tile_width = in.width / columns + padding,
			       .tile_height = in.height / rows + padding,
			       .tones = tone_white(in) + 1 };
	int status = -ENOMEM;

	clahe.padded = calloc(padded_width(&clahe) * rows * clahe.tile_height, sizeof(uint16_t));
	clahe.counts = calloc(clahe.tones, sizeof(*clahe.counts));
	clahe.tables = calloc((size_t)2 * columns * clahe.tones, sizeof(*clahe.tables));
	clahe.across = calloc(in.width, sizeof(*clahe.across));
	if (clahe.padded && clahe.counts && clahe.tables && clahe.across) {
		pad(&clahe, in);
		interpolate(&clahe, out);
		status = 0;
	}
	free(clahe.padded);
	free(clahe.counts);
	free(clahe.tables);
	free(clahe.across);
	return status;
}
