# SPDX-License-Identifier: BSD-3-Clause
"""Who may connect, and from where."""

import os
import signal

import pytest

from lab import NOBODY, children, mappings

GROUP = 54321
STRANGER = {"user": 54322, "group": 54322, "extra_groups": []}
MEMBERS = [{**STRANGER, "group": GROUP}, {**STRANGER, "extra_groups": [GROUP]}]
OWNER = {**NOBODY, "extra_groups": [GROUP]}
REFUSED = "(?i)denied|may not|allow_group"

# A rootless container. /tmp, /run and /dev/shm are its own, but for the socket's folder.
CONTAINER = ("unshare", "--user", "--map-root-user", "--net", "--ipc", "--mount", "--uts", "--pid",
             "--fork", "--kill-child", "--mount-proc", "sh", "-ec", """
    exec 3< "$0" 4< "$WEIR_RUN_DIR"
    for folder in /tmp /run /dev/shm; do mount -t tmpfs tmpfs "$folder"; done
    mkdir /run/sockets
    mount --no-canonicalize --bind /proc/self/fd/4 /run/sockets
    cp /proc/self/fd/3 /tmp/weir-perf
    cd /
    unset RUNTIME_DIRECTORY
    WEIR_RUN_DIR=/run/sockets exec /tmp/weir-perf "$@" 3<&- 4<&-
""")


@pytest.mark.root
def test_another_user_is_refused(lab):
    lab.hand_to_nobody()
    server = lab.perf_server(**OWNER)
    for user in (STRANGER, *MEMBERS):
        lab.perf_client("--count", 10, **user).exits(1).says(REFUSED)
    assert "started" not in server.err
    assert lab.perf_client("--count", 10, **NOBODY).result()["messages"] == 10


@pytest.mark.root
def test_a_group_can_be_allowed(lab):
    lab.hand_to_nobody()
    lab.perf_server("-o", f"allow_group={GROUP}", **OWNER)
    for member in MEMBERS:
        assert lab.perf_client("--count", 10, "--verify", **member).result()["messages"] == 10
    lab.perf_client("--count", 10, **STRANGER).exits(1).says(REFUSED)


@pytest.mark.root
@pytest.mark.parametrize("user, windows", [(NOBODY, 2), (MEMBERS[0], 0)])
def test_streams_share_their_rings_only_within_a_user(lab, user, windows):
    lab.hand_to_nobody()
    server = lab.perf_server("--stream", "-o", f"allow_group={GROUP}", **OWNER)
    client = lab.perf_client("--stream", "--size", "64K", "--seconds", 3600, "--verify", **user)
    server.says("started")
    for end in (server, client):
        assert sum("weir-window" in name for name, _ in mappings(end.pid)) == windows
    assert client.send(signal.SIGINT).result()["messages"] > 0


def test_a_group_that_does_not_exist(lab):
    server = lab.perf("--listen", "shm://x", "-o", "allow_group=no-such-group")
    server.exits(2).says("no-such-group")


def namespaces(pid):
    return {os.readlink(f"/proc/{pid}/ns/{kind}") for kind in ("user", "net", "ipc", "mnt", "pid")}


def test_rootless_containers_share_only_the_socket_folder(lab):
    user = {}
    if os.geteuid() == 0:
        lab.hand_to_nobody()
        user = NOBODY
    server = lab.perf_server("--once", wrapper=CONTAINER, **user)
    client = lab.perf_client("--size", 20_000, "--seconds", 3600, "--verify", wrapper=CONTAINER,
                             **user)
    server.says("started")
    (server_pid,), (client_pid,) = children(server.pid), children(client.pid)
    assert namespaces(server_pid).isdisjoint(namespaces(client_pid))
    os.kill(client_pid, signal.SIGINT)
    messages = client.result()["messages"]
    server.exits(0).says(f"messages {messages}, errors 0")
    assert messages > 0
