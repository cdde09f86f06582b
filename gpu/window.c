#include "gpu/window.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/device.h"

#define NEEDS "--request-memory gpu needs "

#if __has_include(<vulkan/vulkan.h>)
#define VK_NO_PROTOTYPES
#include <vulkan/vulkan.h>

#define MAX_GPUS 64
#define ALLOCATION_UNIT (2 << 20)

struct window_handles {
	PFN_vkGetInstanceProcAddr find;
	VkInstance instance;
	VkPhysicalDevice gpu;
	VkDevice device;
	VkDeviceMemory memory;
	cudaExternalMemory_t imported;
};

#define VK(name) ((PFN_##name)vk->find(vk->instance, #name))

static int start_vulkan(struct window_handles *vk, struct complaint *why)
{
	const VkApplicationInfo application = { .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
						.apiVersion = VK_API_VERSION_1_1 };
	const VkInstanceCreateInfo info = { .sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
					    .pApplicationInfo = &application };
	void *loader = dlopen("libvulkan.so.1", RTLD_NOW);

	if (!loader || !(vk->find = dlsym(loader, "vkGetInstanceProcAddr")))
		return complain(why, -ENOENT, NEEDS "the Vulkan loader; install libvulkan1 (%s)",
				dlerror());

	VkResult result = VK(vkCreateInstance)(&info, NULL, &vk->instance);

	if (result)
		return complain(
			why, -ENOENT,
			NEEDS
			"NVIDIA's Vulkan driver, and none starts (Vulkan error %d); in a container, add \"graphics\" to NVIDIA_DRIVER_CAPABILITIES",
			result);
	return 0;
}

static int find_gpu(struct window_handles *vk, struct complaint *why)
{
	VkPhysicalDevice gpus[MAX_GPUS];
	uint32_t count = MAX_GPUS;
	struct cudaDeviceProp ours;
	int device;

	TRY_CUDA(cudaGetDevice(&device), why);
	TRY_CUDA(cudaGetDeviceProperties(&ours, device), why);
	if (VK(vkEnumeratePhysicalDevices)(vk->instance, &count, gpus) < 0)
		count = 0;
	for (uint32_t i = 0; i < count; i++) {
		VkPhysicalDeviceIDProperties id = {
			.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES
		};
		VkPhysicalDeviceProperties2 properties = {
			.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, .pNext = &id
		};

		VK(vkGetPhysicalDeviceProperties2)(gpus[i], &properties);
		if (memcmp(id.deviceUUID, ours.uuid.bytes, VK_UUID_SIZE) == 0) {
			vk->gpu = gpus[i];
			return 0;
		}
	}
	return complain(why, -ENOENT,
			NEEDS "NVIDIA's Vulkan driver, but none of Vulkan's %u devices is this %s",
			count, ours.name);
}

static int open_gpu(struct window_handles *vk, struct complaint *why)
{
	const VkDeviceQueueCreateInfo queue = { .sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
						.queueCount = 1,
						.pQueuePriorities = &(float){ 1 } };
	const VkDeviceCreateInfo info = {
		.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
		.queueCreateInfoCount = 1,
		.pQueueCreateInfos = &queue,
		.enabledExtensionCount = 1,
		.ppEnabledExtensionNames =
			&(const char *){ VK_KHR_EXTERNAL_MEMORY_FD_EXTENSION_NAME },
	};
	VkResult result = VK(vkCreateDevice)(vk->gpu, &info, NULL, &vk->device);

	return result ? complain(why, -ENOENT,
				 NEEDS "a Vulkan device that exports memory (Vulkan error %d)",
				 result)
		      : 0;
}

static int allocate(struct window_handles *vk, size_t bytes, void **host, struct complaint *why)
{
	const VkMemoryPropertyFlags wanted = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT |
					     VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT |
					     VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
	const VkExportMemoryAllocateInfo export = {
		.sType = VK_STRUCTURE_TYPE_EXPORT_MEMORY_ALLOCATE_INFO,
		.handleTypes = VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT
	};
	VkMemoryAllocateInfo info = { .sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
				      .pNext = &export,
				      .allocationSize = bytes };
	VkPhysicalDeviceMemoryProperties kinds;

	VK(vkGetPhysicalDeviceMemoryProperties)(vk->gpu, &kinds);
	while (info.memoryTypeIndex < kinds.memoryTypeCount &&
	       (kinds.memoryTypes[info.memoryTypeIndex].propertyFlags & wanted) != wanted)
		info.memoryTypeIndex++;
	if (info.memoryTypeIndex == kinds.memoryTypeCount)
		return complain(why, -ENOENT,
				NEEDS "GPU memory that the host can map, and this GPU offers none");

	VkResult result = VK(vkAllocateMemory)(vk->device, &info, NULL, &vk->memory);

	if (!result)
		result = VK(vkMapMemory)(vk->device, vk->memory, 0, VK_WHOLE_SIZE, 0, host);
	return result ? complain(why, -ENOMEM, NEEDS "%zu bytes of the GPU's BAR (Vulkan error %d)",
				 bytes, result)
		      : 0;
}

static int import(struct window_handles *vk, size_t bytes, void **device, struct complaint *why)
{
	const VkMemoryGetFdInfoKHR info = { .sType = VK_STRUCTURE_TYPE_MEMORY_GET_FD_INFO_KHR,
					    .memory = vk->memory,
					    .handleType =
						    VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT };
	struct cudaExternalMemoryHandleDesc handle = { .type = cudaExternalMemoryHandleTypeOpaqueFd,
						       .size = bytes };
	const struct cudaExternalMemoryBufferDesc whole = { .size = bytes };
	VkResult result = VK(vkGetMemoryFdKHR)(vk->device, &info, &handle.handle.fd);

	if (result)
		return complain(why, -EIO, NEEDS "Vulkan to export memory (Vulkan error %d)",
				result);
	TRY_CUDA(cudaImportExternalMemory(&vk->imported, &handle),
		 why); /* it takes the descriptor */
	TRY_CUDA(cudaExternalMemoryGetMappedBuffer(device, vk->imported, &whole), why);
	TRY_CUDA(cudaMemset(*device, 0, bytes), why);
	TRY_CUDA(cudaDeviceSynchronize(), why);
	return 0;
}

int window_open(struct window *window, size_t bytes, struct complaint *why)
{
	struct window_handles *vk = calloc(1, sizeof(*vk));
	int status = vk ? start_vulkan(vk, why) : complain(why, -ENOMEM, "out of memory");

	*window = (struct window){ .handles = vk };
	bytes = (bytes + ALLOCATION_UNIT - 1) / ALLOCATION_UNIT * ALLOCATION_UNIT;
	if (!status)
		status = find_gpu(vk, why);
	if (!status)
		status = open_gpu(vk, why);
	if (!status)
		status = allocate(vk, bytes, &window->host, why);
	return status ? status : import(vk, bytes, &window->device, why);
}

void window_close(struct window *window)
{
	struct window_handles *vk = window->handles;

	if (!vk)
		return;
	cudaFree(window->device);
	if (vk->imported)
		cudaDestroyExternalMemory(vk->imported);
	if (vk->device) {
		VK(vkFreeMemory)(vk->device, vk->memory, NULL);
		VK(vkDestroyDevice)(vk->device, NULL);
	}
	if (vk->instance)
		VK(vkDestroyInstance)(vk->instance, NULL);
	free(vk);
}

#else

int window_open(struct window *window, size_t bytes, struct complaint *why)
{
	(void)bytes;
	*window = (struct window){ 0 };
	return complain(
		why, -ENOENT,
		NEEDS
		"a pixring built with Vulkan's headers; install libvulkan-dev and build again");
}

void window_close(struct window *window)
{
	(void)window;
}

#endif
