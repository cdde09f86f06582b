#include "gpu/operation.h"

#define ROW(number, name) [number] = &gpu_##name,

static const struct gpu_operation *const built_in[] = { FOR_EACH_BUILT_IN(ROW) };

const struct gpu_operation *gpu_operation_find(uint32_t number)
{
	return number < sizeof(built_in) / sizeof(*built_in) ? built_in[number] : NULL;
}
