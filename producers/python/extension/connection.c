#include "connection.h"

#include <poll.h>
#include <stdlib.h>

#include "batch.h"
#include "shm/clock.h"

/* No server dies and starts again as fast as this, so a busy caller need not ask the kernel. */
#define RESTART_NS (500 * MICROSECOND)

static unsigned forks;

static void count_fork(void)
{
	forks++;
}

__attribute__((constructor)) static void count_forks(void)
{
	pthread_atfork(NULL, NULL, count_fork);
}

int connection_open(struct connection *connection, const char *socket)
{
	connection->forks = forks;
	pthread_mutex_init(&connection->lock, NULL);
	pthread_cond_init(&connection->news, NULL);
	return pixring_connect(&connection->ring, &(struct pixring_options){ .socket = socket });
}

void connection_close(struct connection *connection)
{
	/* Only a thread that fork() left behind can hold the lock, and then nothing is whole. */
	if (pthread_mutex_trylock(&connection->lock))
		return;
	batches_forget(connection);
	pixring_close(connection->ring);
	pthread_mutex_unlock(&connection->lock);
}

bool connection_is_inherited(const struct connection *connection)
{
	return connection->forks != forks;
}

bool connection_is_usable(struct connection *connection)
{
	if (connection_is_inherited(connection) || connection->failure)
		return false;
	if (clock_ns() - connection->alive_ns < RESTART_NS)
		return true;

	struct pollfd hang_up = { .fd = pixring_fd(connection->ring), .events = POLLRDHUP };

	return poll(&hang_up, 1, 0) != 1;
}

int connection_lookup(struct connection *connection, const char *name,
		      struct pixring_operation_info *info)
{
	pthread_mutex_lock(&connection->lock);
	int status = pixring_lookup(connection->ring, name, info);
	pthread_mutex_unlock(&connection->lock);
	return status;
}

int buffer_open(struct buffer *buffer)
{
	struct connection *connection = buffer->connection;

	buffer->users = 1;
	pthread_mutex_lock(&connection->lock);
	int status = pixring_alloc(connection->ring, buffer->bytes, &buffer->data);
	pthread_mutex_unlock(&connection->lock);
	return status;
}

void buffer_release(struct buffer *buffer)
{
	if (--buffer->users)
		return;
	pixring_free(buffer->connection->ring, buffer->data);
	free(buffer);
}

void buffer_close(struct buffer *buffer)
{
	struct connection *connection = buffer->connection;

	if (connection_is_inherited(connection))
		return;
	pthread_mutex_lock(&connection->lock);
	buffer_release(buffer);
	pthread_mutex_unlock(&connection->lock);
}
