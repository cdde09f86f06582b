/* An operation that does what none should, as its first parameter says. */
#include <pixring_operation.cuh>

__device__ int unruly(const pixring_job &job, void *, pixring_result &)
{
	if (job.params.u32[0] == 1)
		*(volatile int *)job.params.u64[1] = 0;
	while (job.params.u32[0] == 2)
		__nanosleep(1000);
	return (int)job.params.u32[1];
}

PIXRING_OPERATION(unruly)
