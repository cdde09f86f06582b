/* The block-at-a-time kernels with only the built-in operations in them. */
#include "gpu/resident.cuh"

extern "C" {
extern const void *const built_in_resident = (const void *)pixring_resident;
extern const void *const built_in_one_block = (const void *)pixring_one_block;
}
