/* The library's words: for errors, and for its version. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "handle.h"

static _Thread_local char last_error[512];

#undef fail
int fail(int status, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(last_error, sizeof(last_error), format, arguments);
	va_end(arguments);
	return status;
}

const char *pixring_error(void)
{
	return last_error;
}

const char *pixring_explain(int status, uint32_t reason)
{
	const char *text = reason_text(reason);

	if (text)
		return text;
	switch (status) {
	case -ECONNRESET:
		return "the server has died, stopped or dropped this producer; connect again";
	case -EIO:
		return "the server gave up after a GPU fault; see its log, and connect again once it has restarted";
	case -ECHILD:
		return "this handle was inherited through fork(); connect again in the child";
	case -ETIMEDOUT:
		return "the server did not answer in time";
	case -ENOMSG:
		return "no request is outstanding, so the wait would never end";
	case -EPROTO:
		return "the other end of the socket does not speak pixring's protocol";
	default:
		text = status <= 0 && status > -4096 ? strerrordesc_np(-status) : NULL;
		return text ? text : "unknown error";
	}
}

const char *pixring_version(void)
{
	return PIXRING_VERSION;
}
