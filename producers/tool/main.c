/* pixring: the operations on image files, from a shell. docs/man/pixring.1 is its reference. */
#include <errno.h>
#include <locale.h>
#include <string.h>

#include "producers/tool/codec.h"
#include "producers/tool/options.h"
#include "producers/tool/replace.h"
#include "producers/tool/say.h"
#include "producers/tool/session.h"

int main(int argc, char **argv)
{
	setlocale(LC_CTYPE, "C.UTF-8"); /* names are taken as UTF-8, whatever the user's locale */
	options_parse(argc, argv);
	codec_set_up();
	replace_set_up();

	bool done = options.command->run();

	if (fflush(stdout) || ferror(stdout))
		done = say("cannot write to standard output: %s", strerror(errno));
	return session_close() && done ? 0 : 1;
}
