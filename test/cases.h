/* Requests with known answers. A recipe describes one; a case is that recipe laid out in one piece
 * of memory, with random bytes around and between its rows. The reference runs on a private copy of
 * the whole piece, so one comparison shows both a wrong pixel and a stray write. */
#ifndef TEST_CASES_H
#define TEST_CASES_H

#include "test/harness.h"

/* The built-in operations are numbered from 1 to this. */
#define ONE_MORE(number, name) +1
enum {
	BUILT_IN_COUNT = 0 FOR_EACH_BUILT_IN(ONE_MORE)
};

/* Declares a suite whose tests each find `ring` connected to the shared server. */
#define ON_SHARED_SERVER(suite)                                                                    \
	static struct pixring *ring;                                                               \
	static void connect_ring(void)                                                             \
	{                                                                                          \
		ring = connect_to(shared_socket());                                                \
	}                                                                                          \
	static void close_ring(void)                                                               \
	{                                                                                          \
		pixring_close(ring);                                                               \
	}                                                                                          \
	TestSuite(suite, .init = connect_ring, .fini = close_ring, .timeout = TEST_TIMEOUT_S)

enum content {
	CONTENT_NOISE,
	CONTENT_WILD, /* every bit random, so past the significant bits or the histogram's range */
	CONTENT_CONSTANT,
	CONTENT_TWO_VALUED,
	CONTENT_DIM,      /* a faint slope, which clahe must clip */
	CONTENT_SPECKLED, /* black and white squares with one pixel in eight flipped */
	CONTENT_COUNT,
};

/* Of the output. An operation that makes no image of its input's size always has it apart. */
enum placement {
	PLACED_APART,
	PLACED_IN_PLACE,
	PLACED_SIDE_BY_SIDE, /* in the gaps between the input's rows */
	PLACED_COUNT,
};

struct image_recipe {
	uint32_t width, height;
	uint32_t offset; /* bytes past a 128-byte boundary */
	uint32_t gap;    /* bytes between rows */
};

struct recipe {
	uint32_t operation;
	union pixring_params params;
	uint8_t type, channels, bits; /* of the input; 0 as in struct pixring_image */
	uint32_t bins;
	struct image_recipe input, operand;
	struct image_recipe output; /* its size follows from the rest */
	enum content content;
	enum placement placement;
	uint64_t seed;
};

struct test_case {
	struct recipe recipe;
	struct task task; /* checked, and so fit for an engine */
	struct span memory;
	uint8_t *before; /* a copy of `memory`, from case_remember() until it is checked */
};

/* Packed, aligned 8-bit noise with the default parameters, and a template of up to 8 by 8. */
struct recipe recipe_default(uint32_t operation, uint32_t width, uint32_t height);

/* Anything legal and quick for the reference, with sides from `min_side` to `max_side`. */
struct recipe recipe_random(uint64_t *state, uint32_t operation, uint32_t min_side,
			    uint32_t max_side);

bool operation_takes_16_bit_tones(uint32_t operation);

/* How much 128-byte-aligned memory a case needs: a multiple of 128. */
size_t case_bytes(const struct recipe *recipe);

/* Lays a case out and paints its images, which the caller may then change. */
struct test_case case_build(const struct recipe *recipe, void *memory);
struct test_case case_alloc(struct pixring *ring, const struct recipe *recipe);

struct pixring_request case_request(const struct test_case *test);

/* Call it before the request starts, and one of the next two after that has ended. */
void case_remember(struct test_case *test);

void case_check_untouched(struct test_case *test);

/* Asserts the right answer, or else an allowed refusal with the memory as it was. */
void case_check(struct test_case *test, int status, uint32_t reason,
		const union pixring_result *result);

/* Whether the engine under test gives a large job the whole GPU. */
bool test_engine_spreads_jobs(void);

/* Whether the engine under test has a stated limit that lets it refuse the task for this reason. */
bool refusal_is_allowed(const struct task *task, uint32_t reason);

/* Submits one request and waits for it. */
struct pixring_completion complete(struct pixring *ring, const struct pixring_request *request);

/* Remembers, runs and checks a case that lies in the producer's memory. */
struct pixring_completion case_run(struct pixring *ring, struct test_case *test);

/* The same for a recipe, and for up to 256 that are all in flight together. */
void run_recipe(struct pixring *ring, const struct recipe *recipe);
void run_recipes(struct pixring *ring, const struct recipe *recipes, unsigned count);

#endif
