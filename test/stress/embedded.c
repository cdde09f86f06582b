#include "test/stress/embedded.h"

#include <errno.h>
#include <sys/eventfd.h>

#include "server/engines.h"
#include "test/process.h"

static int pin(struct engine *engine, struct span memory, struct complaint *why)
{
	(void)engine;
	return memory.bytes == UNPINNABLE_BYTES ? complain(why, -ENOMEM, "cannot pin") : 0;
}

static void on_stop(struct watch *watch)
{
	control_stop(watch->owner);
}

static void *turn_loop(void *context)
{
	struct embedded *server = context;
	struct control *control = &server->control;
	struct complaint why;
	struct engine *engine;

	require(engine_open(&engine, &server->config.engine, &why) == 0);
	engine->pin = pin;
	require(control_open(control, &server->config, engine, server->listener.fd) == 0);
	loop_watch(&control->loop, &server->stop);
	while (control_running(control))
		loop_turn(&control->loop);
	require(pinner_bytes(control->pinner) == 0);
	control_close(control);
	engine->close(engine);
	return NULL;
}

void embedded_start(struct embedded *server)
{
	char folder[] = "/tmp/pixring-test-XXXXXX";
	struct complaint why;

	require(mkdtemp(folder));
	snprintf(server->socket, sizeof(server->socket), "%s/socket", folder);
	server->config.socket = server->socket;
	server->config.remove_folder = true;
	server->config.engine.name = "cpu";
	server->stop = (struct watch){ eventfd(0, EFD_CLOEXEC), on_stop, &server->control };
	require(listener_open(&server->listener, &server->config, &why) == 0);
	require(pthread_create(&server->thread, NULL, turn_loop, server) == 0);
}

void embedded_stop(struct embedded *server)
{
	eventfd_write(server->stop.fd, 1);
	pthread_join(server->thread, NULL);
	listener_withdraw(&server->listener);
	close(server->listener.fd);
	close(server->stop.fd);
}
