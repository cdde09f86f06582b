/* A handle's birth and death, and the questions that go over its socket. */
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "handle.h"

#define DEFAULT_DEPTH 256
#define DEFAULT_TIMEOUT_NS (30 * SECOND)

/* Makes a handle that has reached the server and said nothing yet. */
static int handle_open(struct pixring **handle, const struct pixring_options *theirs, size_t size)
{
	struct pixring_options options = { 0 };

	*handle = NULL;
	if ((theirs && !struct_import(&options, sizeof(options), theirs, size)) ||
	    options.flags & ~PIXRING_NO_SPIN)
		return fail(-EINVAL, "an option is unknown to libpixring " PIXRING_VERSION);
	if (options.depth > MAX_DEPTH)
		return fail(-EINVAL, "a depth of %u is past the limit of %u", options.depth,
			    MAX_DEPTH);

	struct pixring *ring = calloc(1, sizeof(*ring));

	if (!ring)
		return fail_plainly(-ENOMEM);
	ring->depth = options.depth ? options.depth : DEFAULT_DEPTH;
	ring->timeout_ns = options.timeout_ns ? options.timeout_ns : DEFAULT_TIMEOUT_NS;
	ring->spin_ns = options.flags & PIXRING_NO_SPIN ? 0 : INT64_MAX;
	*handle = ring;
	return socket_open(ring, options.socket);
}

static int make_tickets(struct pixring *ring)
{
	ring->tickets = calloc(ring->depth + 1, sizeof(*ring->tickets));
	ring->spare_tickets = calloc(ring->depth, sizeof(*ring->spare_tickets));
	ring->stash = calloc(ring->depth, sizeof(*ring->stash));
	if (!ring->tickets || !ring->spare_tickets || !ring->stash)
		return fail_plainly(-ENOMEM);
	for (uint32_t ticket = 0; ticket < ring->depth; ticket++)
		ring->spare_tickets[ring->spare_count++] = (uint16_t)ticket;
	return 0;
}

static int shake_hands(struct pixring *ring)
{
	struct message message = { .type = MESSAGE_HELLO,
				   .hello = { .oldest = PROTOCOL_OLDEST,
					      .newest = PROTOCOL_NEWEST,
					      .depth = ring->depth } };
	const struct welcome *welcome = &message.welcome;
	int fds[2];
	int status = socket_ask(ring, &message, sizeof(message.hello), fds, 2);

	if (status)
		return status;
	ring->wake = fds[1];
	if (welcome->version < PROTOCOL_OLDEST || welcome->version > PROTOCOL_NEWEST ||
	    welcome->depth < ring->depth || welcome->depth & (welcome->depth - 1) ||
	    welcome->segment_bytes <= rings_bytes(welcome->depth)) {
		close(fds[0]);
		return fail_plainly(-EPROTO);
	}
	status = heap_add(ring, fds[0], welcome->segment_bytes, rings_bytes(welcome->depth));
	if (status)
		return status;

	ring->rings = rings_attach(ring->segments[0].base, welcome->depth);
	if (ring->spin_ns)
		ring->spin_ns = welcome->spin_ns;
	if (load_acquire(&ring->rings.header->magic) != SEGMENT_MAGIC) /* [welcome] */
		return fail_plainly(-EPROTO);
	return 0;
}

int pixring_connect_sized(struct pixring **ring, const struct pixring_options *options,
			  size_t options_size)
{
	int status = handle_open(ring, options, options_size);

	if (!status)
		status = make_tickets(*ring);
	if (!status)
		status = shake_hands(*ring);
	if (status) {
		pixring_close(*ring);
		*ring = NULL;
	}
	return status;
}

void pixring_close(struct pixring *ring)
{
	if (!ring)
		return;
	socket_close(ring);
	for (uint32_t i = 0; i < ring->segment_count; i++)
		munmap(ring->segments[i].base, ring->segments[i].bytes);
	free(ring->extents);
	free(ring->stash);
	free(ring->spare_tickets);
	free(ring->tickets);
	free(ring);
}

int pixring_lookup_sized(struct pixring *ring, const char *name,
			 struct pixring_operation_info *info, size_t info_size)
{
	struct message message = { .type = MESSAGE_LOOKUP };

	if (strlen(name) >= sizeof(message.lookup.name))
		return fail(-EOPNOTSUPP,
			    "no operation is called \"%.64s\": names have at most %zu bytes", name,
			    sizeof(message.lookup.name) - 1);
	memcpy(message.lookup.name, name, strlen(name));

	int status = socket_ask(ring, &message, sizeof(message.lookup), NULL, 0);

	if (status)
		return status;

	struct pixring_operation_info found = { .operation = message.lookup.operation,
						.output_types = message.lookup.output_types,
						.output_like_input =
							message.lookup.output_like_input };

	struct_export(info, info_size, &found, sizeof(found));
	return 0;
}

static int read_text(int fd, char **text)
{
	struct stat file;

	if (fstat(fd, &file))
		return fail_plainly(-errno);
	*text = calloc(file.st_size + 1, 1);
	if (!*text)
		return fail_plainly(-ENOMEM);
	if (pread(fd, *text, file.st_size, 0) == file.st_size)
		return 0;
	free(*text);
	*text = NULL;
	return fail_plainly(-EPROTO);
}

int pixring_status_sized(const struct pixring_options *options, unsigned flags, char **text,
			 size_t options_size)
{
	struct message message = { .type = MESSAGE_STATUS,
				   .status.json = flags & PIXRING_STATUS_JSON };
	struct pixring *ring;
	int fd;

	*text = NULL;
	if (flags & ~PIXRING_STATUS_JSON)
		return fail(-EINVAL, "a status flag is unknown to libpixring " PIXRING_VERSION);

	int status = handle_open(&ring, options, options_size);

	if (!status)
		status = socket_ask(ring, &message, sizeof(message.status), &fd, 1);
	if (!status) {
		status = read_text(fd, text);
		close(fd);
	}
	pixring_close(ring);
	return status;
}
