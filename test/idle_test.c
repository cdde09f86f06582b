/* A server that parks producers, gives up its engine and renews its grid loses no request. */
#include "test/harness.h"
#include "test/traffic.h"
#include "test/wire.h"

TestSuite(idle, .timeout = TEST_TIMEOUT_S);

/* Submits from just as the relay parks the only producer until the engine has come to rest. */
static void race_with_parking(struct wire *wire, uint64_t *state)
{
	for (int round = 0; round < 200; round++) {
		const int64_t until_ns = clock_ns() + PATIENCE_NS;

		while (load_relaxed(&wire->rings.header->parked) == wire->rings.answered_flag)
			require(clock_ns() < until_ns);
		for (const int64_t then_ns =
			     clock_ns() + random_between(state, 0, 1u << round % 20);
		     clock_ns() < then_ns;)
			spin_pause();
		wire_require_service(wire, (uint8_t)round);
	}
}

static void work_in_fits(const char *socket, uint32_t seed)
{
	struct traffic traffic;

	traffic_open(&traffic, (struct traffic_plan){ socket, 2, 0, 50, seed });
	for (int round = 0; round < 100; round++) {
		traffic_fill(&traffic);
		traffic_drain(&traffic);
		usleep(800 + rand_r(&seed) % 800);
	}
}

static bool is_asleep(pid_t server)
{
	const int64_t span_ns = 100 * MILLISECOND;
	clockid_t clock;

	require(clock_getcpuclockid(server, &clock) == 0);

	const int64_t used_ns = clock_read_ns(clock);

	usleep(span_ns / MICROSECOND);
	return clock_read_ns(clock) - used_ns < span_ns / 100;
}

Test(idle, a_quiet_server_sleeps_and_no_request_is_lost_as_it_drops_off)
{
	struct server server = { 0 };
	uint64_t state = 1;
	pid_t producers[4];

	server_start(&server, "--idle-ms", "1", NULL);
	traffic_prepare();
	for (uint32_t i = 0; i < COUNT_OF(producers); i++)
		producers[i] = in_child(work_in_fits(server.socket, i));
	for (size_t i = 0; i < COUNT_OF(producers); i++)
		cr_assert(child_succeeds(producers[i]));

	struct wire wire = wire_join(server.socket, 1);

	race_with_parking(&wire, &state);
	await(is_asleep(server.pid));
	wire_require_service(&wire, 1);
	server_stop(&server);
}

Test(idle, a_grid_that_is_renewed_under_load_loses_nothing)
{
	struct server server = { 0 };

	on_gpu_only_as("queue auto:gpu");
	server_start(&server, "--renew-ms", "1", NULL);

	struct bystander *bystander =
		bystander_start((struct traffic_plan){ .socket = server.socket, .depth = 64 });

	for (const int64_t until_ns = clock_ns() + 200 * MILLISECOND; clock_ns() < until_ns;)
		traffic_run((struct traffic_plan){ server.socket, 32, 0, 100, (uint32_t)rand() },
			    2000);
	bystander_stop(bystander);
	server_stop(&server);
}
