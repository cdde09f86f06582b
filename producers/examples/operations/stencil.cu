/* A 7-point stencil, iterated over a small 3-D grid of floats that stays in shared memory. The
 * image is the grid's planes one below another. Parameters:
 *
 *	u32[0]  planes   u32[1]  iterations, at most 1000
 *	f32[2]  the weight of a cell itself   f32[3]  the weight of each of its 6 neighbours
 *
 * Cells on the grid's faces keep their values. */
#include <pixring_operation.cuh>

constexpr uint32_t MAX_CELLS = 16 * 16 * 16;

__device__ int stencil(const pixring_job &job, void *shared, pixring_result &result)
{
	const uint32_t nz = job.params.u32[0], iterations = job.params.u32[1];
	const float own = job.params.f32[2], other = job.params.f32[3];

	if (!nz || job.input.height % nz || iterations > 1000)
		return -PIXRING_EINVAL;

	const uint32_t nx = job.input.width, ny = job.input.height / nz;
	const uint32_t plane = nx * ny, cells = plane * nz;
	float *now = (float *)shared, *next = now + MAX_CELLS;

	for (uint32_t i = threadIdx.x; i < cells; i += blockDim.x)
		now[i] = next[i] = pixring_row<float>(job.input, i / nx)[i % nx];
	__syncthreads();

	for (uint32_t done = 0; done < iterations; done++) {
		for (uint32_t i = threadIdx.x; i < cells; i += blockDim.x) {
			const uint32_t x = i % nx, y = i / nx % ny, z = i / plane;

			if (x && y && z && x < nx - 1 && y < ny - 1 && z < nz - 1)
				next[i] = own * now[i] +
					  other * (now[i - 1] + now[i + 1] + now[i - nx] +
						   now[i + nx] + now[i - plane] + now[i + plane]);
		}
		__syncthreads();

		float *const older = now;

		now = next;
		next = older;
	}

	for (uint32_t i = threadIdx.x; i < cells; i += blockDim.x)
		pixring_row<float>(job.output, i / nx)[i % nx] = now[i];
	return 0;
}

PIXRING_OPERATION(stencil, .input = { .types = PIXRING_TAKES(F32), .max_pixels = MAX_CELLS },
		  .output = { PIXRING_TAKES(F32), PIXRING_SAME_SIZE }, .in_place = true,
		  .shared_bytes = 2 * MAX_CELLS * sizeof(float), .work_ns = 100000)
