/* What is said on the socket, by producers older, newer, wrong and mute. */
#include <errno.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "server/control.h"
#include "test/harness.h"
#include "test/traffic.h"
#include "test/wire.h"

TestSuite(handshake, .timeout = TEST_TIMEOUT_S);

static void assert_refusal(struct message reply, int status, const char *words)
{
	cr_assert(reply.type == MESSAGE_REFUSAL && reply.refusal.status == status &&
			  strstr(reply.refusal.text, words),
		  "type %u, %d: %s", reply.type, reply.refusal.status, reply.refusal.text);
}

static struct message greet(struct hello hello)
{
	return wire_ask(wire_dial(shared_socket()),
			(struct message){ .type = MESSAGE_HELLO, .hello = hello }, sizeof(hello),
			NULL);
}

Test(handshake, a_protocol_mismatch_names_both_versions)
{
	char both[64];

	snprintf(both, sizeof(both), "98 to 99 and the server %u to %u", PROTOCOL_OLDEST,
		 PROTOCOL_NEWEST);
	assert_refusal(greet((struct hello){ .oldest = 98, .newest = 99, .depth = 1 }),
		       -EPROTONOSUPPORT, both);
	assert_refusal(greet((struct hello){ .depth = 1 }), -EPROTONOSUPPORT, "0 to 0");
}

Test(handshake, a_wrong_first_message_is_refused_with_the_reason)
{
	assert_refusal(greet((struct hello){ 1, 1, .depth = 0 }), -EINVAL, "depth");
	assert_refusal(greet((struct hello){ 1, 1, .depth = MAX_DEPTH + 1 }), -EINVAL, "depth");
	assert_refusal(greet((struct hello){ 1, 1, .depth = 1, .reserved = 1 }), -EINVAL,
		       "reserved");
	assert_refusal(wire_ask(wire_dial(shared_socket()),
				(struct message){ .type = MESSAGE_GROW }, 0, NULL),
		       -EPROTO, "hello");
}

Test(handshake, a_newer_producer_is_served_in_the_servers_version)
{
	struct {
		struct message known;
		char added[700];
	} hello = { { .magic = PROTOCOL_MAGIC,
		      .type = MESSAGE_HELLO,
		      .length = sizeof(hello),
		      .serial = 7,
		      .hello = { PROTOCOL_OLDEST, PROTOCOL_NEWEST + 5, .features = UINT64_MAX,
				 .depth = 3 } },
		    "what later versions say" };
	const int socket = wire_dial(shared_socket());
	int fds[MESSAGE_MAX_FDS];

	cr_assert_eq(write(socket, &hello, sizeof(hello)), sizeof(hello));

	const struct message reply = wire_receive(socket, fds);

	cr_assert(reply.type == MESSAGE_HELLO && reply.serial == 7);
	cr_assert(reply.welcome.version == PROTOCOL_NEWEST && !reply.welcome.features &&
		  reply.welcome.depth == 4);

	struct wire wire = wire_attach(socket, &reply.welcome, fds);

	assert_refusal(wire_ask(socket, (struct message){ .type = 999 }, 0, NULL), -ENOSYS, "999");
	wire_require_service(&wire, 1);
}

Test(handshake, bytes_that_are_no_message_end_the_connection)
{
	static const char request[] = "GET / HTTP/1.1\r\n\r\n";
	const int sockets[] = { wire_dial(shared_socket()), wire_join(shared_socket(), 1).socket };

	for (size_t i = 0; i < COUNT_OF(sockets); i++) {
		cr_assert_eq(write(sockets[i], request, sizeof(request)), sizeof(request));
		cr_assert_eq(wire_receive(sockets[i], NULL).type, 0);
	}
}

Test(handshake, descriptors_sent_to_the_server_are_not_kept)
{
	struct message question = { .type = MESSAGE_LOOKUP, .lookup.name = "invert" };
	const struct wire wire = wire_join(shared_socket(), 1);
	int gift[2];

	cr_assert_eq(pipe(gift), 0);
	cr_assert_eq(message_send(wire.socket, &question, sizeof(question.lookup), &gift[1], 1), 0);
	close(gift[1]);
	cr_assert_eq(wire_receive(wire.socket, NULL).lookup.operation, PIXRING_INVERT);
	cr_assert(becomes_readable(gift[0], PATIENCE_NS), "the pipe's other end is still open");
}

Test(handshake, a_segment_is_new_nameless_and_all_that_its_producer_can_reach)
{
	struct wire earlier = wire_join(shared_socket(), 1);
	struct response response;
	struct stat file;

	memset(earlier.segment.base, 0x5a, earlier.segment.bytes);
	wire_leave(&earlier);

	struct wire wire = wire_join(shared_socket(), 1);
	struct request request = wire_inversion(&wire);

	cr_assert(!fstat(wire.segment_fd, &file) && !file.st_nlink &&
		  (uint64_t)file.st_size == wire.segment.bytes);
	cr_assert_null(memchr(wire.rings.requests, 0x5a,
			      wire.segment.bytes - sizeof(struct segment_header)));
	for (int segment = 0; segment < 256; segment += 15) {
		request.input.segment = (uint8_t)segment;
		request.input.offset = segment ? 0 : wire.segment.bytes - WIRE_PIXELS + 1;
		wire_submit(&wire, request);
		cr_assert(wire_collect(&wire, &response) && response.status == -EFAULT);
	}
}

Test(handshake, connections_that_say_nothing_keep_nobody_out_nor_the_server_from_stopping)
{
	struct server server = { 0 };

	server_start(&server, ON_CPU, NULL);

	const int oldest = wire_dial(server.socket);

	for (int i = 0; i < MAX_STRANGERS + 100; i++)
		wire_dial(server.socket);
	traffic_run((struct traffic_plan){ .socket = server.socket, .depth = 4 }, 100);
	cr_assert_eq(wire_receive(oldest, NULL).type, 0);
	server_stop(&server);
}
