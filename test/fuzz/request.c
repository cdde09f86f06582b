/* Makes any changes to a sound request. Whenever check_request() accepts it, its images must lie
 * inside their segments by this file's own arithmetic; and if it is small, the reference must run
 * it within those segments, which AddressSanitizer guards, and write only the output's rows.
 *
 * The input is an operation, and then a series of changes: a place, a length, and the new bytes. */
#include <sys/param.h>

#include "server/reference_job.h"
#include "shm/check.h"
#include "test/process.h"

#define REAL_BYTES 1024
#define SMALL_WORK_NS 20000
#define NUDGE 0x80 /* in a length: add or take 1 instead, which is what finds an edge */

/* The last two are the ones that requests can name but that cannot be run: an empty one, and a vast
 * one with no memory behind it. */
static uint8_t first[REAL_BYTES], second[REAL_BYTES];
static const struct span segments[] = { { first, sizeof(first) },
					{ second, sizeof(second) },
					{ NULL, 0 },
					{ (uint8_t *)((uintptr_t)1 << 62), UINT64_C(1) << 36 } };

#define SEGMENTS COUNT_OF(segments)

/* The input ends where its segment does, so that small changes cross the line. */
static struct request sound_request(uint32_t operation)
{
	const struct wire_image image = { .offset = REAL_BYTES - 64, .width = 8, .height = 8 };
	struct request request = { .operation = operation, .input = image, .output = image };

	request.output.segment = 1;
	if (operation == PIXRING_QUANTIZE) {
		request.params.quantize.levels = 4;
	} else if (operation == PIXRING_CLAHE) {
		request.params.clahe.columns = request.params.clahe.rows = 2;
	} else if (operation == PIXRING_HISTOGRAM) {
		request.output =
			(struct wire_image){ .width = 8, .height = 1, .type = PIXRING_U32 };
	} else if (operation == PIXRING_MATCH) {
		request.operand = request.output;
		request.output = (struct wire_image){ 0 };
	} else if (operation == PIXRING_RESTORE) {
		request.params.restore.max_sweeps = 2;
	}
	return request;
}

static uint64_t row_bytes(const struct wire_image *wire)
{
	return (uint64_t)wire->width * MAX(wire->channels, 1) << wire->type % 4;
}

static uint64_t stride(const struct wire_image *wire)
{
	return wire->stride ? wire->stride : row_bytes(wire);
}

/* Returns whether there is memory behind the image. */
static bool require_inside(const struct wire_image *wire, const struct pixring_image *image)
{
	require(image->width == wire->width && image->height == wire->height);
	if (!wire->width) {
		require(!image->data);
		return true;
	}
	require(wire->segment < SEGMENTS && wire->height && stride(wire) >= row_bytes(wire));
	require((__uint128_t)stride(wire) * (wire->height - 1) + row_bytes(wire) + wire->offset <=
		segments[wire->segment].bytes);
	require(image->data == segments[wire->segment].base + wire->offset);
	require(image->stride == stride(wire) && image->type == wire->type &&
		image->channels == MAX(wire->channels, 1));
	return wire->segment < 2;
}

static bool covers(const struct wire_image *wire, uint8_t segment, uint64_t at)
{
	return wire->width && wire->segment == segment && at >= wire->offset &&
	       (at - wire->offset) / stride(wire) < wire->height &&
	       (at - wire->offset) % stride(wire) < row_bytes(wire);
}

static void run(const struct request *request, const struct pixring_job *job)
{
	const bool in_place =
		job->input.data == job->output.data && job->operation != PIXRING_HISTOGRAM;
	union pixring_result result = { 0 };

	for (size_t at = 0; at < REAL_BYTES; at++)
		first[at] = second[at] = (uint8_t)(at * 37);
	require(reference_run_job(job, &result) == 0);

	for (uint8_t segment = 0; segment < 2; segment++) {
		for (size_t at = 0; at < REAL_BYTES; at++) {
			if (covers(&request->output, segment, at))
				require(covers(&request->input, segment, at) == in_place);
			else
				require(segments[segment].base[at] == (uint8_t)(at * 37));
		}
	}
}

/* Returns whether it was accepted. What `shape` remembers must never change the verdict. */
static bool judge(const struct request *request, struct shape *shape, bool last)
{
	struct pixring_job job, fresh_job;
	struct shape fresh = { 0 };
	const enum pixring_reason reason =
		check_request(NULL, request, segments, SEGMENTS, shape, &job);

	require(check_request(NULL, request, segments, SEGMENTS, &fresh, &fresh_job) == reason);
	if (reason) {
		require(reason_status(reason) < 0 && reason_text(reason));
		return false;
	}
	require(shape->work_ns == fresh.work_ns && job.operation == request->operation);
	require(memcmp(job.params.bytes, fresh_job.params.bytes, sizeof(job.params)) == 0);
	require(job.input.bits == fresh_job.input.bits && job.output.bits == fresh_job.output.bits);

	const int real = require_inside(&request->input, &job.input) +
			 require_inside(&request->operand, &job.operand) +
			 require_inside(&request->output, &job.output);

	if (last && real == 3 && shape->work_ns < SMALL_WORK_NS)
		run(request, &job);
	return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct request request = sound_request(size ? data[0] % PIXRING_INVERT + 1 : 1);
	struct shape shape = { 0 };

	require(judge(&request, &shape, false));
	for (size_t at = 1, length; at + 2 < size; at += 2 + length) {
		const size_t place = data[at] % sizeof(request);

		length = MIN(MIN(data[at + 1] % 8u + 1, size - at - 2), sizeof(request) - place);
		if (data[at + 1] & NUDGE)
			((uint8_t *)&request)[place] += data[at + 2] % 2 ? 1 : -1;
		else
			memcpy((uint8_t *)&request + place, &data[at + 2], length);
		judge(&request, &shape, false);
	}
	judge(&request, &shape, true);
	return 0;
}
