#include "gpu/module.h"

#include <stdlib.h>

#include "gpu/device.h"
#include "gpu/operation.h"

#define OLDEST_ARCHITECTURE 75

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

static int load_compiled(struct module *module, const void *code, bool resident,
			 struct pixring_signature *signatures, struct complaint *why)
{
	cudaKernel_t kernel;
	void *declared;
	size_t bytes;

	TRY_CUDA(cudaLibraryLoadData(&module->library, code, NULL, NULL, 0, NULL, NULL, 0), why);
	TRY_CUDA(cudaLibraryGetKernel(&kernel, module->library,
				      resident ? "pixring_resident" : "pixring_one_block"),
		 why);
	TRY_CUDA(cudaLibraryGetGlobal(&declared, &bytes, module->library, "pixring_signatures"),
		 why);
	TRY_CUDA(cudaMemcpy(signatures, declared, bytes, cudaMemcpyDeviceToHost), why);
	module->resident = resident ? kernel : NULL;
	module->one_block = resident ? NULL : kernel;
	return 0;
}

static int load_files(struct module *module, const struct engine_config *config, bool resident,
		      struct catalogue *catalogue, struct complaint *why)
{
	struct pixring_signature signatures[MAX_LOADED_OPERATIONS] = { 0 };
	int major, minor;
	void *code = NULL;

	TRY_CUDA(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, config->device),
		 why);
	TRY_CUDA(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, config->device),
		 why);

	int status = module_compile(config->files, config->file_count, 10 * major + minor, resident,
				    &code, why);

	if (!status)
		status = load_compiled(module, code, resident, signatures, why);
	free(code);
	for (uint32_t i = 0; i < config->file_count && !status; i++)
		status = list_operation(module, &signatures[i], config->files[i], catalogue, why);
	return status;
}

int module_load(struct module *module, const struct engine_config *config, bool resident,
		struct catalogue *catalogue, struct complaint *why)
{
	*module =
		(struct module){ built_in_resident, built_in_one_block, BLOCK_SHARED_BYTES, NULL };

	int status = config->file_count ? load_files(module, config, resident, catalogue, why) : 0;

	if (status)
		return status;
	if (cudaFuncSetAttribute(resident ? module->resident : module->one_block,
				 cudaFuncAttributeMaxDynamicSharedMemorySize,
				 (int)module->shared_bytes))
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
	void *code = NULL;
	int status = module_compile(files, file_count, OLDEST_ARCHITECTURE, true, &code, why);

	free(code);
	return status;
}
