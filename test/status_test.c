/* What pixring_status() tells. */
#include <errno.h>
#include <sys/prctl.h>

#include "test/cases.h"
#include "test/traffic.h"

TestSuite(status, .timeout = TEST_TIMEOUT_S);

/* A figure of the one producer that process `pid` has. */
static int64_t figure_of(const char *socket, pid_t pid, const char *key)
{
	char *text = status_text(socket, PIXRING_STATUS_JSON), start[32];

	snprintf(start, sizeof(start), "{\"pid\": %d,", pid);
	cr_assert(strstr(text, start), "%s", text);

	const int64_t figure = number_after(strstr(text, start), key);

	free(text);
	return figure;
}

Test(status, names_the_engine_and_counts_each_producers_work)
{
	const char *socket = shared_socket();
	struct pixring *ring = connect_to(socket);
	const struct pixring_request good = new_inversion(ring, 1, 1), bad = { 0 };
	const int64_t first_segment = figure_of(socket, getpid(), "pinned_bytes");
	char *text = status_text(socket, PIXRING_STATUS_JSON), engine[32];

	snprintf(engine, sizeof(engine), "\"engine\": \"%s\"", test_engine());
	cr_assert(strstr(text, engine), "%s", text);
	cr_assert_eq(strstr(text, "\"device\": \"\"") != NULL, test_engine_is("cpu"));
	cr_assert_eq(number_after(text, "blocks") == 0, test_engine_is("streams"));

	flood(ring, &good, 5);
	cr_assert_eq(complete(ring, &bad).status, -EOPNOTSUPP);
	must_alloc(ring, 3 << 20);
	await(figure_of(socket, getpid(), "errors") == 1);
	cr_assert_eq(figure_of(socket, getpid(), "completed"), 6);
	cr_assert_eq(figure_of(socket, getpid(), "in_flight"), 0);
	cr_assert_eq(figure_of(socket, getpid(), "pinned_bytes"), first_segment + (3 << 20));
	pixring_close(ring);
	free(text);
}

Test(status, shows_a_rate_and_requests_in_flight_only_while_a_producer_works)
{
	const char *socket = shared_socket();
	struct bystander *worker = bystander_start(
		(struct traffic_plan){ .socket = socket, .depth = 4, .large_one_in = 20 });

	await(figure_of(socket, worker->pid, "rate_per_s") > 0);
	await(figure_of(socket, worker->pid, "in_flight") > 0);
	child_freeze(worker->pid);
	await(figure_of(socket, worker->pid, "rate_per_s") == 0);
	kill(worker->pid, SIGCONT);
	bystander_stop(worker);
}

Test(status, escapes_a_process_name_in_the_table_and_in_json)
{
	prctl(PR_SET_NAME, "a\"b\\\n\033[2J\xff%s");

	struct pixring *ring = connect_to(shared_socket());
	char *table = status_text(shared_socket(), 0);
	char *json = status_text(shared_socket(), PIXRING_STATUS_JSON);

	cr_assert(strstr(table, "  a\\x22b\\x5c\\x0a\\x1b[2J\\xff%s\n"), "%s", table);
	cr_assert(strstr(json, "\"a\\u0022b\\u005c\\u000a\\u001b[2J\\u00ff%s\""), "%s", json);
	pixring_close(ring);
	free(table);
	free(json);
}
