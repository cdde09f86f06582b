/* Linked into a copy of pixringd, this makes its cpu engine go wrong as $PIXRING_TEST_FAULT says,
 * so that tests can see the benchmark notice. */
#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "server/reference_job.h"
#include "shm/image.h"

/* The linker's --wrap gives these their names. */
int real_run_job(const struct pixring_job *job,
		 union pixring_result *result) __asm__("__real_reference_run_job");
int faulty_run_job(const struct pixring_job *job,
		   union pixring_result *result) __asm__("__wrap_reference_run_job");

static bool fault_is(const char *name)
{
	const char *fault = getenv("PIXRING_TEST_FAULT");

	return fault && strcmp(fault, name) == 0;
}

int faulty_run_job(const struct pixring_job *job, union pixring_result *result)
{
	static _Thread_local unsigned jobs;

	if (fault_is("error"))
		return -ENOMEM;
	if (fault_is("unwritten") || (++jobs == 50 && fault_is("stale once")))
		return 0;

	int status = real_run_job(job, result);

	if (fault_is("last byte"))
		image_row(&job->output, 0)[image_span(&job->output) - 1] ^= 1;
	if (fault_is("result"))
		result->match.x ^= 1;
	return status;
}
