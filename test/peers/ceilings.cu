/* What the link allows with no server at all: the least latency and the greatest throughput. */
#include <cuda/atomic>
#include <string>

#include "test/peers/peer.cuh"

extern "C" {
#include "gpu/window.h"
}

constexpr uint32_t STOP = ~0u;
constexpr int64_t PATIENCE_NS = 5 * SECOND;
constexpr uint32_t STREAMED = 16384; /* pictures: more than the GPU's cache holds */

using system_word = cuda::atomic_ref<uint32_t, cuda::thread_scope_system>;

/* The whole protocol: a count of requests one way, and a count of responses the other. */
struct mailbox {
	alignas(CACHE_PAIR) uint32_t count;
	alignas(PIXELS) picture image;
};

/* One block. Thread 0 polls; all quantize, unless `input` is NULL. It ends at STOP, or with its
 * process. */
__global__ void answer(uint32_t *requests, picture *input, mailbox *outbox)
{
	for (uint32_t answered = 0;;) {
		uint32_t seen = answered;

		while (!threadIdx.x && seen == answered) /* [ask] */
			seen = system_word(*requests).load(cuda::memory_order_acquire);
		if (__syncthreads_or(seen == STOP))
			return;
		if (input)
			quantize_picture(input, &outbox->image);
		__syncthreads();
		answered++;
		if (!threadIdx.x && input) /* [answer] */
			system_word(outbox->count).store(answered, cuda::memory_order_release);
		else if (!threadIdx.x)
			system_word(outbox->count).store(answered, cuda::memory_order_relaxed);
	}
}

struct placement {
	const char *name;
	mailbox *inbox, *inbox_on_gpu;
	bool write_combined;
	enum {
		NO_IMAGE,
		FETCHED,
		PUSHED
	} image;
};

static void ask(const placement &place, const picture *input, mailbox *outbox, uint32_t count,
		latencies *latencies)
{
	const int64_t start_ns = clock_ns();

	if (place.image == placement::PUSHED) {
		memcpy(&place.inbox->image, input, sizeof(*input));
		fence_write_combined();
	}
	store_release(&place.inbox->count, count); /* [ask] */
	if (place.write_combined)
		fence_write_combined();
	for (uint32_t spins = 1; load_acquire(&outbox->count) != count; spins++) /* [answer] */
		if (spins % 65536 == 0 && clock_ns() - start_ns > PATIENCE_NS)
			errx(1, "the block stopped answering");
	latencies_add(latencies, clock_ns() - start_ns);
}

static void time_round_trips(const placement &place, uint32_t threads, bool fresh,
			     int64_t duration_ns, latencies *latencies)
{
	static picture *input = pinned_samples(1);
	static mailbox *outbox = (mailbox *)pinned_samples(sizeof(mailbox) / PIXELS);
	picture *const inputs[] = { nullptr, input, &place.inbox_on_gpu->image };
	uint32_t count = 0;

	memcpy(input, sample_input(0), PIXELS);
	memset(outbox, 0, sizeof(*outbox));
	store_relaxed(&place.inbox->count, 0);
	fence_write_combined();
	answer<<<1, threads>>>(&place.inbox_on_gpu->count, inputs[place.image], outbox);
	MUST(cudaGetLastError());
	while (count < 1000) /* to warm up */
		ask(place, input, outbox, ++count, latencies);
	*latencies = {};
	for (const int64_t stop_ns = clock_ns() + duration_ns; clock_ns() < stop_ns;) {
		if (fresh)
			memcpy(input, sample_input(count + 1), PIXELS);
		fence_full();
		ask(place, input, outbox, ++count, latencies);
		if (fresh)
			sample_check(count, outbox->image.pixels);
	}
	store_release(&place.inbox->count, STOP);
	fence_write_combined();
	MUST(cudaDeviceSynchronize());
	if (place.image && !fresh)
		sample_check(0, outbox->image.pixels);
}

/* With whichever size of block is quicker. Whether the pixels have just been written changes where
 * the link finds them, so there is a floor for each of the benchmark's buffer modes. */
static void print_floor(const placement &place, int64_t duration_ns, bool fresh = false)
{
	static latencies small, large;

	time_round_trips(place, place.image ? PEER_THREADS : 1, fresh, duration_ns / 4, &small);
	time_round_trips(place, place.image ? 2 * PEER_THREADS : WARP, fresh, duration_ns / 4,
			 &large);

	const bool small_wins =
		latencies_percentile(&small, 500) < latencies_percentile(&large, 500);

	peer_print((std::string(place.name) + (fresh ? "; fresh" : "")).c_str(), 1, 1,
		   small_wins ? &small : &large, 0);
	if (place.image && !fresh)
		print_floor(place, duration_ns, true);
}

static void print_floors(int64_t duration_ns)
{
	mailbox *host = (mailbox *)pinned_samples(sizeof(mailbox) / PIXELS);
	struct window window;
	complaint why;

	print_floor({ "one word in host memory", host, host, false, placement::NO_IMAGE },
		    duration_ns);
	print_floor({ "one image; request in host memory", host, host, false, placement::FETCHED },
		    duration_ns);
	if (window_open(&window, sizeof(mailbox), &why)) {
		warnx("no floors for GPU memory: %s", why.text);
		return;
	}

	mailbox *mapped = (mailbox *)window.host, *on_gpu = (mailbox *)window.device;

	print_floor({ "one word in GPU memory", mapped, on_gpu, true, placement::NO_IMAGE },
		    duration_ns);
	print_floor(
		{ "one image; request in GPU memory", mapped, on_gpu, true, placement::FETCHED },
		duration_ns);
	print_floor({ "one image; request and pixels in GPU memory", mapped, on_gpu, true,
		      placement::PUSHED },
		    duration_ns);
	window_close(&window);
}

/* With whichever size of grid is quickest. */
static void print_no_queue(picture *inputs, picture *outputs)
{
	double best_us = INFINITY;
	int multiprocessors;

	MUST(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0));
	for (int blocks = multiprocessors; blocks <= 8 * multiprocessors; blocks *= 2)
		best_us = std::min(
			best_us,
			median_us(
				[&] {
					for (int round = 0; round < 2; round++)
						quantize_pictures<<<blocks, PEER_THREADS>>>(
							inputs, outputs, STREAMED);
				},
				9) /
				2);
	for (uint32_t i = 0; i < STREAMED; i++)
		sample_check(i, outputs[i].pixels);
	peer_print("a kernel in place with no queue", 1, STREAMED, nullptr,
		   1e6 * STREAMED / best_us);
}

/* Streams that are not cudaStreamNonBlocking keep in step with the timer's events. */
static void print_copies(const char *name, picture *to_gpu, picture *to_host)
{
	const gpu_buffer in(STREAMED * sizeof(picture)), out(in.bytes);
	cudaStream_t inward, outward;

	MUST(cudaStreamCreate(&inward));
	MUST(cudaStreamCreate(&outward));

	const double us = median_us([&] {
		if (to_gpu)
			MUST(cudaMemcpyAsync(in.data, to_gpu, in.bytes, cudaMemcpyDefault, inward));
		if (to_host)
			MUST(cudaMemcpyAsync(to_host, out.data, out.bytes, cudaMemcpyDefault,
					     outward));
	});

	peer_print(name, 1, STREAMED, nullptr, 1e6 * STREAMED / us);
	MUST(cudaStreamDestroy(inward));
	MUST(cudaStreamDestroy(outward));
}

int main(int argc, char **argv)
{
	print_floors(peer_start(argc, argv));

	picture *inputs = pinned_samples(STREAMED), *outputs = pinned_samples(STREAMED);

	print_no_queue(inputs, outputs);
	print_copies("copy engine to the GPU", inputs, nullptr);
	print_copies("copy engine to the host", nullptr, outputs);
	print_copies("copy engines both ways at once", inputs, outputs);
	return 0;
}
