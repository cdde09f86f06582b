/* Producers that are killed or fork, and a server that is killed. */
#include <errno.h>
#include <glob.h>
#include <sys/wait.h>

#include "test/harness.h"
#include "test/traffic.h"

TestSuite(death, .timeout = TEST_TIMEOUT_S);

#define AT_ONCE 20

/* Stops, to be killed, after `steps` rounds of traffic and with its ring full. */
static void work_and_stop(struct traffic_plan plan, unsigned steps)
{
	struct traffic traffic;

	traffic_open(&traffic, plan);
	for (traffic_fill(&traffic); steps--; traffic_fill(&traffic))
		traffic_collect(&traffic);
	raise(SIGSTOP);
}

/* Some die at work, and the rest wherever they then are: connecting, growing or waiting. */
static void kill_producers(const char *socket, unsigned count, uint64_t *state)
{
	pid_t victims[AT_ONCE];

	for (unsigned killed = 0; killed < count; killed += AT_ONCE) {
		for (unsigned i = 0; i < AT_ONCE; i++) {
			const struct traffic_plan plan = { socket, random_between(state, 1, 32),
							   i % 2 ? PIXRING_NO_SPIN : 0,
							   i % 5 ? 0 : 20, killed + i };

			victims[i] = in_child(work_and_stop(plan, i % 4));
		}
		for (unsigned i = 0; i < AT_ONCE; i++) {
			if (i >= AT_ONCE / 2)
				waitid(P_PID, victims[AT_ONCE - 1 - i], &(siginfo_t){ 0 },
				       WSTOPPED | WEXITED | WNOWAIT);
			child_kill(victims[AT_ONCE - 1 - i]);
		}
	}
}

static struct census kill_beside_a_bystander(const char *socket, unsigned count, uint64_t seed)
{
	struct bystander *bystander = bystander_start(
		(struct traffic_plan){ .socket = socket, .depth = 8, .large_one_in = 500 });

	kill_producers(socket, count, &seed);
	bystander_stop(bystander);
	return census_take(socket, 0);
}

Test(death, a_thousand_killed_producers_leak_nothing_and_harm_no_bystander)
{
	struct server server = { 0 };

	server_start(&server, NULL);

	const struct census warm = kill_beside_a_bystander(server.socket, 3 * AT_ONCE, 1);

	cr_assert_eq(warm.segments, 0);
	census_require_no_growth(warm, kill_beside_a_bystander(server.socket, 1000, 2));
	server_stop(&server);
}

static void use_inherited_handle(struct pixring *ring, const struct pixring_request *request)
{
	struct pixring_operation_info info;
	struct pixring_completion done;
	void *buffer;

	require(pixring_submit(ring, request, 1) == -ECHILD && strstr(pixring_error(), "fork"));
	require(pixring_poll(ring, &done, 1) == -ECHILD);
	require(pixring_wait(ring, &done, 1, PIXRING_FOREVER) == -ECHILD);
	require(pixring_run(ring, request, NULL) == -ECHILD);
	require(pixring_alloc(ring, 1, &buffer) == -ECHILD);
	require(pixring_lookup(ring, "invert", &info) == -ECHILD);
	require(pixring_arm(ring) == -ECHILD && pixring_fd(ring) == -ECHILD);
	pixring_close(ring);
}

Test(death, a_forked_child_gets_errors_connects_afresh_and_leaves_its_parent_unharmed)
{
	const struct traffic_plan plan = { .socket = shared_socket(), .depth = 16 };
	struct traffic parent;

	traffic_open(&parent, plan);

	const struct pixring_request request = new_inversion(parent.ring, 1, 1);

	traffic_fill(&parent);
	cr_assert(child_succeeds(
		in_child(use_inherited_handle(parent.ring, &request); traffic_run(plan, 100))));
	traffic_drain(&parent);
	cr_assert_eq(pixring_run(parent.ring, &request, NULL), 0);
	must_alloc(parent.ring, 1 << 20);
	pixring_close(parent.ring);
}

/* The child outlives its parent, until the test ends and the pipe with it. */
static void connect_and_fork(const char *socket, const int lifeline[2], bool *forked)
{
	require_connection((struct pixring_options){ .socket = socket });
	if (fork() == 0) {
		close(lifeline[1]);
		store_relaxed(forked, true);
		becomes_readable(lifeline[0], 2 * PATIENCE_NS);
		_exit(0);
	}
	pause();
}

Test(death, a_parents_death_is_noticed_while_its_child_lives)
{
	bool *forked = shared_with_children(sizeof(*forked));
	struct server server = { 0 };
	int lifeline[2];

	server_start(&server, ON_CPU, NULL);
	cr_assert_eq(pipe(lifeline), 0);

	const pid_t parent = in_child(connect_and_fork(server.socket, lifeline, forked));

	await(load_relaxed(forked));
	cr_assert_gt(status_number(server.socket, "pinned_bytes"), 0);
	child_kill(parent);
	cr_assert_eq(census_take(server.socket, 0).segments, 0);
	server_stop(&server);
}

enum predicament {
	WAITING,
	POLLING,
	ON_THE_DESCRIPTOR,
	RUNNING,
	ALLOCATING,
	PREDICAMENTS
};

struct stage {
	uint32_t connected, stuck;
	bool frozen;
};

static int get_stuck(struct pixring *ring, const struct pixring_request *request,
		     enum predicament predicament)
{
	struct pixring_completion done;
	void *buffer;

	if (predicament == RUNNING)
		return pixring_run(ring, request, NULL);
	if (predicament == ALLOCATING)
		return pixring_alloc(ring, 1 << 20, &buffer);
	if (predicament == WAITING)
		require(pixring_wait(ring, &done, 1, PIXRING_FOREVER) == 1);
	else
		await((predicament == POLLING || pixring_arm(ring) ||
		       becomes_readable(pixring_fd(ring), 2 * PATIENCE_NS)) &&
		      pixring_poll(ring, &done, 1) == 1);
	return done.status;
}

static void outlive_the_server(const char *socket, struct stage *stage,
			       enum predicament predicament)
{
	struct pixring *ring = require_connection((struct pixring_options){ .socket = socket });
	const struct pixring_request request = new_inversion(ring, 8, 8);

	require(pixring_run(ring, &request, NULL) == 0);
	__atomic_fetch_add(&stage->connected, 1, __ATOMIC_RELAXED);
	await(load_relaxed(&stage->frozen));
	require(pixring_submit(ring, &request, 1) == 1);
	__atomic_fetch_add(&stage->stuck, 1, __ATOMIC_RELAXED);
	require(get_stuck(ring, &request, predicament) == -ECONNRESET);
}

Test(death, a_killed_server_leaves_no_producer_hanging_and_needs_no_clean_up)
{
	struct stage *stage = shared_with_children(sizeof(*stage));
	struct server server = { 0 };
	pid_t producers[PREDICAMENTS];
	glob_t names;

	on_gpu_only_as("queue:gpu");
	server_start(&server, NULL);
	for (int i = 0; i < PREDICAMENTS; i++)
		producers[i] = in_child(outlive_the_server(server.socket, stage, i));
	await(load_relaxed(&stage->connected) == PREDICAMENTS);
	child_freeze(server.pid);
	store_relaxed(&stage->frozen, true);
	await(load_relaxed(&stage->stuck) == PREDICAMENTS);

	cr_assert_eq(server_wait(&server, SIGKILL), SIGKILL);
	server_start(&server, ON_CPU, NULL);
	for (int i = 0; i < PREDICAMENTS; i++)
		cr_assert(child_succeeds(producers[i]), "predicament %d", i);
	traffic_run((struct traffic_plan){ .socket = server.socket, .depth = 4 }, 100);
	server_stop(&server);
	await(glob("/dev/shm/pixring-*", 0, NULL, &names) == GLOB_NOMATCH ||
	      (globfree(&names), false));
}

Test(death, what_a_killed_server_left_undone_completes_once_with_the_error)
{
	struct server server = { 0 };
	struct pixring_completion done;
	unsigned tags = 0;

	server_start(&server, ON_CPU, NULL);

	struct pixring *ring = connect_to(server.socket);
	struct pixring_request request = new_inversion(ring, 1, 1);

	cr_assert_eq(pixring_submit(ring, &request, 1), 1);
	await(pixring_arm(ring) == 1);
	child_freeze(server.pid);
	for (request.tag = 1; request.tag < 8; request.tag++)
		cr_assert_eq(pixring_submit(ring, &request, 1), 1);
	server_wait(&server, SIGKILL);

	for (int i = 0; i < 8; i++) {
		cr_assert_eq(pixring_wait(ring, &done, 1, PATIENCE_NS), 1);
		cr_assert_eq(done.status, done.tag ? -ECONNRESET : 0);
		tags |= 1u << done.tag;
	}
	cr_assert_eq(tags, 0xff);
	assert_fails(pixring_poll(ring, &done, 1), -ECONNRESET, "connect again");
	assert_fails(pixring_submit(ring, &request, 1), -ECONNRESET, "connect again");
	cr_assert(pixring_arm(ring) == 1 && becomes_readable(pixring_fd(ring), 0));
	cr_assert_eq(*(uint8_t *)request.output.data, 255, "buffers stay mapped");
	pixring_close(ring);

	await(pixring_connect(&ring, &(struct pixring_options){ .socket = server.socket }) ==
	      -ECONNREFUSED);
	server_stop(&server);
}

/* See renumber() in server/control.c. */
Test(death, producers_sockets_are_numbered_to_close_before_a_gpu_drivers_files)
{
	struct server server = { 0 };
	char pattern[32];
	glob_t high;

	server_start(&server, ON_CPU, NULL);

	struct pixring *ring = connect_to(server.socket);

	snprintf(pattern, sizeof(pattern), "/proc/%d/fd/25[67]", server.pid);
	cr_assert(glob(pattern, 0, NULL, &high) == 0 && high.gl_pathc == 2);
	globfree(&high);
	pixring_close(ring);
	server_stop(&server);
}
