/* Times the grid lane's tone operations, and its histogram beside CUB's, on random pixels. */
#include <cub/device/device_histogram.cuh>
#include <random>

#include "test/peers/kernel_timer.cuh"

template <class Value>
static std::vector<Value> random_values(size_t count, uint32_t range)
{
	std::vector<Value> values(count);
	std::mt19937 generator(1);

	for (Value &value : values)
		value = generator() % range;
	return values;
}

static void time_tones(const char *size, uint32_t width, uint32_t height)
{
	const gpu_buffer input(random_values<uint8_t>(width * height, 256)), output(input.bytes);
	const struct {
		const char *name;
		pixring_params params;
	} operations[] = {
		{ "quantize", { .quantize = { 4, 0 } } },
		{ "equalize", {} },
		{ "clahe", { .clahe = { 40, 8, 8 } } },
		{ "invert", {} },
	};

	for (const auto &[name, params] : operations) {
		const grid_job job({ .input = { input.data, width, height },
				     .output = { output.data, width, height },
				     .params = params,
				     .operation = operation_lookup(NULL, name) });

		print_row(name, size, "pixring", median_us(job));
	}
}

constexpr int RGB = 3, RANGE = 65536;

static double time_cub(const gpu_buffer &input, int pixels, const gpu_buffer &output, int bins)
{
	using three = cuda::std::array<int, RGB>;
	uint32_t *counts = (uint32_t *)output.data;
	size_t scratch_bytes = 0;
	auto histogram = [&](void *scratch) {
		MUST((cub::DeviceHistogram::MultiHistogramEven<RGB, RGB>(
			scratch, scratch_bytes, (const uint32_t *)input.data,
			cuda::std::array{ counts, counts + bins, counts + 2 * bins },
			three{ bins + 1, bins + 1, bins + 1 }, three{},
			three{ RANGE, RANGE, RANGE }, pixels)));
	};

	histogram(nullptr); /* only asks for the size */

	const gpu_buffer scratch(scratch_bytes);

	return median_us([&] { histogram(scratch.data); });
}

static void time_histograms(uint32_t side)
{
	const gpu_buffer input(random_values<uint32_t>(side * side * RGB, RANGE));

	for (uint32_t bins : { 4, 256, 65536 }) {
		const gpu_buffer ours(RGB * bins * sizeof(uint32_t)), theirs(ours.bytes);
		const grid_job job({ .input = { input.data, side, side, 0, PIXRING_U32, RGB },
				     .output = { ours.data, bins, RGB, 0, PIXRING_U32 },
				     .params = { .histogram = { RANGE } },
				     .operation = PIXRING_HISTOGRAM });
		const double our_us = median_us(job);
		const double their_us = time_cub(input, side * side, theirs, bins);
		char name[64];

		snprintf(name, sizeof(name), "%ux%u %u bins", side, side, bins);
		if (ours.read<uint32_t>() != theirs.read<uint32_t>())
			errx(1, "pixring and CUB count differently at %s", name);
		print_row("histogram", name, "pixring", our_us);
		print_row("histogram", name, "CUB", their_us);
	}
}

int main()
{
	print_heading();
	time_tones("1920x1080", 1920, 1080);
	time_tones("3840x2160", 3840, 2160);
	time_histograms(512);
	time_histograms(2048);
	return 0;
}
