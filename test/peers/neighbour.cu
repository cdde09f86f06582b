/* Somebody else's CUDA work on the same GPU: kernels that fill it for about a tenth of a
 * millisecond, one after another. It prints a row for its time with the GPU as it found it. Then
 * each byte of standard input turns it from idle to busy or back, and each busy spell is a row. */
#include <poll.h>
#include <unistd.h>

#include "test/peers/peer.cuh"

constexpr uint32_t BATCH = 32768;

template <class Condition>
static void work_until(const gpu_buffer &inputs, const gpu_buffer &outputs, Condition over)
{
	static latencies kernels;
	const int64_t start_ns = clock_ns();
	int64_t now_ns = start_ns;

	kernels = {};
	do {
		const int64_t launched_ns = now_ns;

		quantize_pictures<<<BATCH, PEER_THREADS>>>((picture *)inputs.data,
							   (picture *)outputs.data, BATCH);
		MUST(cudaDeviceSynchronize());
		now_ns = clock_ns();
		latencies_add(&kernels, now_ns - launched_ns);
	} while (!over(now_ns - start_ns));
	peer_print("neighbour", 1, 1, &kernels,
		   double(kernels.count) * BATCH * SECOND / double(now_ns - start_ns));
}

int main(int argc, char **argv)
{
	const int64_t duration_ns = peer_start(argc, argv);
	std::vector<picture> samples(BATCH);
	pollfd input = { STDIN_FILENO, POLLIN, 0 };
	char byte;

	for (uint32_t i = 0; i < BATCH; i++)
		memcpy(&samples[i], sample_input(i), PIXELS);

	const gpu_buffer inputs(samples), outputs(inputs.bytes);

	quantize_pictures<<<1, PEER_THREADS>>>(nullptr, nullptr, 0); /* to load the kernel */
	work_until(inputs, outputs, [&](int64_t busy_ns) { return busy_ns >= duration_ns; });
	while (read(input.fd, &byte, 1) == 1)
		work_until(inputs, outputs, [&](int64_t) {
			return poll(&input, 1, 0) > 0 && read(input.fd, &byte, 1) >= 0;
		});

	samples = outputs.read<picture>();
	for (uint32_t i = 0; i < BATCH; i++)
		sample_check(i, samples[i].pixels);
	return 0;
}
