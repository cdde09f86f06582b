#include <inttypes.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "producers/tool/commands.h"
#include "producers/tool/options.h"
#include "producers/tool/say.h"
#include "shm/image.h"

#define BARS 16 /* a channel fits a terminal's screen */

struct histogram {
	uint32_t *counts;
	uint32_t channels, bins;
	uint64_t range;
};

static const char *channel_name(const struct histogram *histogram, uint32_t channel)
{
	static const char *const grey[] = { "grey", "alpha" };
	static const char *const colour[] = { "red", "green", "blue", "alpha" };

	return histogram->channels <= 2 ? grey[channel] : colour[channel];
}

static uint32_t count_of(const struct histogram *histogram, uint32_t channel, uint32_t bin)
{
	return histogram->counts[channel * histogram->bins + bin];
}

static void print_json(const struct histogram *histogram)
{
	printf("{\"counts\": [");
	for (uint32_t channel = 0; channel < histogram->channels; channel++) {
		printf(channel ? ", [" : "[");
		for (uint32_t bin = 0; bin < histogram->bins; bin++)
			printf(bin ? ", %u" : "%u", count_of(histogram, channel, bin));
		printf("]");
	}
	printf("]}\n");
}

static void print_csv(const struct histogram *histogram)
{
	printf("bin");
	for (uint32_t channel = 0; channel < histogram->channels; channel++)
		printf(",%s", channel_name(histogram, channel));
	for (uint32_t bin = 0; bin < histogram->bins; bin++) {
		printf("\n%u", bin);
		for (uint32_t channel = 0; channel < histogram->channels; channel++)
			printf(",%u", count_of(histogram, channel, bin));
	}
	printf("\n");
}

/* The lowest value that falls in this bin or a later one. */
static uint64_t first_value(const struct histogram *histogram, uint32_t bin)
{
	return howmany(bin * histogram->range, histogram->bins);
}

static int digits(uint64_t number)
{
	return snprintf(NULL, 0, "%" PRIu64, number);
}

/* A line has a bin's values, its count and its bar. Only an empty bin has no bar. */
static void draw_channel(const struct histogram *histogram, uint32_t channel, int columns)
{
	uint32_t most = 1;

	for (uint32_t bin = 0; bin < histogram->bins; bin++)
		most = MAX(most, count_of(histogram, channel, bin));

	int value_digits = digits(histogram->range - 1), count_digits = digits(most);
	uint64_t longest = MAX(columns - 2 * value_digits - count_digits - 6, 1);

	printf("%s%s\n", channel ? "\n" : "", channel_name(histogram, channel));
	for (uint32_t bin = 0; bin < histogram->bins; bin++) {
		uint64_t first = first_value(histogram, bin), end = first_value(histogram, bin + 1);
		uint32_t count = count_of(histogram, channel, bin);

		if (first == end)
			continue;
		printf("%*" PRIu64 "..%-*" PRIu64 "  %*u ", value_digits, first, value_digits,
		       end - 1, count_digits, count);
		for (uint64_t length = howmany(count * longest, most); length--;)
			putchar('#');
		putchar('\n');
	}
}

static void draw_bars(const struct histogram *histogram)
{
	struct winsize window = { 0 };

	ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
	for (uint32_t channel = 0; channel < histogram->channels; channel++)
		draw_channel(histogram, channel, window.ws_col ? window.ws_col : 80);
}

static bool count_and_print(struct task *task, struct pixring_image image)
{
	bool bars = !options.json && isatty(STDOUT_FILENO);
	struct histogram histogram = {
		.channels = image.channels,
		.bins = options.bins ? options.bins : (bars ? BARS : 256),
		.range = options.range ? options.range : 1u << image.bits,
	};
	struct pixring_request request;

	histogram.counts = must(calloc(histogram.bins, image.channels * sizeof(uint32_t)));
	pixring_prep_histogram(&request, image, histogram.counts, histogram.bins, histogram.range);
	image_fill_defaults(&request.output);

	bool done = task_perform(task, &request);

	if (done) {
		if (task->result.histogram.outside)
			say("%s: %" PRIu64 " values are %" PRIu64 " or more, and in no bin",
			    task->input, task->result.histogram.outside, histogram.range);
		(options.json ? print_json : bars ? draw_bars : print_csv)(&histogram);
	}
	free(histogram.counts);
	return done;
}

bool histogram_command(void)
{
	struct task task = { .input = options.arguments[0] };
	struct picture picture;
	bool done = picture_read(&picture, task.input, KEEP_CHANNELS, NULL) &&
		    count_and_print(&task, picture.image);

	picture_free(&picture);
	return done;
}
