#include <stdarg.h>
#include <stdio.h>

#include "gpu/engine.h"

#undef complain
int complain(struct complaint *why, int status, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(why->text, sizeof(why->text), format, arguments);
	va_end(arguments);
	return status;
}
