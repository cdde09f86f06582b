/* Compiles users' files of operations, through NVRTC. */
#include <limits.h>
#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/toolkit.h"

#define MAX_HEADERS (MAX_LOADED_OPERATIONS + 8)
#define MAX_FILE_BYTES (1 << 20)

/* For each header that the makefile lists in CARRIED: its path, its text. Then an empty path. */
extern const char carried_sources[] __attribute__((visibility("hidden")));
__asm__(".pushsection .rodata\n"
	"carried_sources:\n"
	".irp path," CARRIED "\n"
	".asciz \"\\path\"\n"
	".incbin \"\\path\"\n"
	".byte 0\n"
	".endr\n"
	".byte 0\n"
	".popsection");

/* NVRTC has no system headers. */
static const char stdint_h[] = "#pragma once\n"
			       "typedef signed char int8_t; typedef unsigned char uint8_t;\n"
			       "typedef short int16_t; typedef unsigned short uint16_t;\n"
			       "typedef int int32_t; typedef unsigned uint32_t;\n"
			       "typedef long int64_t; typedef unsigned long uint64_t;\n"
			       "typedef unsigned long uintptr_t;\n"
			       "#define INT32_MAX 0x7fffffff\n"
			       "#define UINT32_MAX 0xffffffffu\n"
			       "#define UINT64_MAX 0xfffffffffffffffful\n";

#define FOR_EACH_CALL(X)                                                                           \
	X(nvrtcCreateProgram)                                                                      \
	X(nvrtcCompileProgram)                                                                     \
	X(nvrtcGetProgramLogSize)                                                                  \
	X(nvrtcGetProgramLog)                                                                      \
	X(nvrtcGetCUBINSize)                                                                       \
	X(nvrtcGetCUBIN)                                                                           \
	X(nvrtcDestroyProgram)

struct nvrtc {
	FOR_EACH_CALL(TOOLKIT_DECLARE)
};

struct source {
	char path[PATH_MAX];
	char text[MAX_FILE_BYTES + 1];
};

struct headers {
	const char *names[MAX_HEADERS], *texts[MAX_HEADERS];
	int count;
};

static int load_nvrtc(struct nvrtc *calls, struct complaint *why)
{
	void *library = toolkit_open("nvrtc", why);

	if (!library)
		return -ENOENT;
	FOR_EACH_CALL(TOOLKIT_FIND)
	return 0;
}

static void add_header(struct headers *headers, const char *name, const char *text)
{
	assert(headers->count < MAX_HEADERS);
	headers->names[headers->count] = name;
	headers->texts[headers->count++] = text;
}

static void add_carried(struct headers *headers)
{
	add_header(headers, "stdint.h", stdint_h);
	for (const char *path = carried_sources, *text; *path; path = text + strlen(text) + 1) {
		text = path + strlen(path) + 1;
		add_header(headers, strrchr(path, '/') + 1, text);
	}
}

/* NVRTC would read the file itself, but for the byte order mark that Windows editors begin with. */
static int read_source(const char *file, struct source *source, struct complaint *why)
{
	FILE *in = realpath(file, source->path) ? fopen(source->path, "re") : NULL;

	if (!in)
		return complain(why, -errno, "%s: %m", file);

	const size_t bytes = fread(source->text, 1, sizeof(source->text), in);
	const int error = ferror(in) ? errno : 0;

	fclose(in);
	if (error)
		return complain(why, -error, "%s: %s", file, strerror(error));
	if (bytes > MAX_FILE_BYTES)
		return complain(why, -EINVAL, "%s: an operation is a source file of at most 1 MiB",
				file);
	if (strlen(source->text) != bytes)
		return complain(why, -EINVAL,
				"%s: this is UTF-16, or no text at all; save it as UTF-8", file);
	if (strpbrk(source->path, "\"\\\n\r"))
		return complain(
			why, -EINVAL,
			"%s: #include cannot take a path with a quote, a backslash or a line break in it; rename it",
			file);
	if (memcmp(source->text, "\xef\xbb\xbf", 3) == 0)
		memset(source->text, ' ', 3);
	return 0;
}

/* Each file gets a namespace, so that their names cannot meet. */
static void write_loaded(FILE *out, const struct source *sources, uint32_t count)
{
	fputs("#include <pixring_operation.cuh>\n"
	      "constexpr pixring_signature pixring_declared = {};\n",
	      out);
	for (uint32_t i = 0; i < count; i++)
		fprintf(out,
			"namespace loaded_%u {\n"
			"#include \"%s\"\n"
			"#line 1 \"%s\"\n"
			"static_assert(pixring_declared.name[0], \"the file has no PIXRING_OPERATION()\");\n"
			"}\n",
			i, sources[i].path, sources[i].path);
	fputs("#line 1 \"pixring\"\n"
	      "__device__ pixring_signature pixring_signatures[] = {\n",
	      out);
	for (uint32_t i = 0; i < count; i++)
		fprintf(out, "loaded_%u::pixring_declared,\n", i);
	fputs("};\n"
	      "extern __shared__ uint4 operation_shared[];\n"
	      "extern \"C\" __device__ int\n"
	      "pixring_run_loaded(const pixring_job &job, pixring_result &result) {\n"
	      "switch (job.operation - PIXRING_FIRST_LOADED) {\n",
	      out);
	for (uint32_t i = 0; i < count; i++)
		fprintf(out,
			"case %u: return loaded_%u::pixring_entry(job, operation_shared, result);\n",
			i, i);
	fputs("}\nreturn -PIXRING_EINVAL;\n}\n", out);
}

static int report_errors(const struct nvrtc *nvrtc, nvrtcProgram program, struct complaint *why)
{
	size_t bytes = 0;

	nvrtc->nvrtcGetProgramLogSize(program, &bytes);

	char *log = calloc(bytes + 1, 1);

	if (log)
		nvrtc->nvrtcGetProgramLog(program, log);
	complain(why, -EINVAL, "an operation does not compile:\n%s", log ? log : "");
	free(log);
	return -EINVAL;
}

static int compile(const char *text, const struct headers *headers, int architecture,
		   struct cubin *cubin, struct complaint *why)
{
	char target[32];
	/* A block of 1024 threads has 64 registers for each. */
	const char *options[] = { target, "--std=c++20", "--fmad=false", "--device-c",
				  "--maxrregcount=64" };
	struct nvrtc nvrtc = { 0 };
	nvrtcProgram program;
	int status = load_nvrtc(&nvrtc, why);

	if (status)
		return status;
	snprintf(target, sizeof(target), "--gpu-architecture=sm_%d", architecture);
	if (nvrtc.nvrtcCreateProgram(&program, text, "pixring", headers->count, headers->texts,
				     headers->names))
		return complain(why, -ENOMEM, "NVRTC is out of memory");
	if (nvrtc.nvrtcCompileProgram(program, sizeof(options) / sizeof(*options), options))
		status = report_errors(&nvrtc, program, why);
	else if (nvrtc.nvrtcGetCUBINSize(program, &cubin->bytes) ||
		 !(cubin->data = malloc(cubin->bytes)) || nvrtc.nvrtcGetCUBIN(program, cubin->data))
		status = complain(why, -ENOMEM, "NVRTC is out of memory");
	nvrtc.nvrtcDestroyProgram(&program);
	return status;
}

int toolkit_compile(const char *const *files, uint32_t file_count, int architecture,
		    struct cubin *operations, struct complaint *why)
{
	struct source *sources = calloc(file_count, sizeof(*sources));
	struct headers headers = { 0 };
	char *loaded = NULL;
	size_t loaded_bytes;
	FILE *out = sources ? open_memstream(&loaded, &loaded_bytes) : NULL;
	int status = 0;

	if (!out) {
		free(sources);
		return complain(why, -ENOMEM, "out of memory");
	}
	for (uint32_t i = 0; i < file_count && !status; i++) {
		status = read_source(files[i], &sources[i], why);
		for (uint32_t earlier = 0; earlier < i && !status; earlier++)
			if (strcmp(sources[earlier].path, sources[i].path) == 0)
				status = complain(why, -EEXIST, "%s is named twice", files[i]);
		add_header(&headers, sources[i].path, sources[i].text);
	}
	write_loaded(out, sources, file_count);
	fclose(out);
	add_carried(&headers);
	if (!status)
		status = compile(loaded, &headers, architecture, operations, why);
	free(loaded);
	free(sources);
	return status;
}
