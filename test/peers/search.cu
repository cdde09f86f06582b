/* Times the grid lane's match beside a float64 FFT correlation, and its restore beside a kernel
 * with a thread for each pixel and the reference on one core. */
#include <cufft.h>

#include <cub/device/device_reduce.cuh>
#include <random>

#include "test/peers/kernel_timer.cuh"

extern "C" {
#include "reference/reference.h"
#include "shm/clock.h"
}

#define MUST_FFT(call)                                                                             \
	do {                                                                                       \
		if (cufftResult failure = (call))                                                  \
			errx(1, "%s: cuFFT error %d", #call, failure);                             \
	} while (0)

constexpr int POSES = 8, THREADS = 256;

using pixels = std::vector<uint8_t>;

static pixels random_pixels(size_t count, uint32_t seed)
{
	std::minstd_rand generator(seed);
	pixels image(count);

	for (uint8_t &pixel : image)
		pixel = generator() >> 16;
	return image;
}

/* The next even length with no prime factor above 5, which cuFFT does best. */
static int fft_length(int length)
{
	int rest = length;

	for (int factor : { 2, 3, 5 })
		while (rest % factor == 0)
			rest /= factor;
	return rest == 1 && length % 2 == 0 ? length : fft_length(length + 1);
}

/* Each of gridDim.z images goes in the corner of a plane `columns` by gridDim.y. */
__global__ void pad(const uint8_t *images, int width, int height, double *planes, int columns)
{
	const int x = blockIdx.x * THREADS + threadIdx.x, y = blockIdx.y, z = blockIdx.z;

	if (x < columns)
		planes[(z * gridDim.y + y) * columns + x] =
			x < width && y < height ? images[(z * height + y) * width + x] : 0;
}

/* Each pose's spectrum becomes its conjugate times the image's, which follows them. */
__global__ void multiply(cufftDoubleComplex *spectra, int count)
{
	const int i = blockIdx.x * THREADS + threadIdx.x;

	if (i >= count)
		return;

	const cufftDoubleComplex image = spectra[POSES * count + i];

	for (int pose = 0; pose < POSES; pose++)
		spectra[pose * count + i] = cuCmul(image, cuConj(spectra[pose * count + i]));
}

static int64_t highest(const double *values, int count)
{
	const gpu_buffer value(sizeof(double)), index(sizeof(int64_t));
	size_t scratch_bytes = 0;
	auto find = [&](void *scratch) {
		MUST(cub::DeviceReduce::ArgMax(scratch, scratch_bytes, values, (double *)value.data,
					       (int64_t *)index.data, count));
	};

	find(nullptr); /* only asks for the size */
	find(gpu_buffer(scratch_bytes).data);
	return index.read<int64_t>()[0];
}

/* Only the correlation is timed. The poses and plans are made beforehand, and the peak is found
 * afterwards; a whole match would need the image's squares too. */
static double time_fft(const gpu_buffer &image, int width, int height, const gpu_buffer &poses,
		       int side, best_match &peak)
{
	const int columns = fft_length(width), rows = fft_length(height), area = columns * rows;
	const int frequencies = (columns / 2 + 1) * rows;
	const gpu_buffer real(sizeof(double) * area * (POSES + 1));
	const gpu_buffer complex(sizeof(cufftDoubleComplex) * frequencies * (POSES + 1));
	const auto planes = (double *)real.data;
	const auto spectra = (cufftDoubleComplex *)complex.data;
	int lengths[] = { rows, columns };
	cufftHandle forth, back;

	MUST_FFT(cufftPlanMany(&forth, 2, lengths, NULL, 1, 0, NULL, 1, 0, CUFFT_D2Z, POSES + 1));
	MUST_FFT(cufftPlanMany(&back, 2, lengths, NULL, 1, 0, NULL, 1, 0, CUFFT_Z2D, POSES));

	const double time_us = median_us([&] {
		pad<<<dim3(columns / THREADS + 1, rows, POSES), THREADS>>>(
			(uint8_t *)poses.data, side, side, planes, columns);
		pad<<<dim3(columns / THREADS + 1, rows), THREADS>>>(
			(uint8_t *)image.data, width, height, planes + POSES * area, columns);
		MUST_FFT(cufftExecD2Z(forth, planes, spectra));
		multiply<<<frequencies / THREADS + 1, THREADS>>>(spectra, frequencies);
		MUST_FFT(cufftExecZ2D(back, spectra, planes));
	});
	const uint32_t at = highest(planes, POSES * area);

	peak = { 0, at % columns, at % area / columns, at / area };
	MUST_FFT(cufftDestroy(forth));
	MUST_FFT(cufftDestroy(back));
	return time_us;
}

/* The image is noise, with one pose of the template in it. */
static void time_match(uint32_t side, uint32_t width, uint32_t height)
{
	const best_match planted = { .distance = 0, .x = 37, .y = 59, .pose = 5 };
	const uint32_t area = side * side;
	pixels image = random_pixels(width * height, 1), poses = random_pixels(area, 2);

	poses.resize(POSES * area);
	for (uint32_t pose = 1; pose < POSES; pose++)
		reference_pose(view_grey(poses.data(), side, side), pose, &poses[pose * area]);
	for (uint32_t y = 0; y < side; y++)
		std::copy_n(&poses[planted.pose * area + y * side], side,
			    &image[(planted.y + y) * width + planted.x]);

	const gpu_buffer gpu_image(image), gpu_poses(poses);
	const grid_job job({ .input = { gpu_image.data, width, height },
			     .operand = { gpu_poses.data, side, side },
			     .operation = PIXRING_MATCH });
	best_match peak;
	const double our_us = median_us(job);
	const double their_us = time_fft(gpu_image, width, height, gpu_poses, side, peak);
	auto is_planted = [&](const auto &found) {
		return !found.distance && found.x == planted.x && found.y == planted.y &&
		       found.pose == planted.pose;
	};
	char name[64];

	snprintf(name, sizeof(name), "%ux%u in %ux%u", side, side, width, height);
	if (!is_planted(job.launch.result->match))
		errx(1, "pixring missed the template at %s", name);
	if (!is_planted(peak))
		errx(1, "the FFT correlation missed the template at %s", name);
	print_row("match", name, "pixring", our_us);
	print_row("match", name, "cuFFT float64", their_us);
}

constexpr int SIDE = 2048, MAX_SWEEPS = 20;
constexpr float ALPHA = 2, BETA = 1;

/* One sweep, straight from the definition. */
__global__ void sweep_plainly(const uint8_t *input, const uint8_t *before, uint8_t *after,
			      int sweep, int *last_change)
{
	const int x = blockIdx.x * THREADS + threadIdx.x, y = blockIdx.y, at = y * SIDE + x;
	float paper = input[at] < 128 ? ALPHA : 0, ink = input[at] < 128 ? 0 : ALPHA;

	for (int row = y - 1; row <= y + 1; row++) {
		for (int column = x - 1; column <= x + 1; column++) {
			if (row < 0 || row >= SIDE || column < 0 || column >= SIDE ||
			    (row == y && column == x))
				continue;
			if (before[row * SIDE + column] < 128)
				paper += BETA;
			else
				ink += BETA;
		}
	}
	after[at] = paper > ink ? 0 : 255;
	if ((paper > ink) != (before[at] < 128) && *last_change != sweep)
		*last_change = sweep;
}

/* The sweeps are queued together, with no wait to see whether one was the last. */
static double time_plain_restore(const gpu_buffer &input, const gpu_buffer &output,
				 uint32_t &sweeps)
{
	const gpu_buffer spare(input.bytes), last_change(std::vector<int>{ 0 });
	const double time_us = median_us([&] {
		const uint8_t *before = (uint8_t *)input.data;

		for (int sweep = 1; sweep <= MAX_SWEEPS; sweep++) {
			uint8_t *after =
				(uint8_t *)((MAX_SWEEPS - sweep) % 2 ? spare : output).data;

			sweep_plainly<<<dim3(SIDE / THREADS, SIDE), THREADS>>>(
				(uint8_t *)input.data, before, after, sweep,
				(int *)last_change.data);
			before = after;
		}
	});

	sweeps = std::min(last_change.read<int>()[0] + 1, MAX_SWEEPS);
	return time_us;
}

static double time_reference_restore(const pixels &input, pixels &output, uint32_t &sweeps)
{
	double times_us[3];

	for (double &time_us : times_us) {
		const int64_t start_ns = clock_ns();

		if (reference_restore(view_grey(input.data(), SIDE, SIDE),
				      view_grey(output.data(), SIDE, SIDE), ALPHA, BETA, MAX_SWEEPS,
				      &sweeps))
			errx(1, "no memory for the reference's restore");
		time_us = (double)(clock_ns() - start_ns) / MICROSECOND;
	}
	std::ranges::sort(times_us);
	return times_us[1];
}

/* The image is a chequerboard with a tenth of its pixels flipped. */
static void time_restore(const char *name)
{
	std::minstd_rand generator(3);
	pixels noisy(SIDE * SIDE), expected(noisy.size());

	for (int i = 0; i < SIDE * SIDE; i++)
		noisy[i] = (i % SIDE / 50 + i / SIDE / 50 + (generator() % 10 == 0)) % 2 * 255;

	const gpu_buffer input(noisy), ours(input.bytes), plain(input.bytes);
	const grid_job job({ .input = { input.data, SIDE, SIDE },
			     .output = { ours.data, SIDE, SIDE },
			     .params = { .restore = { ALPHA, BETA, MAX_SWEEPS } },
			     .operation = PIXRING_RESTORE });
	uint32_t sweeps, plain_sweeps;
	const double our_us = median_us(job);
	const double plain_us = time_plain_restore(input, plain, plain_sweeps);
	const double reference_us = time_reference_restore(noisy, expected, sweeps);

	if (ours.read<uint8_t>() != expected || job.launch.result->restore.sweeps != sweeps)
		errx(1, "pixring and the reference restore differently");
	if (plain.read<uint8_t>() != expected || plain_sweeps != sweeps)
		errx(1, "the plain kernel and the reference restore differently");
	if (sweeps < MAX_SWEEPS)
		errx(1, "the image settles early, which is unfair to the plain kernel");
	print_row("restore", name, "pixring", our_us);
	print_row("restore", name, "thread per pixel", plain_us);
	print_row("restore", name, "reference on one core", reference_us);
}

int main()
{
	print_heading();
	for (uint32_t side : { 64, 512, 1024, 2048, 4096 })
		time_match(side, side + 100, side + 100);
	time_match(32, 1920, 1080);
	time_restore("2048x2048 10% noise");
	return 0;
}
