/* What people do without pixring: each process has a CUDA context and launches a kernel for each
 * image. The kernel works in place on pinned memory, which is quicker than copying in and out.
 * The processes are MPS clients if CUDA finds a daemon, and the rows then say so. */
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test/peers/peer.cuh"

constexpr uint32_t PROCESSES = 12, STREAMS = 8;

struct meeting {
	pthread_barrier_t barrier;
	latencies each[PROCESSES];
};

struct lane {
	cudaStream_t stream;
	picture *input, *output;
	int64_t launched_ns;
};

static void start(lane &lane)
{
	lane.launched_ns = clock_ns();
	quantize_pictures<<<1, PEER_THREADS, 0, lane.stream>>>(lane.input, lane.output, 1);
}

/* Keeps one image going on each of `depth` streams. */
static void work(lane *lanes, uint32_t depth, int64_t duration_ns, latencies *latencies)
{
	const int64_t stop_ns = clock_ns() + duration_ns;

	for (uint32_t i = 0; i < depth; i++) {
		memset(lanes[i].output, 1, PIXELS);
		start(lanes[i]);
	}
	for (uint32_t i = 0, running = depth; running; i = (i + 1) % depth) {
		MUST(cudaStreamSynchronize(lanes[i].stream));

		const int64_t now_ns = clock_ns();

		latencies_add(latencies, now_ns - lanes[i].launched_ns);
		if (now_ns < stop_ns)
			start(lanes[i]);
		else
			running--;
	}
	for (uint32_t i = 0; i < depth; i++)
		sample_check(i, lanes[i].output->pixels);
}

/* Contexts are slow to make, so the same ones serve every row. An idle one takes no GPU time. */
static void take_part(meeting *meeting, uint32_t index, int64_t duration_ns)
{
	static latencies all;
	lane lanes[STREAMS];
	int under_mps;

	MUST(cudaSetDeviceFlags(cudaDeviceScheduleSpin));
	MUST(cudaDeviceGetAttribute(&under_mps, cudaDevAttrMpsEnabled, 0));

	picture *inputs = pinned_samples(STREAMS), *outputs = pinned_samples(STREAMS);

	for (uint32_t i = 0; i < STREAMS; i++) {
		lanes[i] = { nullptr, &inputs[i], &outputs[i], 0 };
		MUST(cudaStreamCreateWithFlags(&lanes[i].stream, cudaStreamNonBlocking));
	}
	work(lanes, STREAMS, 5 * MILLISECOND, &all); /* to warm up */

	for (uint32_t depth : { 1u, STREAMS }) {
		for (uint32_t processes : { 1u, 4u, 8u, PROCESSES }) {
			pthread_barrier_wait(&meeting->barrier);
			meeting->each[index] = all = {};

			const int64_t start_ns = clock_ns();

			if (index < processes)
				work(lanes, depth, duration_ns, &meeting->each[index]);
			pthread_barrier_wait(&meeting->barrier);
			if (index)
				continue;

			const double seconds = double(clock_ns() - start_ns) / SECOND;

			for (const latencies &one : meeting->each)
				latencies_merge(&all, &one);
			peer_print(under_mps ? "a CUDA context per process under MPS"
					     : "a CUDA context per process",
				   processes, depth, &all, all.count / seconds);
		}
	}
}

int main(int argc, char **argv)
{
	const int64_t duration_ns = peer_start(argc, argv);
	void *memory = mmap(nullptr, sizeof(meeting), PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pthread_barrierattr_t shared;

	if (memory == MAP_FAILED)
		err(1, "cannot share memory");
	pthread_barrierattr_init(&shared);
	pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	pthread_barrier_init(&((meeting *)memory)->barrier, &shared, PROCESSES);

	for (uint32_t index = 0; index < PROCESSES; index++) {
		const pid_t child = fork();

		if (child < 0)
			err(1, "cannot start a process");
		if (!child) {
			prctl(PR_SET_PDEATHSIG, SIGKILL); /* the way out of the barrier */
			take_part((meeting *)memory, index, duration_ns);
			return 0;
		}
	}
	for (int status; wait(&status) > 0;)
		if (status)
			return 1;
	return 0;
}
