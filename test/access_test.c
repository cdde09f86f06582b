/* Who gets in, and whom a producer trusts. These need root, to be other users. */
#include <errno.h>
#include <grp.h>
#include <sys/stat.h>

#include "test/harness.h"

#define OWNER 60001
#define VISITOR 60002
#define TEAM 60010
#define OUTSIDERS 60011

static struct server server;

static void become(uid_t user, gid_t group, gid_t also)
{
	require(!setgroups(1, &also) && !setgid(group) && !setuid(user));
}

static void need_root(void)
{
	shared_socket();
	skip_unless_able("become another, and run pixringd as that one", become(OWNER, TEAM, TEAM);
			 require(access(built_path("pixringd"), X_OK) == 0));
}

TestSuite(access, .init = need_root, .timeout = TEST_TIMEOUT_S);

static void visit(const char *refusal)
{
	const struct pixring_options options = { .socket = server.socket };
	const int expected = refusal ? -EACCES : 0;
	struct pixring *ring;
	char *text;

	require(pixring_status(&options, 0, &text) == expected);
	require(pixring_connect(&ring, &options) == expected);
	if (refusal) {
		require(strstr(pixring_error(), refusal));
		return;
	}

	const struct pixring_request request = new_inversion(ring, 500, 500);

	require(pixring_run(ring, &request, NULL) == 0);
}

/* `refusal` is NULL for one who should be served. */
static void assert_visit(uid_t user, gid_t group, gid_t also, const char *refusal)
{
	cr_assert(child_succeeds(in_child(become(user, group, also); visit(refusal))),
		  "user %u of groups %u and %u", user, group, also);
}

Test(access, another_user_is_kept_out_by_the_mode_and_then_by_credentials)
{
	server_start(&server, ON_CPU, NULL);
	chmod(server.folder, 0755);
	assert_visit(VISITOR, TEAM, TEAM, "closed to this user");
	chmod(server.socket, 0666);
	assert_visit(VISITOR, TEAM, TEAM, "does not admit user 60002");
	server_stop(&server);
}

Test(access, a_group_lets_in_its_members_and_nobody_else)
{
	server_start(&server, ON_CPU, "--group", "60010", NULL);
	chmod(server.folder, 0755);
	assert_visit(VISITOR, TEAM, OUTSIDERS, NULL);
	assert_visit(VISITOR, OUTSIDERS, TEAM, NULL);
	assert_visit(VISITOR, OUTSIDERS, OUTSIDERS, "closed to this user");
	chmod(server.socket, 0666);
	assert_visit(VISITOR, OUTSIDERS, OUTSIDERS, "does not admit");
	server_stop(&server);
}

static void become_owner(void)
{
	require(!chown(server.folder, OWNER, TEAM) && !chmod(server.folder, 0755));
	become(OWNER, TEAM, TEAM);
}

Test(access, another_users_server_is_trusted_only_in_a_folder_of_its_own)
{
	server.before_exec = become_owner;
	server_start(&server, ON_CPU, "--group", "60010", NULL);
	assert_visit(VISITOR, TEAM, TEAM, NULL);
	assert_visit(0, 0, 0, NULL);

	chmod(server.folder, 01777);
	assert_visit(VISITOR, TEAM, TEAM, "not trusted");
	assert_visit(OWNER, TEAM, TEAM, NULL);

	cr_assert(!chown(server.folder, 0, 0) && !chmod(server.folder, 0755));
	assert_visit(0, 0, 0, "not trusted");
	server_stop(&server);
}

/* The default socket, $XDG_RUNTIME_DIR/pixring/socket, is made to lead to the server's. */
static void visit_by_default(const char *link)
{
	struct pixring *ring;

	require(symlink(".", link) == 0);
	unsetenv("PIXRING_SOCKET");
	setenv("XDG_RUNTIME_DIR", server.folder, 1);
	become(VISITOR, TEAM, TEAM);
	require(pixring_connect(&ring, NULL) == -EACCES && strstr(pixring_error(), "not trusted"));
}

Test(access, another_user_who_has_taken_the_default_socket_is_not_trusted)
{
	char link[sizeof(server.folder) + sizeof("/pixring")];

	server.before_exec = become_owner;
	server_start(&server, ON_CPU, "--group", "60010", NULL);
	snprintf(link, sizeof(link), "%s/pixring", server.folder);
	cr_assert(child_succeeds(in_child(visit_by_default(link))));
	server_stop(&server);
}
