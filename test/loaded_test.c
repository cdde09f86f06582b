/* Operations that the server loads from users' files. One server has all the examples. */
#include <errno.h>
#include <sys/wait.h>

#include "test/cases.h"

TestSuite(loaded, .timeout = TEST_TIMEOUT_S);

static struct server server;
static struct pixring *ring;
static uint64_t seed = 8;

static void need_gpu(void)
{
	shared_socket();
	if (test_engine_is("cpu"))
		cr_skip_test("loaded operations need a GPU");
}

static struct pixring_request request_for(const char *name)
{
	struct pixring_operation_info info;
	int status = pixring_lookup(ring, name, &info);

	cr_assert_eq(status, 0, "%s", pixring_error());
	return (struct pixring_request){ .operation = info.operation };
}

static struct pixring_image image_of(enum pixring_type type, void *data, uint32_t width,
				     uint32_t height)
{
	return (struct pixring_image){
		.data = data, .width = width, .height = height, .type = type
	};
}

/* Rows are `gap` bytes apart, and the output's gaps must keep their bytes. */
static void check_threshold(uint32_t width, uint32_t height, uint32_t gap, uint32_t level)
{
	const size_t stride = width + gap, bytes = stride * height;
	uint8_t *input = must_alloc(ring, bytes), *output = must_alloc(ring, bytes);
	struct pixring_request request = request_for("threshold");

	random_fill(&seed, input, bytes);
	memset(output, 7, bytes);
	request.input = pixring_grey(input, width, height);
	request.output = pixring_grey(output, width, height);
	request.input.stride = request.output.stride = stride;
	request.params.u32[0] = level;
	cr_assert_eq(complete(ring, &request).status, level > 255 ? -ERANGE : 0);
	for (size_t i = 0; i < bytes; i++)
		if (output[i] != (level > 255 || i % stride >= width ? 7
				  : input[i] < level                 ? 0
								     : 255))
			cr_assert_fail("threshold of %u x %u: byte %zu is %u", width, height, i,
				       output[i]);
}

static void check_search(uint32_t key_count, uint32_t value_count)
{
	int32_t *values = calloc(value_count, 4), *keys = calloc(key_count, 4),
		*found = calloc(key_count, 4);
	struct pixring_request request = request_for("search");
	struct pixring_completion done;
	uint32_t hits = 0;

	for (uint32_t i = 0; i < value_count; i++) /* sorted, with gaps and repeats */
		values[i] = (i ? values[i - 1] : -(int32_t)value_count) +
			    (int32_t)random_between(&seed, 0, 3);
	for (uint32_t i = 0; i < key_count; i++)
		keys[i] = (int32_t)random_between(&seed, 0, 2 * value_count + 8) -
			  (int32_t)value_count - 4;
	request.input = image_of(PIXRING_I32, keys, key_count, 1);
	request.operand = image_of(PIXRING_I32, values, value_count, 1);
	request.output = image_of(PIXRING_I32, found, key_count, 1);
	cr_assert_eq(pixring_run(ring, &request, &done), 0, "%s", pixring_error());

	for (uint32_t i = 0; i < key_count; i++) {
		uint32_t first = 0;

		while (first < value_count && values[first] != keys[i])
			first++;
		hits += first < value_count;
		if (found[i] != (first < value_count ? (int32_t)first : -1))
			cr_assert_fail("key %d among %u values is at %d", keys[i], value_count,
				       found[i]);
	}
	cr_assert_eq(done.result.u32[0], hits);
	free(values);
	free(keys);
	free(found);
}

static void check_stencil(int nx, int ny, int nz, uint32_t iterations)
{
	static float grid[4096], now[4096], next[4096];
	const float own = 0.4f, other = 0.1f;
	const int plane = nx * ny;
	struct pixring_request request = request_for("stencil");

	for (int i = 0; i < plane * nz; i++)
		grid[i] = next[i] = (float)random_between(&seed, 0, 100000) / 7;
	for (uint32_t done = 0; done < iterations; done++) {
		memcpy(now, next, sizeof(now));
		for (int z = 1; z < nz - 1; z++)
			for (int y = 1; y < ny - 1; y++)
				for (int i = z * plane + y * nx + 1; i % nx && i % nx < nx - 1; i++)
					next[i] = own * now[i] +
						  other * (now[i - 1] + now[i + 1] + now[i - nx] +
							   now[i + nx] + now[i - plane] +
							   now[i + plane]);
	}

	request.input = request.output = image_of(PIXRING_F32, grid, nx, ny * nz);
	request.params.u32[0] = nz;
	request.params.u32[1] = iterations;
	request.params.f32[2] = own;
	request.params.f32[3] = other;
	cr_assert_eq(pixring_run(ring, &request, NULL), 0, "%s", pixring_error());
	cr_assert_arr_eq(grid, next, sizeof(float) * plane * nz);
}

static void check_declarations_are_enforced(void)
{
	uint8_t *memory = must_alloc(ring, 65536);
	struct pixring_request request = request_for("stencil");

	request.input = request.output = image_of(PIXRING_I32, memory, 4, 4);
	cr_assert_eq(complete(ring, &request).reason, PIXRING_REASON_FORMAT);
	request.input = request.output = image_of(PIXRING_F32, memory + 2, 4, 4);
	cr_assert_eq(complete(ring, &request).reason, PIXRING_REASON_ALIGNMENT);
	request.input = request.output = image_of(PIXRING_F32, memory, 4097, 1);
	cr_assert_eq(complete(ring, &request).reason, PIXRING_REASON_IMAGE_LIMIT);
	request.input = image_of(PIXRING_F32, memory, 4, 4);
	request.output = image_of(PIXRING_F32, memory + 1024, 4, 3);
	cr_assert_eq(complete(ring, &request).reason, PIXRING_REASON_SHAPE);
	request.operation++;
	cr_assert_eq(complete(ring, &request).reason, PIXRING_REASON_OPERATION);
	request = request_for("threshold"); /* which declares no limit */
	request.input = request.output = pixring_grey(memory, 4097, 4096);
	cr_assert_eq(complete(ring, &request).reason, PIXRING_REASON_IMAGE_LIMIT);
}

Test(loaded, examples_equal_their_cpu_versions_and_built_ins_still_work)
{
	struct pixring_operation_info info;
	char *status;

	need_gpu();
	server_start(&server, "--operation",
		     source_path("producers/examples/operations/threshold.cu"), "--operation",
		     source_path("producers/examples/operations/search.cu"), "--operation",
		     source_path("producers/examples/operations/stencil.cu"), NULL);
	ring = connect_to(server.socket);

	check_threshold(64, 64, 0, 128);
	check_threshold(1, 1, 0, 0);
	check_threshold(63, 17, 5, 255);
	check_threshold(1024, 768, 0, 31);
	check_threshold(8, 8, 0, 256);
	for (uint32_t count = 1; count < 100000; count = count * 4 + (count > 1000))
		check_search(700, count);
	check_search(1, 4096);
	check_stencil(16, 16, 16, 10);
	check_stencil(5, 9, 7, 3);
	check_stencil(1, 1, 1, 2);
	check_declarations_are_enforced();
	for (uint32_t operation = 1; operation <= BUILT_IN_COUNT; operation++) {
		const struct recipe recipe = recipe_default(operation, 64, 64);

		run_recipe(ring, &recipe);
	}

	cr_assert_eq(pixring_lookup(ring, "thresold", &info), -EOPNOTSUPP);
	cr_assert_not_null(strstr(pixring_error(), "no operation called \"thresold\""));
	cr_assert_eq(
		pixring_status(&(struct pixring_options){ .socket = server.socket }, 0, &status),
		0);
	cr_assert_not_null(strstr(status, "threshold, search, stencil"), "%s", status);
	free(status);
	pixring_close(ring);
	server_stop(&server);
}

/* The server must fail the request, tell an idle producer too, and exit with 1 and these words. */
static void check_fatal(uint32_t how, const char *words)
{
	struct pixring_completion done;

	server_start(&server, "--operation", source_path("test/operations/unruly.cu"),
		     "--deadline-ms", "400", NULL);
	ring = connect_to(server.socket);

	struct pixring *idle = connect_to(server.socket);
	struct pixring_request request = request_for("unruly");

	request.params.u32[1] = 12345; /* a status that is no -errno */
	cr_assert_eq(complete(ring, &request).status, -EINVAL);
	request.params.i32[1] = -ECONNRESET; /* one that would mean a dead server */
	cr_assert_eq(complete(ring, &request).status, -EINVAL);
	request.params.u32[0] = how;
	cr_assert_eq(complete(ring, &request).status, -EIO);
	cr_assert_eq(pixring_wait(idle, &done, 1, PATIENCE_NS), -EIO);

	const int ended = server_wait(&server, 0);
	char *log = server_log(&server);

	cr_assert(WIFEXITED(ended) && WEXITSTATUS(ended) == 1, "%#x", ended);
	cr_assert_not_null(strstr(log, words), "%s", log);
	free(log);
	pixring_close(idle);
	pixring_close(ring);
}

Test(loaded, a_gpu_fault_or_an_overrun_fails_pending_requests_and_ends_the_server)
{
	need_gpu();
	check_fatal(1, "illegal memory access");
	check_fatal(2, "operation \"unruly\" ran past --deadline-ms 400");
	server_stop(&server);
}

Test(loaded, the_cpu_engine_says_that_it_has_none)
{
	struct pixring_operation_info info;

	shared_socket();
	if (!test_engine_is("cpu"))
		cr_skip_test("this is about the cpu engine");
	ring = connect_to(shared_socket());
	cr_assert_eq(pixring_lookup(ring, "threshold", &info), -EOPNOTSUPP);
	cr_assert_not_null(strstr(pixring_error(), "loaded operations need a GPU"));
	pixring_close(ring);
}
