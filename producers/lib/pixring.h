/* libpixring: image work on another process's GPU, in microseconds.
 *
 * Errors. Calls return 0 or a count, or else -errno; pixring_error() then has the cause in words.
 * Any call on a handle can return these, after which only pixring_close() is of use:
 *   -ECONNRESET  the server has died, stopped or dropped this producer: connect again
 *   -EIO         the server gave up after a GPU fault or an operation that overran its deadline
 *   -ECHILD      the handle was inherited through fork(): connect again in the child
 *
 * Threads. A handle may move between threads but serves one call at a time. Different handles
 * are independent, so give each thread its own, or hold a lock.
 *
 * Requests. Each one that pixring_submit() accepts completes exactly once, in any order, with an
 * error if the server dies. Its buffers are busy until then. A time-out cancels nothing.
 *
 * Growth. Structs travel with the caller's sizeof, which the inline functions supply; bindings
 * call the *_sized symbols. Fields and flags that this version does not know must be 0. */
#ifndef PIXRING_H
#define PIXRING_H

#include <stddef.h>
#include <string.h>

#include "pixring_types.h"

#ifdef __cplusplus
extern "C" {
#endif

#define PIXRING_VERSION "0.1.0"

#define PIXRING_FOREVER INT64_C(-1)
#define PIXRING_NO_SPIN 1u     /* pixring_options.flags: go straight to sleep when waiting */
#define PIXRING_STATUS_JSON 1u /* pixring_status() */

struct pixring;

/* All zero gives the defaults. */
struct pixring_options {
	const char *socket; /* NULL: $PIXRING_SOCKET, or the user's own server, or the system's */
	int64_t timeout_ns; /* for connect, alloc, lookup, status and run; 0: 30 s; < 0: none */
	uint32_t depth;     /* most requests submitted and not yet collected, to 4096; 0: 256 */
	uint32_t flags;
};

struct pixring_request {
	uint64_t tag;       /* yours; it comes back in the completion */
	uint32_t operation; /* enum pixring_operation */
	uint32_t flags;     /* none yet */
	struct pixring_image input;
	struct pixring_image operand; /* a second input, such as the template to match */
	struct pixring_image output;
	union pixring_params params;
};

struct pixring_completion {
	uint64_t tag;
	int32_t status;  /* 0 or -errno */
	uint32_t reason; /* enum pixring_reason */
	union pixring_result result;
};

/* What pixring_lookup() learns: enough to call an operation and to make its output. */
struct pixring_operation_info {
	uint32_t operation;
	uint32_t output_types;      /* bit t is set if it takes pixel type t; 0: it has no output */
	uint32_t output_like_input; /* what the output shares with the input: PIXRING_SAME_* */
	uint32_t reserved;
};

int pixring_connect_sized(struct pixring **ring, const struct pixring_options *options,
			  size_t options_size);
int pixring_submit_sized(struct pixring *ring, const struct pixring_request *requests,
			 unsigned count, size_t request_size);
int pixring_wait_sized(struct pixring *ring, struct pixring_completion *completions, unsigned count,
		       int64_t timeout_ns, size_t completion_size);
int pixring_poll_sized(struct pixring *ring, struct pixring_completion *completions, unsigned count,
		       size_t completion_size);
int pixring_run_sized(struct pixring *ring, const struct pixring_request *request,
		      struct pixring_completion *completion, size_t request_size,
		      size_t completion_size);
int pixring_lookup_sized(struct pixring *ring, const char *name,
			 struct pixring_operation_info *info, size_t info_size);
int pixring_status_sized(const struct pixring_options *options, unsigned flags, char **text,
			 size_t options_size);

/* Becomes a producer. `options` may be NULL. Fails with -ECONNREFUSED when no server listens,
 * -EACCES when either side distrusts the other, -EPROTONOSUPPORT, -EUSERS or -EDQUOT at a limit of
 * the server's, -ENOSPC or -ENOMEM when it cannot make or pin a segment, or -ETIMEDOUT. */
static inline int pixring_connect(struct pixring **ring, const struct pixring_options *options)
{
	return pixring_connect_sized(ring, options, sizeof(*options));
}

/* Unmaps every buffer and frees the handle, even with requests in flight. Takes NULL. In a forked
 * child it frees the child's copy and leaves the parent's connection alone. */
void pixring_close(struct pixring *ring);

/* Allocates a 128-byte-aligned buffer that the server can reach. It never moves, and stays mapped
 * until pixring_close() whatever becomes of the server. May block to ask for one more segment,
 * and then fails as pixring_connect() does for want of memory, or with -EBUSY while a segment that
 * timed out is still being made. */
int pixring_alloc(struct pixring *ring, size_t bytes, void **buffer);

/* Lets pixring_alloc() reuse a buffer that no request is using. Never blocks. Takes NULL; returns
 * -EINVAL for anything else that pixring_alloc() did not give. */
int pixring_free(struct pixring *ring, void *buffer);

/* Queues requests whose images lie in pixring_alloc() buffers. Never blocks. Returns how many
 * fitted, from the first on: fewer than `count` once `depth` are uncollected. A bad request is
 * accepted, and completes with an error. */
static inline int pixring_submit(struct pixring *ring, const struct pixring_request *requests,
				 unsigned count)
{
	return pixring_submit_sized(ring, requests, count, sizeof(*requests));
}

/* Collects up to `count` completions and returns how many. Never blocks. When the server has gone,
 * it completes each outstanding request with the error, and after that returns the error. */
static inline int pixring_poll(struct pixring *ring, struct pixring_completion *completions,
			       unsigned count)
{
	return pixring_poll_sized(ring, completions, count, sizeof(*completions));
}

/* As pixring_poll(), but spins briefly and then sleeps until there is at least one. Fails with
 * -ETIMEDOUT after `timeout_ns` unless that is PIXRING_FOREVER, with -EINTR if a signal handler ran
 * during the sleep, or with -ENOMSG if it would wait for ever with no request outstanding. */
static inline int pixring_wait(struct pixring *ring, struct pixring_completion *completions,
			       unsigned count, int64_t timeout_ns)
{
	return pixring_wait_sized(ring, completions, count, timeout_ns, sizeof(*completions));
}

/* Does one request on any memory and returns its status. Images outside pixring_alloc() buffers
 * are copied. Other requests' completions stay to be collected. `completion` may be NULL. After
 * -ETIMEDOUT the request's shared buffers stay busy until a later pixring_run() succeeds, and it
 * may take up one place of the depth until a poll or a wait finds it done. */
static inline int pixring_run(struct pixring *ring, const struct pixring_request *request,
			      struct pixring_completion *completion)
{
	return pixring_run_sized(ring, request, completion, sizeof(*request), sizeof(*completion));
}

/* The descriptor to watch for reading in an event loop, by level or by edge. Do not read or close
 * it. It becomes readable after pixring_arm() when a completion comes, now and then for nothing,
 * and for good when the server goes. */
int pixring_fd(const struct pixring *ring);

/* Call before each sleep on the descriptor. Never blocks. Returns 0 if the next completion will
 * make it readable, or 1 if pixring_poll() has something to return already, be it an error. A
 * later pixring_wait() or pixring_run() may use up the wake-up, so arm again after either. */
int pixring_arm(struct pixring *ring);

/* Finds a built-in or loaded operation by name, or fails with -EOPNOTSUPP. Asks the server, so
 * keep the answer; it holds for this handle. */
static inline int pixring_lookup(struct pixring *ring, const char *name,
				 struct pixring_operation_info *info)
{
	return pixring_lookup_sized(ring, name, info, sizeof(*info));
}

/* Asks a server to describe itself, as a table or JSON, without becoming a producer. The caller
 * passes `*text` to free(). */
static inline int pixring_status(const struct pixring_options *options, unsigned flags, char **text)
{
	return pixring_status_sized(options, flags, text, sizeof(*options));
}

/* Why this thread's last failed call failed. Valid until its next call. */
const char *pixring_error(void);

/* A completion's status and reason in words. The string is static. */
const char *pixring_explain(int status, uint32_t reason);

/* The PIXRING_VERSION of the library that is running. */
const char *pixring_version(void);

/* Without this, GCC warns that an output is read before it is written. */
#if defined(__GNUC__) && __GNUC__ >= 11
#define PIXRING_ADDRESS_ONLY_ __attribute__((access(none, 1)))
#else
#define PIXRING_ADDRESS_ONLY_
#endif

/* A packed 8-bit grey image. Set further fields for any other kind. */
PIXRING_ADDRESS_ONLY_
static inline struct pixring_image pixring_grey(const void *data, uint32_t width, uint32_t height)
{
	void *address = (void *)(uintptr_t)data; /* a plain cast would trip -Wcast-qual */
	struct pixring_image image = { address, width, height, 0, PIXRING_U8, 0, 0, 0 };

	return image;
}

/* Each pixring_prep*() sets a whole request, with a tag of 0. docs/operations.md has the
 * definitions. Where an operation makes an image, the output may be the input. */
static inline void pixring_prep(struct pixring_request *request, uint32_t operation,
				struct pixring_image input, struct pixring_image output)
{
	memset(request, 0, sizeof(*request));
	request->operation = operation;
	request->input = input;
	request->output = output;
}

static inline void pixring_prep_quantize(struct pixring_request *request,
					 struct pixring_image input, struct pixring_image output,
					 uint32_t levels, uint32_t flags)
{
	pixring_prep(request, PIXRING_QUANTIZE, input, output);
	request->params.quantize.levels = levels;
	request->params.quantize.flags = flags;
}

static inline void pixring_prep_equalize(struct pixring_request *request,
					 struct pixring_image input, struct pixring_image output)
{
	pixring_prep(request, PIXRING_EQUALIZE, input, output);
}

static inline void pixring_prep_clahe(struct pixring_request *request, struct pixring_image input,
				      struct pixring_image output, double clip, uint32_t columns,
				      uint32_t rows)
{
	pixring_prep(request, PIXRING_CLAHE, input, output);
	request->params.clahe.clip = clip;
	request->params.clahe.columns = columns;
	request->params.clahe.rows = rows;
}

/* `counts` gets `bins` counts for each channel in turn: it is a PIXRING_U32 output image. */
static inline void pixring_prep_histogram(struct pixring_request *request,
					  struct pixring_image input, uint32_t *counts,
					  uint32_t bins, uint64_t range)
{
	pixring_prep(request, PIXRING_HISTOGRAM, input,
		     pixring_grey(counts, bins, input.channels ? input.channels : 1));
	request->output.type = PIXRING_U32;
	request->params.histogram.range = range;
}

static inline void pixring_prep_match(struct pixring_request *request, struct pixring_image input,
				      struct pixring_image pattern, uint32_t flags)
{
	pixring_prep(request, PIXRING_MATCH, input, pixring_grey(NULL, 0, 0));
	request->operand = pattern;
	request->params.match.flags = flags;
}

static inline void pixring_prep_restore(struct pixring_request *request, struct pixring_image input,
					struct pixring_image output, float alpha, float beta,
					uint32_t max_sweeps)
{
	pixring_prep(request, PIXRING_RESTORE, input, output);
	request->params.restore.alpha = alpha;
	request->params.restore.beta = beta;
	request->params.restore.max_sweeps = max_sweeps;
}

static inline void pixring_prep_invert(struct pixring_request *request, struct pixring_image input,
				       struct pixring_image output)
{
	pixring_prep(request, PIXRING_INVERT, input, output);
}

#ifdef __cplusplus
}
#endif

#endif
