/* pixringd: the process around the control loop. */
#include <err.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#include "server/control.h"
#include "server/engines.h"

struct daemon {
	struct config config;
	struct listener listener;
	struct control control;
	struct watch signals, lifeline;
};

/* systemd's readiness protocol: one datagram to the socket that the environment names. */
static void tell_service_manager(const char *state)
{
	const char *path = getenv("NOTIFY_SOCKET");
	struct sockaddr_un address;

	if (!path || socket_address(&address, path) < 0)
		return;
	if (path[0] == '@')
		address.sun_path[0] = '\0';

	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	sendto(fd, state, strlen(state), MSG_NOSIGNAL, (struct sockaddr *)&address,
	       offsetof(struct sockaddr_un, sun_path) + strlen(path));
	close(fd);
}

static void on_stop(struct watch *watch)
{
	struct daemon *daemon = watch->owner;

	listener_withdraw(&daemon->listener);
	tell_service_manager("STOPPING=1");
	control_stop(&daemon->control);
}

static void on_lifeline(struct watch *watch)
{
	struct daemon *daemon = watch->owner;
	char ignored[256];

	if (read(watch->fd, ignored, sizeof(ignored)) > 0)
		loop_watch(&daemon->control.loop, watch);
	else
		on_stop(watch);
}

/* Runs before any thread exists, so that all inherit the mask. Returns a signalfd. */
static int prepare_process(void)
{
	struct rlimit files;
	sigset_t stops;

	if (getrlimit(RLIMIT_NOFILE, &files) == 0) { /* each producer takes two */
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	sigemptyset(&stops);
	sigaddset(&stops, SIGTERM);
	sigaddset(&stops, SIGINT);
	sigprocmask(SIG_BLOCK, &stops, NULL);

	int fd = signalfd(-1, &stops, SFD_CLOEXEC);

	if (fd < 0)
		err(1, "signalfd");
	return fd;
}

static void announce(const struct daemon *daemon, const char *why_no_gpu)
{
	const struct engine *engine = daemon->control.engine;
	const char *path = daemon->listener.address.sun_path;
	const int refused = daemon->control.loop.refused;

	if (why_no_gpu[0])
		warnx("no GPU, so the cpu engine it is: %s", why_no_gpu);
	if (refused)
		warnx("io_uring is refused here (%s), as in Docker by default; using poll",
		      strerror(-refused));
	if (!engine_on_gpu(engine))
		warnx("serving at %s: cpu engine, %u threads", path, engine->blocks);
	else if (!engine->blocks)
		warnx("serving at %s: %s engine on %s", path, engine->name, engine->device);
	else
		warnx("serving at %s: %s engine on %s, %u blocks of %u threads", path, engine->name,
		      engine->device, engine->blocks, engine->threads);
}

static void report_ready(int fd)
{
	tell_service_manager("READY=1");
	if (fd < 0)
		return;
	if (write(fd, "\n", 1) < 0 && errno != EPIPE)
		warn("--ready-fd %d", fd);
	close(fd);
}

static int serve(struct daemon *daemon)
{
	const struct config *config = &daemon->config;
	struct control *control = &daemon->control;
	struct complaint why;
	struct engine *engine;

	if (engine_open(&engine, &config->engine, &why)) {
		warnx("%s", why.text);
		return 1;
	}

	int status = control_open(control, config, engine, daemon->listener.fd);

	if (status) {
		warnx("cannot start serving: %s", strerror(-status));
		engine->close(engine);
		return 1;
	}
	loop_watch(&control->loop, &daemon->signals);
	if (config->lifeline_fd >= 0)
		loop_watch(&control->loop, &daemon->lifeline);
	if (!config->quiet)
		announce(daemon, why.text);
	report_ready(config->ready_fd);

	while (control_running(control))
		loop_turn(&control->loop);

	if (relay_fault(control->relay)) {
		warnx("%s", relay_fault(control->relay));
		listener_withdraw(&daemon->listener);
		control_abandon(control);
		_exit(1); /* CUDA's own clean-up could wait for the grid for ever */
	}
	control_close(control);
	engine->close(engine);
	return 0;
}

int main(int argc, char **argv)
{
	static struct daemon daemon;
	struct config *config = &daemon.config;
	struct complaint why;

	config_parse(config, argc, argv);
	if (config->check_only) {
		if (gpu_check_operations(config->files, config->engine.file_count, &why))
			errx(1, "%s", why.text);
		return 0;
	}

	daemon.signals = (struct watch){ prepare_process(), on_stop, &daemon };
	daemon.lifeline = (struct watch){ config->lifeline_fd, on_lifeline, &daemon };
	if (listener_open(&daemon.listener, config, &why))
		errx(1, "%s", why.text);

	int status = serve(&daemon);

	listener_withdraw(&daemon.listener);
	return status;
}
