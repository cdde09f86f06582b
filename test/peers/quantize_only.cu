/* Takes the place of gpu/resident.cu in a server whose blocks know no other operation. */
#include "shm/built_in.h"

#undef FOR_EACH_BUILT_IN
#define FOR_EACH_BUILT_IN(X) X(PIXRING_QUANTIZE, quantize)

#include "gpu/resident.cu"
