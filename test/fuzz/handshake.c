/* Says anything on two connections to a real server. Every message must get a well-formed answer or
 * a hang-up, the server must give back all that the connections cost it, and a producer that was
 * there all along must still be served.
 *
 * The input is a series of steps: an action, a message type, a length, and that many bytes. */
#include <errno.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "test/stress/embedded.h"
#include "test/wire.h"

#define MAX_BYTES (2 << 20)

enum action {
	SEND_BYTES,
	SEND_MESSAGE,
	SEND_HELLO, /* of the right version, and of a depth that the type gives */
	RING_DOORBELL,
	REDIAL,
	ACTIONS,
	/* The other bits of an action's byte: */
	ON_SECOND_CONNECTION = 0x20,
	WITH_DESCRIPTOR = 0x40,
	WITHOUT_LISTENING = 0x80,
};

static struct embedded server;
static struct pixring *resident;
static struct pixring_request inversion;

static void check_answer(int socket)
{
	int fds[MESSAGE_MAX_FDS];
	const struct message answer = wire_receive(socket, fds);
	const uint64_t bytes = answer.type == MESSAGE_HELLO  ? answer.welcome.segment_bytes
			       : answer.type == MESSAGE_GROW ? answer.grow.bytes
							     : 0;
	struct stat file;

	require(answer.type <= MESSAGE_STATUS);
	require((fds[0] >= 0) == (bytes || answer.type == MESSAGE_STATUS));
	require((fds[1] >= 0) == (answer.type == MESSAGE_HELLO));
	if (bytes)
		require(bytes <= MAX_BYTES && !fstat(fds[0], &file) &&
			(uint64_t)file.st_size == bytes);
	if (answer.type == MESSAGE_HELLO)
		require(answer.welcome.depth <= MAX_DEPTH &&
			rings_bytes(answer.welcome.depth) < bytes);
	if (answer.type == MESSAGE_REFUSAL)
		require(answer.refusal.status < 0 && answer.refusal.text[0] &&
			memchr(answer.refusal.text, 0, sizeof(answer.refusal.text)));
	close(fds[0]);
	close(fds[1]);
}

static void take_step(int *socket, uint8_t flags, uint8_t type, const uint8_t *bytes, size_t length)
{
	const enum action action = flags % ON_SECOND_CONNECTION % ACTIONS;
	struct message message = { .type = type % 8 };

	if (action == SEND_BYTES) {
		send(*socket, bytes, length, MSG_DONTWAIT | MSG_NOSIGNAL);
	} else if (action == RING_DOORBELL) {
		doorbell_ring(*socket);
	} else if (action == REDIAL) {
		close(*socket);
		*socket = wire_dial(server.socket);
	} else {
		memcpy(&message.refusal, bytes, length);
		if (action == SEND_HELLO) {
			message.type = MESSAGE_HELLO;
			message.hello = (struct hello){ PROTOCOL_OLDEST, PROTOCOL_NEWEST,
							.depth = 1u << type % 14 };
			length = MAX(length, sizeof(message.hello));
		}
		if (message_send(*socket, &message, length, &(int){ STDIN_FILENO },
				 !!(flags & WITH_DESCRIPTOR)) == 0 &&
		    !(flags & WITHOUT_LISTENING))
			check_answer(*socket);
	}
}

static void stop(void)
{
	pixring_close(resident);
	embedded_stop(&server);
}

static int64_t start(void)
{
	config_defaults(&server.config);
	server.config.max_producers = 2;
	server.config.max_producer_bytes = MAX_BYTES;
	server.config.idle_ns = 1;
	embedded_start(&server);
	resident = require_connection((struct pixring_options){ .socket = server.socket });
	inversion = new_inversion(resident, 1, 1);
	atexit(stop);
	return status_number(server.socket, "pinned_bytes");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static int64_t pinned_bytes;

	if (!resident)
		pinned_bytes = start();

	const int64_t descriptors = count_descriptors(getpid());
	int sockets[] = { wire_dial(server.socket), wire_dial(server.socket) };

	for (size_t length; size >= 3; data += 3 + length, size -= 3 + length) {
		length = MIN(data[2], size - 3);
		take_step(&sockets[!!(data[0] & ON_SECOND_CONNECTION)], data[0], data[1], data + 3,
			  length);
	}
	close(sockets[0]);
	close(sockets[1]);
	require(pixring_run(resident, &inversion, NULL) == 0);
	await(status_number(server.socket, "pinned_bytes") == pinned_bytes);
	await(count_descriptors(getpid()) <= descriptors);
	return 0;
}
