#include "gpu/module.h"

#include <stdlib.h>

#include "gpu/device.h"
#include "gpu/operation.h"
#include "gpu/toolkit.h"

extern const void *const built_in_resident, *const built_in_one_block;

/* Or any producer could run one block past the deadline, and so end the server, by size alone. */
static void limit_pixels(struct pixring_rule *rule)
{
	if (!rule->max_pixels)
		rule->max_pixels = 1 << 24;
}

static int list_operation(struct module *module, const struct pixring_signature *signature,
			  const char *file, struct catalogue *catalogue, struct complaint *why)
{
	if (operation_lookup(catalogue, signature->name))
		return complain(why, -EEXIST,
				"%s: there is already an operation called \"%s\"; rename it", file,
				signature->name);

	struct operation *listed = &catalogue->loaded[catalogue->loaded_count++];

	*listed = (struct operation){ .signature = *signature,
				      .params_bytes = sizeof(union pixring_params) };
	limit_pixels(&listed->signature.input);
	limit_pixels(&listed->signature.operand);
	limit_pixels(&listed->signature.output);
	if (signature->shared_bytes > module->shared_bytes)
		module->shared_bytes = signature->shared_bytes;
	return 0;
}

static int build_kernels(const char *const *files, uint32_t file_count, int architecture,
			 struct cubin *kernels, struct complaint *why)
{
	struct cubin operations = { 0 };
	const int status = toolkit_compile(files, file_count, architecture, &operations, why)
				   ?: toolkit_link(operations, architecture, kernels, why);

	free(operations.data);
	return status;
}

static int load_kernels(struct module *module, struct cubin kernels,
			struct pixring_signature *signatures, struct complaint *why)
{
	cudaKernel_t resident, one_block;
	void *declared;
	size_t bytes;

	TRY_CUDA(cudaLibraryLoadData(&module->library, kernels.data, NULL, NULL, 0, NULL, NULL, 0),
		 why);
	TRY_CUDA(cudaLibraryGetKernel(&resident, module->library, "pixring_resident"), why);
	TRY_CUDA(cudaLibraryGetKernel(&one_block, module->library, "pixring_one_block"), why);
	TRY_CUDA(cudaLibraryGetGlobal(&declared, &bytes, module->library, "pixring_signatures"),
		 why);
	TRY_CUDA(cudaMemcpy(signatures, declared, bytes, cudaMemcpyDeviceToHost), why);
	module->resident = resident;
	module->one_block = one_block;
	return 0;
}

static int load_files(struct module *module, const struct cudaDeviceProp *device,
		      const struct engine_config *config, struct catalogue *catalogue,
		      struct complaint *why)
{
	struct pixring_signature signatures[MAX_LOADED_OPERATIONS] = { 0 };
	struct cubin kernels = { 0 };
	int status = build_kernels(config->files, config->file_count,
				   10 * device->major + device->minor, &kernels, why)
			     ?: load_kernels(module, kernels, signatures, why);

	free(kernels.data);
	for (uint32_t i = 0; i < config->file_count && !status; i++)
		status = list_operation(module, &signatures[i], config->files[i], catalogue, why);
	return status;
}

static cudaError_t allow_shared(const void *kernel, uint32_t bytes)
{
	return cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
				    (int)bytes);
}

int module_load(struct module *module, const struct cudaDeviceProp *device,
		const struct engine_config *config, struct catalogue *catalogue,
		struct complaint *why)
{
	*module =
		(struct module){ built_in_resident, built_in_one_block, BLOCK_SHARED_BYTES, NULL };

	int status = config->file_count ? load_files(module, device, config, catalogue, why) : 0;

	if (status)
		return status;
	if (allow_shared(module->resident, module->shared_bytes) ||
	    allow_shared(module->one_block, module->shared_bytes))
		return complain(why, -EINVAL,
				"this GPU cannot give a block %u bytes of shared memory: %s",
				module->shared_bytes, cudaGetErrorString(cudaGetLastError()));
	return 0;
}

void module_unload(struct module *module)
{
	if (module->library)
		cudaLibraryUnload(module->library);
}

int gpu_check_operations(const char *const *files, uint32_t file_count, struct complaint *why)
{
	struct cubin kernels = { 0 };
	const int status = build_kernels(files, file_count, OLDEST_ARCHITECTURE, &kernels, why);

	free(kernels.data);
	return status;
}
