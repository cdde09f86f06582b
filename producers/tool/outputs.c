/* Where results go. All of it is settled before any file is read. */
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "producers/tool/batch.h"
#include "producers/tool/options.h"
#include "producers/tool/say.h"

/* A file that a task reads or writes. One that exists is known by its inode, whatever its name. */
struct claim {
	dev_t device;
	ino_t inode;
	const char *new_name; /* "" if it exists */
	const struct task *task;
	bool writes;
};

/* What follows the name's last dot, or its empty end. */
static const char *extension_of(const char *path)
{
	const char *name = basename(path), *dot = strrchr(name, '.');

	return dot ? dot + 1 : strchr(name, '\0');
}

static bool is_folder(const char *path)
{
	struct stat about;

	return !stat(path, &about) && S_ISDIR(about.st_mode);
}

static bool can_write_in(const char *folder)
{
	return !access(folder, W_OK | X_OK) ||
	       say("cannot write in the folder %s: %s", folder, strerror(errno));
}

static void name_in_folder(struct task *task, const char *folder)
{
	const char *name = basename(task->input), *old = extension_of(name);
	bool known = picture_can_write(old);
	int stem = known ? old - 1 - name : (int)strlen(name);

	task->extension = options.format ? options.format : known ? old : "png";
	if (asprintf(&task->output, "%s%s%.*s.%s", folder, *basename(folder) ? "/" : "", stem, name,
		     task->extension) < 0)
		must(NULL);
}

static int compare_files(const struct claim *a, const struct claim *b)
{
	if (a->device != b->device)
		return a->device < b->device ? -1 : 1;
	if (a->inode != b->inode)
		return a->inode < b->inode ? -1 : 1;
	return strcmp(a->new_name, b->new_name);
}

/* By file, then readers before writers, then as on the command line. */
static int compare_claims(const void *left, const void *right)
{
	const struct claim *a = left, *b = right;
	int order = compare_files(a, b);

	return order ? order : a->writes != b->writes ? a->writes - b->writes : a->task - b->task;
}

static struct claim claim(const char *path, const struct task *task, bool writes)
{
	struct stat about;

	if (stat(path, &about))
		return (struct claim){ 0, 0, path, task, writes };
	return (struct claim){ about.st_dev, about.st_ino, "", task, writes };
}

static void refuse_clashes(struct batch batch)
{
	struct claim *claims = must(calloc(2 * batch.count + 1, sizeof(*claims)));
	size_t count = 0;

	if (options.operand)
		claims[count++] = claim(options.operand, batch.tasks, false);
	for (struct task *task = batch.tasks; task < batch.tasks + batch.count; task++) {
		/* An input that is a folder, or missing, fails by itself when its turn comes. */
		if (is_folder(task->input) || access(task->input, F_OK))
			continue;
		claims[count++] = claim(task->input, task, false);
		claims[count++] = claim(task->output, task, true);
	}
	qsort(claims, count, sizeof(*claims), compare_claims);
	for (size_t i = 1; i < count; i++) {
		struct claim first = claims[i - 1], second = claims[i];

		if (!second.writes || compare_files(&first, &second))
			continue;
		free(claims);
		if (first.writes)
			wrong_usage(
				"%s and %s would both be written to %s; rename one, or use two runs",
				first.task->input, second.task->input, second.task->output);
		wrong_usage("%s is an input and would be overwritten; choose another output",
			    second.task->output);
	}
	free(claims);
}

static bool name_one_file(struct batch batch, const char *path)
{
	struct task *task = batch.tasks;
	char *folder = strndupa(path, basename(path) - path);

	task->extension = extension_of(path);
	if (!picture_can_write(task->extension))
		wrong_usage("%s: end the output's name in " PICTURE_EXTENSIONS
			    ", or in / for a folder",
			    path);
	task->output = must(strdup(path));
	refuse_clashes(batch);
	return can_write_in(*folder ? folder : ".");
}

bool batch_name_outputs(struct batch batch)
{
	const char *out = options.output;

	if (!out || !*out)
		wrong_usage("%s needs -o OUT: a file for one input, or else a folder",
			    options.command->name);
	if (!is_folder(out) && *basename(out)) {
		if (batch.count == 1 && !options.format)
			return name_one_file(batch, out);
		if (!access(out, F_OK) || picture_can_write(extension_of(out)))
			wrong_usage(
				"%s: with several inputs or --format, the output must be a folder",
				out);
	}
	for (size_t i = 0; i < batch.count; i++)
		name_in_folder(&batch.tasks[i], out);
	refuse_clashes(batch);
	if (!is_folder(out) && mkdir(out, 0777))
		return say("cannot make the folder %s: %s", out, strerror(errno));
	return can_write_in(out);
}
