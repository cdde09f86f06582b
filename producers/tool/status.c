#include <stdlib.h>

#include "producers/tool/commands.h"
#include "producers/tool/options.h"
#include "producers/tool/say.h"
#include "shm/clock.h"

/* A server that is alive answers in well under a millisecond. */
#define STATUS_TIMEOUT_NS (2 * SECOND)

bool status_command(void)
{
	struct pixring_options wanted = { .socket = options.socket,
					  .timeout_ns = STATUS_TIMEOUT_NS };
	char *text;

	if (pixring_status(&wanted, options.json ? PIXRING_STATUS_JSON : 0, &text))
		return say("%s", pixring_error());
	fputs(text, stdout);
	free(text);
	return true;
}
