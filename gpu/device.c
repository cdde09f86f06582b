#include "gpu/device.h"

#include <stdlib.h>
#include <string.h>

#include "gpu/module.h"

int device_complain(struct complaint *why, const char *call, cudaError_t error)
{
	return complain(why, -EIO, "GPU error in %.*s: %s", (int)strcspn(call, "("), call,
			cudaGetErrorString(error));
}

/* CUDA reads these once, as it starts, and each would otherwise leave work stuck behind a grid that
 * never ends: a kernel loaded at its first launch, a launch that waits for its kernel, and streams
 * that share a hardware queue with the grid's. */
static void set_environment(void)
{
	setenv("CUDA_MODULE_LOADING", "EAGER", 1);
	unsetenv("CUDA_LAUNCH_BLOCKING");
	setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 1);
}

int device_open(int device, struct cudaDeviceProp *properties, struct complaint *why)
{
	int count = 0;

	set_environment();

	cudaError_t error = cudaGetDeviceCount(&count);

	if (error == cudaErrorInsufficientDriver)
		return complain(why, -ENODEV,
				"there is no NVIDIA driver, or it is older than CUDA %d",
				CUDART_VERSION / 1000);
	if (error)
		return complain(why, -ENODEV, "CUDA finds no GPU: %s", cudaGetErrorString(error));
	if (device >= count)
		return complain(why, -ENODEV,
				"--device %d: this machine's CUDA devices are 0 to %d", device,
				count - 1);
	TRY_CUDA(cudaGetDeviceProperties(properties, device), why);
	if (10 * properties->major + properties->minor < 75)
		return complain(why, -ENODEV,
				"%s is older than sm_75, the oldest that pixring runs on",
				properties->name);
	if (!properties->canUseHostPointerForRegisteredMem)
		return complain(why, -ENODEV,
				"%s cannot reach pinned memory at its host address, as under WSL",
				properties->name);
	TRY_CUDA(cudaSetDevice(device), why);
	return 0;
}

static struct span take_piece(struct span *memory)
{
	const uint64_t room = PIN_PIECE_BYTES - (uintptr_t)memory->base % PIN_PIECE_BYTES;
	const struct span piece = { memory->base, memory->bytes < room ? memory->bytes : room };

	memory->base += piece.bytes;
	memory->bytes -= piece.bytes;
	return piece;
}

int device_pin(struct span *memory, struct complaint *why)
{
	for (struct span left = *memory; left.bytes;) {
		const struct span piece = take_piece(&left);
		const cudaError_t error =
			cudaHostRegister(piece.base, piece.bytes, cudaHostRegisterMapped);

		if (!error)
			continue;
		cudaGetLastError();
		complain(
			why, -ENOMEM,
			"the server cannot pin %.1f MiB for the GPU: %s; free some memory, or raise its ulimit -l",
			(double)memory->bytes / (1 << 20), cudaGetErrorString(error));
		memory->bytes = piece.base - memory->base;
		return -ENOMEM;
	}
	return 0;
}

void device_unpin_piece(struct span *memory)
{
	cudaHostUnregister(take_piece(memory).base);
}
