/* What travels on the server's SOCK_SEQPACKET socket. docs/architecture.md tells the story.
 *
 * A message is a header and a body. Bodies only ever grow at the end: a reader ignores bytes that
 * it does not know and takes missing ones as 0. Anything that must not be ignored is first agreed
 * on as a feature. A packet of one byte is no message but the doorbell of a parked producer. */
#ifndef SHM_PROTOCOL_H
#define SHM_PROTOCOL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/un.h>

#define PROTOCOL_MAGIC 0x72786970u /* "pixr" */
#define PROTOCOL_OLDEST 1
#define PROTOCOL_NEWEST 1
#define SYSTEM_SOCKET "/run/pixring/socket"

/* A reply has its question's type and serial, or is a refusal. */
enum message_type {
	MESSAGE_REFUSAL = 1,
	MESSAGE_HELLO = 2,  /* the reply brings the first segment and the wake-up socket */
	MESSAGE_GROW = 3,   /* the reply brings one more segment */
	MESSAGE_LOOKUP = 4, /* an operation's number */
	MESSAGE_STATUS = 5, /* needs no hello; the reply brings a file that holds the text */
};

struct refusal {
	int32_t status; /* -errno */
	char text[252]; /* the cause and the cure */
};

struct hello {
	uint32_t oldest, newest; /* versions that the producer speaks */
	uint64_t features;       /* that it could use; none yet */
	uint32_t depth;          /* 1 to MAX_DEPTH */
	uint32_t reserved;
};

struct welcome {
	uint32_t version;  /* the newest that both speak */
	uint32_t depth;    /* of the rings: a power of two, at least what was asked */
	uint64_t features; /* that both have */
	uint64_t segment_bytes;
	uint64_t max_bytes; /* of all this producer's segments */
	uint32_t max_segments;
	uint32_t spin_ns; /* how long it pays to spin for a response */
};

struct grow {
	uint64_t bytes;   /* the reply may round it up */
	uint32_t segment; /* in the reply: its number */
	uint32_t reserved;
};

struct lookup {
	char name[32];
	/* In the reply: */
	uint32_t operation;
	uint32_t output_types, output_like_input; /* of its struct pixring_rule */
	uint32_t reserved;
};

struct status {
	uint32_t json; /* 1, or 0 for a table */
};

struct message {
	uint32_t magic;
	uint16_t type;
	uint16_t length; /* of the header and body together */
	uint64_t serial;
	union {
		struct refusal refusal;
		struct hello hello;
		struct welcome welcome;
		struct grow grow;
		struct lookup lookup;
		struct status status;
	};
};

#define MESSAGE_HEADER_BYTES offsetof(struct message, refusal)
#define MESSAGE_MAX_FDS 2

enum {
	RECEIVED_MESSAGE,
	RECEIVED_DOORBELL,
};

/* None of these blocks or raises SIGPIPE. Errors are -errno. */

/* Fills in the magic and the length, and sends the message with `fd_count` descriptors. */
int message_send(int socket, struct message *message, size_t body_bytes, const int *fds,
		 unsigned fd_count);

/* Returns RECEIVED_*, -EAGAIN, -ECONNRESET once the peer has gone, or -EPROTO. Descriptors that
 * did not come are -1 in `fds`. With `fds` NULL, any that came are dropped unopened. */
int message_receive(int socket, struct message *message, int fds[MESSAGE_MAX_FDS]);

/* Sends one byte: the doorbell, or a wake-up. */
int doorbell_ring(int socket);

/* Sets `address` to `path` or, if that is NULL, to $PIXRING_SOCKET or else the user's own socket.
 * Returns 1 for the user's own, 0 for a named one, or -ENAMETOOLONG. */
int socket_address(struct sockaddr_un *address, const char *path);

#endif
