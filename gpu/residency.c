#include "gpu/residency.h"

/* These hold for every GPU from sm_75 on, and no property reports them. A multiprocessor has four
 * partitions, each with a quarter of the registers, and a warp lives in one of them. */
#define PARTITIONS 4
#define WARP_REGISTER_UNIT 256

/* In the units in which a multiprocessor hands things out. */
struct claim {
	int64_t warps, warp_registers, shared_bytes;
};

static int64_t round_up(int64_t value, int64_t unit)
{
	return (value + unit - 1) / unit * unit;
}

static int64_t least(int64_t a, int64_t b)
{
	return a < b ? a : b;
}

static struct claim claim_of(const struct cudaDeviceProp *device, const struct footprint *block,
			     int64_t warp_unit)
{
	return (struct claim){
		.warps = round_up(round_up(block->threads, device->warpSize) / device->warpSize,
				  warp_unit),
		.warp_registers =
			round_up((int64_t)block->registers * device->warpSize, WARP_REGISTER_UNIT),
		.shared_bytes =
			round_up(block->shared_bytes + (int64_t)device->reservedSharedMemPerBlock,
				 device->major < 8 ? 256 : 128),
	};
}

uint32_t residency_blocks(const struct cudaDeviceProp *device, const struct footprint *kernel,
			  const struct footprint *guest)
{
	/* With a guest, a block counts as if each partition got as many warps as its fullest. */
	const struct claim each = claim_of(device, kernel, guest ? PARTITIONS : 1);
	const struct claim kept = guest ? claim_of(device, guest, PARTITIONS) : (struct claim){ 0 };
	const int64_t warps = device->maxThreadsPerMultiProcessor / device->warpSize - kept.warps;
	const int64_t partition_registers =
		(device->regsPerMultiprocessor - kept.warps * kept.warp_registers) / PARTITIONS;
	const int64_t shared_bytes =
		(int64_t)device->sharedMemPerMultiprocessor - kept.shared_bytes;
	int64_t blocks = device->maxBlocksPerMultiProcessor - (guest != NULL);

	blocks = least(blocks, warps / each.warps);
	blocks = least(blocks, partition_registers / each.warp_registers * PARTITIONS / each.warps);
	if (each.shared_bytes)
		blocks = least(blocks, shared_bytes / each.shared_bytes);
	return blocks > 0 ? (uint32_t)blocks : 0;
}
