#include "gpu/copy.h"

#include <sys/param.h>

#include "gpu/module.h"
#include "shm/image.h"

static uint64_t left_in_piece(const uint8_t *host)
{
	return PIN_PIECE_BYTES - (uintptr_t)host % PIN_PIECE_BYTES;
}

static cudaError_t copy_bytes(uint8_t *host, uint8_t *gpu, uint64_t bytes,
			      enum cudaMemcpyKind direction, cudaStream_t stream)
{
	cudaError_t error = cudaSuccess;

	for (uint64_t done = 0, now; done < bytes && !error; done += now) {
		now = MIN(bytes - done, left_in_piece(host + done));
		error = direction == cudaMemcpyHostToDevice
				? cudaMemcpyAsync(gpu + done, host + done, now, direction, stream)
				: cudaMemcpyAsync(host + done, gpu + done, now, direction, stream);
	}
	return error;
}

cudaError_t copy_view(const struct pixring_image *view, const struct pixring_image *packed,
		      enum cudaMemcpyKind direction, cudaStream_t stream)
{
	uint64_t row_bytes = image_row_bytes(view);
	cudaError_t error = cudaSuccess;

	if (view->data == packed->data)
		return cudaSuccess;
	if (view->stride == row_bytes)
		return copy_bytes(view->data, packed->data, image_bytes(view), direction, stream);

	/* Rows that lie in one piece, gaps and all, go together. The last has no gap to call its
	 * own. */
	for (uint32_t y = 0, rows; y < view->height && !error; y += rows) {
		uint8_t *host = image_row(view, y), *gpu = image_row(packed, y);

		rows = MAX(MIN(view->height - 1 - y, left_in_piece(host) / view->stride), 1);
		if (rows == 1)
			error = copy_bytes(host, gpu, row_bytes, direction, stream);
		else if (direction == cudaMemcpyHostToDevice)
			error = cudaMemcpy2DAsync(gpu, row_bytes, host, view->stride, row_bytes,
						  rows, direction, stream);
		else
			error = cudaMemcpy2DAsync(host, view->stride, gpu, row_bytes, row_bytes,
						  rows, direction, stream);
	}
	return error;
}
