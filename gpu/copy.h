/* Moving a view between pinned host memory and the GPU, on the copy engines. */
#ifndef GPU_COPY_H
#define GPU_COPY_H

#include <cuda_runtime_api.h>

#include "pixring_types.h"

/* Queues copies of the rows' own bytes, to or from a packed image of the same size in GPU memory.
 * Does nothing if that is the view itself, as an unused image's is. */
cudaError_t copy_view(const struct pixring_image *view, const struct pixring_image *packed,
		      enum cudaMemcpyKind direction, cudaStream_t stream);

#endif
