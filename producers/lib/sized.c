/* Structs from a caller that was built against an older or a newer header. */
#include "handle.h"

void struct_export(void *theirs, size_t their_size, const void *ours, size_t our_size)
{
	memset(theirs, 0, their_size);
	memcpy(theirs, ours, their_size < our_size ? their_size : our_size);
}

bool struct_import(void *ours, size_t our_size, const void *theirs, size_t their_size)
{
	struct_export(ours, our_size, theirs, their_size);
	for (size_t i = our_size; i < their_size; i++)
		if (((const uint8_t *)theirs)[i])
			return false;
	return true;
}
