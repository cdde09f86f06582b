/* The count of blocks that can be resident. */
#include "test/harness.h"

TestSuite(residency, .timeout = TEST_TIMEOUT_S);

#ifdef HAVE_CUDA
#include "gpu/device.h"
#include "gpu/module.h"
#include "gpu/operation.h"
#include "gpu/residency.h"

Test(residency, each_resource_can_be_the_limit_alone_and_beside_a_guest)
{
	static const struct cudaDeviceProp hopper = { .major = 9,
						      .warpSize = 32,
						      .maxThreadsPerMultiProcessor = 2048,
						      .maxBlocksPerMultiProcessor = 32,
						      .regsPerMultiprocessor = 65536,
						      .sharedMemPerMultiprocessor = 228 << 10,
						      .reservedSharedMemPerBlock = 1024 };
	static const struct footprint guest = { 512, 64, 32 << 10 };
	static const struct {
		struct footprint block;
		uint32_t alone, beside;
	} known[] = {
		{ { 256, 16, 0 }, 8, 6 },       /* threads */
		{ { 1, 16, 0 }, 32, 12 },       /* blocks; then a warp counts for each partition */
		{ { 256, 64, 0 }, 4, 2 },       /* registers */
		{ { 256, 33, 0 }, 6, 3 },       /* registers, rounded up to 40 */
		{ { 32, 16, 56 << 10 }, 4, 3 }, /* shared memory, to the byte */
		{ { 32, 16, (56 << 10) + 1 }, 3, 3 },
		{ { 1024, 64, 0 }, 1, 0 },
		{ { 1024, 65, 0 }, 0, 0 },
	};

	for (size_t i = 0; i < COUNT_OF(known); i++) {
		cr_assert_eq(residency_blocks(&hopper, &known[i].block, NULL), known[i].alone,
			     "row %zu", i);
		cr_assert_eq(residency_blocks(&hopper, &known[i].block, &guest), known[i].beside,
			     "row %zu", i);
	}
}

/* Returns CUDA's count, having compared ours with it. */
static uint32_t compare_with_cuda(const struct cudaDeviceProp *device, const struct kernel *kernel)
{
	struct cudaFuncAttributes attributes;
	int blocks = -1;

	cr_assert_eq(cudaFuncGetAttributes(&attributes, kernel->function), cudaSuccess);
	cudaOccupancyMaxActiveBlocksPerMultiprocessor(
		&blocks, kernel->function, (int)kernel->threads, kernel->dynamic_shared_bytes);

	const struct footprint footprint = { kernel->threads, attributes.numRegs,
					     attributes.sharedSizeBytes +
						     kernel->dynamic_shared_bytes };

	cr_assert_eq(residency_blocks(device, &footprint, NULL), (uint32_t)blocks,
		     "%u threads, %u registers, %u bytes", footprint.threads, footprint.registers,
		     footprint.shared_bytes);
	return blocks;
}

Test(residency, equals_the_occupancy_call_and_sizes_the_grid)
{
	const struct gpu_operation *operation;
	struct cudaDeviceProp device;
	struct complaint why;
	struct module module;

	shared_socket();
	if (!test_engine_is("queue"))
		cr_skip_test("this is about the queue engine");
	cr_assert_eq(device_open(0, &device, &why), 0, "%s", why.text);
	cr_assert_eq(module_load(&module, &device, &(struct engine_config){ 0 }, NULL, &why), 0,
		     "%s", why.text);

	for (uint32_t threads = 1; threads <= 1024; threads++) {
		compare_with_cuda(
			&device, &(struct kernel){ module.resident, threads, module.shared_bytes });
		compare_with_cuda(&device, &(struct kernel){ module.resident, threads,
							     threads * 37 % module.shared_bytes });
	}
	for (uint32_t number = 1; (operation = gpu_operation_find(number)); number++)
		for (uint32_t i = 0; i < operation->kernel_count; i++)
			compare_with_cuda(&device, &operation->kernels[i]);

	const uint32_t each = compare_with_cuda(
		&device, &(struct kernel){ module.resident, 96, module.shared_bytes });
	struct engine *engine = open_test_engine((struct engine_config){ .threads = 96 });

	cr_assert_eq(engine->blocks, each * device.multiProcessorCount);
	engine->close(engine);
}

#else

Test(residency, needs_the_cuda_toolkit)
{
	cr_skip_test("built without CUDA");
}

#endif
