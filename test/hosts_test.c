/* Awkward hosts: seccomp filters, namespaces, a small /dev/shm and low resource limits. */
#include <errno.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "test/harness.h"
#include "test/traffic.h"
#include "test/wire.h"

TestSuite(hosts, .timeout = TEST_TIMEOUT_S);

static struct server server;
static const struct pixring_options options = { .socket = server.socket };
static const struct traffic_plan sleepy = { server.socket, 4, PIXRING_NO_SPIN, 100, 1 };

static void refuse_system_call(uint32_t number)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	require(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		      &(struct sock_fprog){ COUNT_OF(steps), steps }) == 0);
}

static void refuse_io_uring(void)
{
	refuse_system_call(SYS_io_uring_setup);
	refuse_system_call(SYS_io_uring_enter);
	refuse_system_call(SYS_io_uring_register);
}

static bool uses_io_uring(void)
{
	char *status = status_text(server.socket, PIXRING_STATUS_JSON);
	const bool uses = strstr(status, "\"io_uring\": true");

	free(status);
	return uses;
}

Test(hosts, where_io_uring_is_refused_the_server_says_so_and_works)
{
	skip_unless_able("install a seccomp filter", refuse_io_uring());
	server.before_exec = refuse_io_uring;
	server_start(&server, ON_CPU, "--idle-ms", "1", NULL);

	char *log = server_log(&server);
	const struct census before = census_take(server.socket, 0);
	struct bystander *bystander = bystander_start(sleepy);
	struct wire parked = wire_join(server.socket, 1);

	cr_assert(strstr(log, "io_uring is refused") && !uses_io_uring());
	for (int i = 0; i < 20; i++)
		child_kill(bystander_start(sleepy)->pid);
	await(load_relaxed(&parked.rings.header->parked));
	wire_require_service(&parked, 1);
	wire_leave(&parked);
	bystander_stop(bystander);
	cr_assert_leq(census_take(server.socket, 0).descriptors, before.descriptors);
	server_stop(&server);
	free(log);
}

static void refuse_send(void)
{
	refuse_system_call(SYS_sendto);
}

Test(hosts, where_io_uring_is_allowed_wake_ups_go_through_it)
{
	skip_unless_able("install a seccomp filter", refuse_send());
	skip_unless_able("use io_uring", syscall(SYS_io_uring_setup, 0, NULL);
			 require(errno == EFAULT));
	server.before_exec = refuse_send;
	server_start(&server, ON_CPU, NULL);
	cr_assert(uses_io_uring());
	traffic_run(sleepy, 1000);
	server_stop(&server);
}

static void mount_dockers_shm(void)
{
	require(unshare(CLONE_NEWNS) == 0 &&
		mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
	require(mount("shm", "/dev/shm", "tmpfs", 0, "size=64m") == 0);
}

Test(hosts, a_64_mib_dev_shm_holds_256_producers_and_when_full_refuses_without_sigbus)
{
	struct pixring *rings[256], *late;
	void *buffer;

	skip_unless_able("make a mount namespace", mount_dockers_shm());
	server.before_exec = mount_dockers_shm;
	server_start(&server, ON_CPU, NULL);
	for (size_t i = 0; i < COUNT_OF(rings); i++)
		rings[i] = connect_to(server.socket);

	const struct pixring_request request = new_inversion(rings[0], 3840, 2160);

	assert_fails(pixring_alloc(rings[1], 64 << 20, &buffer), -ENOSPC, "--shm-size");
	while (pixring_alloc(rings[1], 100 << 10, &buffer) == 0)
		memset(buffer, 1, 100 << 10);
	assert_fails(pixring_connect(&late, &options), -ENOSPC, "--shm-size");
	cr_assert_eq(pixring_run(rings[0], &request, NULL), 0);

	for (size_t i = 0; i < COUNT_OF(rings); i++)
		pixring_close(rings[i]);
	census_take(server.socket, 0);
	traffic_run(sleepy, 100);
	server_stop(&server);
}

/* The caller stays behind, as a shell for the first process of the new namespace. */
static void enter_pid_namespace(void)
{
	require(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && unshare(CLONE_NEWPID) == 0);

	const pid_t first = child_fork();

	if (first)
		_exit(!child_succeeds(first));
}

Test(hosts, a_producer_or_the_server_may_be_in_another_pid_namespace)
{
	skip_unless_able("make a PID namespace", enter_pid_namespace());
	server.before_exec = enter_pid_namespace;
	server_start(&server, ON_CPU, NULL);
	cr_assert_eq(status_number(server.socket, "\"pid\""), 1);
	traffic_run(sleepy, 100);
	cr_assert(child_succeeds(in_child(enter_pid_namespace(); traffic_run(sleepy, 100))));
	await(status_number(server.socket, "pinned_bytes") == 0);
	server_wait(&server, SIGKILL);
	server_stop(&server);
}

static void limit(int resource, rlim_t most)
{
	require(setrlimit(resource, &(struct rlimit){ most, most }) == 0);
}

static rlim_t most_files;

static void limit_files(void)
{
	limit(RLIMIT_NOFILE, most_files);
}

/* A producer keeps two descriptors, so the two limits run out at different steps. */
Test(hosts, a_server_out_of_descriptors_refuses_with_the_cure_and_recovers)
{
	server.before_exec = limit_files;
	for (most_files = 40; most_files < 42; most_files++) {
		struct pixring *rings[40];
		size_t count = 0;

		server_start(&server, ON_CPU, NULL);
		while (pixring_connect(&rings[count], &options) == 0)
			count++;
		cr_assert(count && strstr(pixring_error(), "ulimit -n"), "%s", pixring_error());
		while (count)
			pixring_close(rings[--count]);
		await(pixring_connect(rings, &options) == 0);
		pixring_close(rings[0]);
		cr_assert_eq(server_wait(&server, SIGTERM), 0);
	}
	server_stop(&server);
}

Test(hosts, silent_connections_cannot_use_up_a_servers_few_descriptors)
{
	most_files = 128;
	server.before_exec = limit_files;
	server_start(&server, ON_CPU, NULL);
	for (int i = 0; i < 200; i++)
		wire_dial(server.socket);
	traffic_run(sleepy, 100);
	server_stop(&server);
}

static void connect_with_ever_more_descriptors(void)
{
	const struct pixring_options shared = { .socket = shared_socket() };
	struct pixring *ring;
	int spare[3], status;

	limit(RLIMIT_NOFILE, 256);
	for (size_t i = 0; i < COUNT_OF(spare); i++)
		spare[i] = dup(STDERR_FILENO);
	while (dup(STDERR_FILENO) >= 0)
		;
	for (size_t i = 0; (status = pixring_connect(&ring, &shared)); i++)
		require(status == -EMFILE && i < COUNT_OF(spare) && close(spare[i]) == 0);
}

Test(hosts, a_producer_out_of_descriptors_is_told_so_and_leaks_none)
{
	shared_socket();
	cr_assert(child_succeeds(in_child(connect_with_ever_more_descriptors())));
}

static void limit_memory(void)
{
	prctl(PR_CAPBSET_DROP, CAP_IPC_LOCK); /* or root would ignore the limit */
	limit(RLIMIT_MEMLOCK, 64 << 10);
	limit(RLIMIT_FSIZE, 64 << 20);
}

/* Whether a pin counts as locked memory is up to the driver. */
Test(hosts, low_memory_limits_refuse_one_buffer_with_the_cure)
{
	void *buffer;

	on_gpu_only_as("streams");
	server.before_exec = limit_memory;
	server_start(&server, NULL);

	struct pixring *ring = connect_to(server.socket);
	const struct pixring_request request = new_inversion(ring, 8, 8);

	assert_fails(pixring_alloc(ring, 65 << 20, &buffer), -ENOMEM, "ulimit");
	cr_assert(pixring_alloc(ring, 16 << 20, &buffer) == 0 ||
		  strstr(pixring_error(), "ulimit -l"));
	cr_assert_eq(pixring_run(ring, &request, NULL), 0);
	pixring_close(ring);
	server_stop(&server);
}
