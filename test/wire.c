#include "test/wire.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/socket.h>

int wire_dial(const char *path)
{
	const int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	struct sockaddr_un address;

	require(path && socket_address(&address, path) == 0);
	require(connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0);
	return fd;
}

struct message wire_receive(int socket, int fds[MESSAGE_MAX_FDS])
{
	struct message message;

	require(becomes_readable(socket, PATIENCE_NS));

	const int status = message_receive(socket, &message, fds);

	require(status == RECEIVED_MESSAGE || status == -ECONNRESET);
	return message;
}

struct message wire_ask(int socket, struct message question, size_t body_bytes,
			int fds[MESSAGE_MAX_FDS])
{
	require(message_send(socket, &question, body_bytes, NULL, 0) == 0);
	return wire_receive(socket, fds);
}

struct wire wire_attach(int socket, const struct welcome *welcome, const int fds[MESSAGE_MAX_FDS])
{
	void *base =
		mmap(NULL, welcome->segment_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fds[0], 0);

	require(base != MAP_FAILED);
	return (struct wire){ .socket = socket,
			      .segment_fd = fds[0],
			      .wake = fds[1],
			      .segment = { base, welcome->segment_bytes },
			      .rings = rings_attach(base, welcome->depth) };
}

struct wire wire_join(const char *path, uint32_t depth)
{
	const struct message hello = {
		.type = MESSAGE_HELLO,
		.hello = { .oldest = PROTOCOL_OLDEST, .newest = PROTOCOL_NEWEST, .depth = depth }
	};
	const int socket = wire_dial(path);
	int fds[MESSAGE_MAX_FDS];
	const struct message reply = wire_ask(socket, hello, sizeof(hello.hello), fds);

	require(reply.type == MESSAGE_HELLO);
	return wire_attach(socket, &reply.welcome, fds);
}

void wire_leave(struct wire *wire)
{
	munmap(wire->segment.base, wire->segment.bytes);
	close(wire->segment_fd);
	close(wire->wake);
	close(wire->socket);
}

struct request wire_inversion(const struct wire *wire)
{
	const uint64_t offset = rings_bytes(wire->rings.mask + 1);

	return (struct request){
		.operation = PIXRING_INVERT,
		.input = { .offset = offset, .width = WIRE_SIDE, .height = WIRE_SIDE },
		.output = { .offset = offset + WIRE_PIXELS,
			    .width = WIRE_SIDE,
			    .height = WIRE_SIDE }
	};
}

void wire_submit(struct wire *wire, struct request request)
{
	memcpy(request_slot(&wire->rings, 0), &request, offsetof(struct request, sequence));
	request_publish(&wire->rings);
	fence_full();
	if (flag_answer(&wire->rings, &wire->rings.header->parked))
		doorbell_ring(wire->socket);
}

bool wire_collect(struct wire *wire, struct response *response)
{
	char wake_ups[64];

	for (;;) {
		flag_raise(&wire->rings, &wire->rings.header->asleep);
		if (response_waiting(&wire->rings))
			break;
		require(becomes_readable(wire->wake, PATIENCE_NS));
		if (read(wire->wake, wake_ups, sizeof(wake_ups)) <= 0)
			return false;
	}
	response_take(&wire->rings, response);
	return true;
}

void wire_require_service(struct wire *wire, uint8_t tone)
{
	const struct request request = wire_inversion(wire);
	struct response response;

	memset(wire->segment.base + request.input.offset, tone, 2 * WIRE_PIXELS);
	wire_submit(wire, request);
	require(wire_collect(wire, &response) && response.status == 0);
	for (size_t i = 0; i < WIRE_PIXELS; i++)
		require(wire->segment.base[request.output.offset + i] == 255 - tone);
}
