/* SPDX-License-Identifier: BSD-3-Clause */

/* Addresses, and peers that speak to the socket by hand. */

#include <fcntl.h>
#include <libgen.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "chan/wire.h"
#include "common/pattern.h"
#include "common/process.h"
#include "shm/host.h"

TestSuite(socket, .fini = test_process_end, .timeout = 60);

static struct sockaddr_un
path_of(const char *name)
{
	struct sockaddr_un path;

	CHECK_EQ(local_socket_path(name, SHM_SOCKET_KIND, &path), 0);
	return path;
}

static int
dial_host(void)
{
	struct sockaddr_un path = path_of(HOST_NAME);
	int fd = local_socket_connect(&path);

	CHECK_GE(fd, 0);
	return fd;
}

/* Returns its type, or 0 if the server hung up. */
static int
next_packet(int fd, struct shm_packet *packet)
{
	ssize_t size;

	HOST_WAIT((size = recv(fd, packet, sizeof(*packet), 0)) >= 0 || errno != EAGAIN);
	return size > 0 ? packet->type : 0;
}

/* With bytes after it, as a later release may send. */
static void
send_packet(int fd, struct shm_packet packet, int passed_fd)
{
	struct shm_packet longer[2] = {packet};

	longer[0].magic = SHM_MAGIC;
	CHECK_EQ(local_socket_send(fd, longer, sizeof(longer), passed_fd), sizeof(longer));
}

static void
send_request(int fd, uint8_t version_min, uint8_t version_max)
{
	send_packet(fd,
		    (struct shm_packet){.type = SHM_REQUEST,
					.version_min = version_min,
					.version_max = version_max,
					.private = wire_private_encode(WIRE_CODE_NONE, "")},
		    -1);
}

Test(socket, garbage_gets_a_hang_up)
{
	struct shm_packet packet;
	int fd;

	host_start("");
	fd = dial_host();
	pattern_fill(&packet, sizeof(packet), 3, 0);
	CHECK_EQ(write(fd, &packet, sizeof(packet)), sizeof(packet));
	CHECK_EQ(next_packet(fd, &packet), 0);
	close(fd);
	host_end();
}

Test(socket, a_later_release_is_served_if_it_speaks_our_version)
{
	struct shm_packet packet;
	int fd;

	host_start("");
	fd = dial_host();
	send_packet(fd, (struct shm_packet){.type = 200}, -1);
	send_request(fd, SHM_VERSION + 1, SHM_VERSION + 2);
	CHECK_EQ(next_packet(fd, &packet), SHM_REFUSE);
	CHECK_EQ(packet.code, SHM_REFUSE_VERSION);
	send_request(fd, SHM_VERSION, SHM_VERSION + 2);
	CHECK_EQ(next_packet(fd, &packet), SHM_LINK);
	CHECK_EQ(next_packet(fd, &packet), SHM_ACCEPT);
	close(fd);
	host_end();
}

static int
sealed_file(const char *name, off_t size, int seals)
{
	int file = memfd_create(name, MFD_ALLOW_SEALING);

	CHECK(ftruncate(file, size) == 0 && fcntl(file, F_ADD_SEALS, seals) == 0);
	return file;
}

static void
check_file_is_refused(off_t size, int seals)
{
	int file = sealed_file("ring", size, seals);
	int fd = dial_host();
	struct shm_packet link;
	struct shm_packet packet;

	send_request(fd, SHM_VERSION, SHM_VERSION);
	CHECK_EQ(next_packet(fd, &link), SHM_LINK);
	CHECK_EQ(next_packet(fd, &packet), SHM_ACCEPT);
	send_packet(fd, link, file);
	/* An accepted file would get this request an answer. */
	packet = (struct shm_packet){.magic = SHM_MAGIC, .type = SHM_REQUEST};
	local_socket_send(fd, &packet, sizeof(packet), -1);
	CHECK_EQ(next_packet(fd, &packet), 0);
	close(file);
	close(fd);
}

Test(socket, a_file_that_could_raise_a_signal_is_refused)
{
	const int seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_FUTURE_WRITE | F_SEAL_SEAL;

	host_start("");
	check_file_is_refused(64 << 20, seals & ~F_SEAL_SHRINK);
	check_file_is_refused(64 << 20, seals & ~F_SEAL_FUTURE_WRITE);
	check_file_is_refused(4096, seals);
	host_end();
}

/* Returns how often the server has mapped the file, once it has read the packet. */
static unsigned int
offer_window(off_t size, uint64_t claimed, int seals)
{
	int file = sealed_file("offered", size, seals);
	int fd = dial_host();
	struct shm_packet packet;
	unsigned int mappings;

	send_request(fd, SHM_VERSION, SHM_VERSION);
	CHECK_EQ(next_packet(fd, &packet), SHM_LINK);
	CHECK_EQ(next_packet(fd, &packet), SHM_ACCEPT);
	packet = (struct shm_packet){
		.type = SHM_WINDOW, .to = packet.from, .window = {4096, claimed}};
	send_packet(fd, packet, file);
	send_packet(fd, packet, file);
	send_request(fd, SHM_VERSION + 1, SHM_VERSION + 1);
	CHECK_EQ(next_packet(fd, &packet), SHM_REFUSE);
	mappings = count_mappings("memfd:offered");
	close(file);
	close(fd);
	HOST_WAIT(count_mappings("memfd:offered") == 0);
	return mappings;
}

Test(socket, a_window_is_mapped_once_and_only_if_it_is_sound)
{
	const int seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;

	host_start("");
	CHECK_EQ(offer_window(8192, 8192, seals), 1);
	CHECK_EQ(offer_window(8192, 8192, seals & ~F_SEAL_SHRINK), 0);
	CHECK_EQ(offer_window(8192, 8193, seals), 0);
	CHECK_EQ(offer_window(64 << 20, 64 << 20, seals), 0);
	host_end();
}

/* Plays a listener up to the next attempt's request, and returns that attempt's socket. */
static int
await_attempt(int listener, struct shm_packet *request)
{
	int fd;

	HOST_WAIT((fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK)) >= 0);
	CHECK_EQ(next_packet(fd, request), SHM_REQUEST);
	return fd;
}

Test(socket, the_window_of_a_failed_attempt_is_dropped)
{
	struct local_binding binding;
	struct shm_packet request;
	int listener;
	int file;
	int fd;

	host_start("");
	file = memfd_create("offered", MFD_ALLOW_SEALING);
	CHECK_EQ(ftruncate(file, 8192), 0);
	CHECK_EQ(fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL), 0);
	listener =
		local_socket_listen("dying", SHM_SOCKET_KIND, (struct local_guests){0}, &binding);
	CHECK_GE(listener, 0);
	CHECK(weir_chan_connect(suspect.poller, "shm://dying", "connect_timeout=60s", NULL) !=
	      NULL);
	fd = await_attempt(listener, &request);
	send_packet(
		fd,
		(struct shm_packet){.type = SHM_WINDOW, .to = request.from, .window = {4096, 8192}},
		file);
	HOST_WAIT(count_mappings("memfd:offered") == 1);
	close(fd);

	fd = await_attempt(listener, &request);
	CHECK_EQ(count_mappings("memfd:offered"), 0);
	/* A WRITE goes by the size alone. */
	CHECK_EQ(shm_qp_by_number(request.from)->requester.window.file.size, 0);
	local_socket_unlink(&binding);
	close(listener);
	close(file);
	close(fd);
	host_end();
}

Test(socket, only_this_user_may_open_it)
{
	struct stat status;

	host_start("");
	CHECK_EQ(stat(path_of(HOST_NAME).sun_path, &status), 0);
	CHECK_EQ(status.st_mode & 0777, 0600);
	CHECK(weir_chan_listen(suspect.poller, "shm://x", "allow_group=no such", NULL) == NULL);
	CHECK_MENTIONS(weir_last_error(), "allow_group 'no such'");
	host_end();
}

Test(socket, a_users_file_of_that_name_is_left_alone)
{
	struct sockaddr_un path;

	host_start("");
	path = path_of("file");
	CHECK_EQ(close(creat(path.sun_path, 0600)), 0);
	CHECK(weir_chan_listen(suspect.poller, "shm://file", NULL, NULL) == NULL);
	CHECK_EQ(rte_errno, EADDRINUSE);
	CHECK_EQ(unlink(path.sun_path), 0);
	host_end();
}

/* Anyone who can read the folder can lock it. */
Test(socket, a_lock_on_the_folder_keeps_nobody_from_listening)
{
	struct sockaddr_un path;
	int folder;

	host_start("");
	path = path_of("x");
	folder = open(dirname(path.sun_path), O_RDONLY | O_DIRECTORY);
	CHECK_EQ(flock(folder, LOCK_EX | LOCK_NB), 0);
	CHECK(weir_chan_listen(suspect.poller, "shm://x", NULL, NULL) != NULL);
	close(folder);
	host_end();
}

Test(socket, a_name_that_another_is_claiming_is_in_use_until_that_one_dies)
{
	char path[PATH_MAX];
	int claim;

	host_start("");
	snprintf(path, sizeof(path), "%s.lock", path_of("x").sun_path);
	claim = creat(path, 0600);
	CHECK_EQ(flock(claim, LOCK_EX | LOCK_NB), 0);
	CHECK(weir_chan_listen(suspect.poller, "shm://x", NULL, NULL) == NULL);
	CHECK_EQ(rte_errno, EADDRINUSE);
	close(claim);
	CHECK(weir_chan_listen(suspect.poller, "shm://x", NULL, NULL) != NULL);
	CHECK(access(path, F_OK) < 0);
	host_end();
}
