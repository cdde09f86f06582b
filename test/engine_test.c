/* The engine interface, called in this process with no server between. */
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "test/cases.h"

TestSuite(engine, .timeout = TEST_TIMEOUT_S);

/* Keeps the engine as full as it will go, and leaves each task's outcome at its index. */
static void drive(struct engine *engine, const struct test_case *tests, struct outcome *outcomes,
		  unsigned count)
{
	int64_t deadline = clock_ns() + PATIENCE_NS;
	struct outcome outcome;

	for (unsigned sent = 0, finished = 0; finished < count;) {
		const char *fault = engine->tend(engine, clock_ns());

		if (fault || clock_ns() > deadline)
			cr_assert_fail("%u of %u finished: %s", finished, count,
				       fault ? fault : "the rest never did");
		while (sent < count && engine->enqueue(engine, &tests[sent].task))
			sent++;
		for (; engine->dequeue(engine, &outcome); finished++) {
			cr_assert(outcome.cookie - 1 < sent && !outcomes[outcome.cookie - 1].cookie,
				  "a stray or repeated cookie");
			outcomes[outcome.cookie - 1] = outcome;
		}
	}
	cr_assert_not(engine->dequeue(engine, &outcome));
}

static void run_on_engine(struct engine *engine, const struct recipe *recipes, unsigned count)
{
	struct test_case *tests = calloc(count, sizeof(*tests));
	struct outcome *outcomes = calloc(count, sizeof(*outcomes));
	struct span memory = { 0 };
	struct complaint why;

	for (unsigned i = 0; i < count; i++)
		memory.bytes += case_bytes(&recipes[i]);
	memory.bytes = roundup(memory.bytes, (size_t)getpagesize());
	memory.base =
		mmap(NULL, memory.bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	cr_assert(tests && outcomes && memory.base != MAP_FAILED);
	cr_assert_eq(engine->pin(engine, memory, &why), 0, "%s", why.text);

	for (size_t i = 0, used = 0; i < count; used += tests[i++].memory.bytes) {
		tests[i] = case_build(&recipes[i], memory.base + used);
		tests[i].task.cookie = i + 1;
		case_remember(&tests[i]);
	}
	drive(engine, tests, outcomes, count);
	engine->rest(engine);
	for (unsigned i = 0; i < count; i++)
		case_check(&tests[i], outcomes[i].status, outcomes[i].reason, &outcomes[i].result);

	engine->unpin(engine, &memory, 1);
	munmap(memory.base, memory.bytes);
	free(tests);
	free(outcomes);
}

Test(engine, mixed_tasks_each_get_their_own_outcome_before_and_after_a_rest)
{
	struct engine *engine = open_test_engine((struct engine_config){ 0 });
	struct recipe recipes[20 * BUILT_IN_COUNT];
	uint64_t state = 1;

	for (int round = 0; round < 2; round++) {
		for (uint32_t i = 0; i < COUNT_OF(recipes); i++)
			recipes[i] =
				recipe_random(&state, i % BUILT_IN_COUNT + 1, 1, i % 10 ? 64 : 600);
		run_on_engine(engine, recipes, COUNT_OF(recipes));
	}
	engine->close(engine);
}

Test(engine, blocks_of_any_number_of_threads_give_the_same_bytes)
{
	static const uint32_t threads[] = { 1, 33, 96, 256, 1000, 1024 };
	struct recipe recipes[8 * BUILT_IN_COUNT];
	uint64_t state = 2;

	if (!test_engine_is("queue"))
		cr_skip_test("only the queue engine runs every job in a block");
	for (uint32_t i = 0; i < COUNT_OF(recipes); i++)
		recipes[i] = i < BUILT_IN_COUNT
				     ? recipe_default(i + 1, 64, 64)
				     : recipe_random(&state, i % BUILT_IN_COUNT + 1, 1, 48);
	for (size_t i = 0; i < COUNT_OF(threads); i++) {
		struct engine *engine =
			open_test_engine((struct engine_config){ .threads = threads[i] });

		cr_assert_eq(engine->threads, threads[i]);
		run_on_engine(engine, recipes, COUNT_OF(recipes));
		engine->close(engine);
	}
}
