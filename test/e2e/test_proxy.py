# SPDX-License-Identifier: BSD-3-Clause
"""weir-proxyd as its users meet it: starting it, who may use it, its telemetry, and the apps."""

import configparser
import json
import os
import re
import shlex
import signal
import socket
import subprocess
from pathlib import Path

import pytest

import pcap
from lab import NOBODY, TIMEOUT, children, until
from nbdlab import MIB, PLUGIN, blank, noise
from proxylab import FOREVER, HOLDINGS, LIGHT, URI, Daemon
from test_access import CONTAINER, GROUP, MEMBERS, OWNER, STRANGER, namespaces
from test_config import show, values, write
from test_tcp import Network
from test_usage import APPS, check_refusal
from watch import host_fixture  # noqa: F401

ROOT = Path(__file__).resolve().parents[2]
UNIT = ROOT / "config" / "weir-proxyd.service"
WORK = [("--size", 64), ("--size", "300K"), ("--size", "300K", "--stream"),
        ("--size", "300K", "--op", "write"), ("--size", "300K", "--op", "read")]


def client(lab, *args, uri=URI, **options):
    return lab.perf("--connect", uri, "--json", "--verify", *LIGHT, *args, **options)


def pair(lab, *args, dev="proxy", **options):
    """Both ends from one command."""
    return lab.perf("--dev", dev, "--json", "--verify", "--count", 20, *LIGHT, *args, **options)


def passes(process, count=20):
    assert process.result()["messages"] == count


# Starting it.

@pytest.mark.parametrize("args, words", [
    ([], ["one --dev DRIVER"]),
    (["--dev", "shm", "--dev", "tcp"], ["one --dev", "--name"]),
    (["--dev", "proxy"], ["--dev proxy", "clients"]),
    (["--dev", "carrier"], ["carrier", "shm"]),
    (["--dev", "shm", "--listen", "shm://x"], ["--listen", "clients"]),
    (["--dev", "shm", "--frobnicate"], ["'--frobnicate'", "--name"]),
    (["--dev", "shm", "--name", "a/b"], ["'a/b'", "1 to 32"]),
    (["--dev", "shm", "--name", ""], ["''", "1 to 32"]),
    (["--dev", "shm", "-o", "signal_rate=0"], ["signal_rate", "'0'", "1 to 4096"]),
    (["--dev", "shm", "-o", "staging_scope=own"], ["'own'", "shared or private"]),
    (["--dev", "shm", "-o", "allow_user=no-such-user"], ["allow_user", "'no-such-user'"]),
])
def test_bad_usage(lab, args, words):
    check_refusal(lab.app("proxyd", *args), words)


def test_help_and_version(lab):
    text = lab.app("proxyd", "--help").exits(0).out
    assert text.startswith("Usage: weir-proxyd [EAL options --] [options]\n")
    assert "--name NAME" in text and "--listen" not in text
    assert re.search(r"signal_rate .*\n +Takes 1 to 4096; default 20", text)
    assert re.fullmatch(r"weir-proxyd \d+\.\d+\.\d+\n", lab.app("proxyd", "--version").exits(0).out)


@pytest.mark.parametrize("app", APPS)
def test_other_apps_refuse_its_options(lab, app):
    check_refusal(lab.app(app, "--connect", URI, "-o", "linger=1s,eager_completion=on"),
                  ["eager_completion", "weir-proxyd"])


@pytest.mark.parametrize("flag", ["--listen", "--connect"])
def test_no_daemon(lab, flag):
    process = lab.perf(flag, URI, *LIGHT, "-o", "connect_timeout=3600s").exits(1)
    assert f"no weir-proxyd serves {lab.run_dir}/proxyd.proxy" in process.err


def test_each_name_has_one_daemon(lab):
    Daemon(lab)
    other = Daemon(lab, "--name", "other")
    lab.app("proxyd", "--dev", "shm").exits(1).says("'proxyd' is in use")
    assert lab.sockets() == ["other.proxy", "proxyd.proxy"]
    passes(pair(lab, dev="proxy,daemon=other"))
    assert other.ask("info")["admitted"] == 2
    other.process.send(signal.SIGINT).exits(0)
    assert lab.sockets() == ["proxyd.proxy"]
    passes(pair(lab))


def test_weir_conf_serves_the_daemon_and_its_clients(lab):
    content = ("[proxyd]\nsignal_rate = 7\nstaging = 1M\neager_completion = on\n"
               "[weir-proxyd]\nsegment_size = 16K\n[proxy]\ndaemon = site\n")
    shown = values(show(lab, content, "-o", "staging=2M", app="proxyd"))
    assert [shown["proxyd", key] for key in ("signal_rate", "staging")] == ["7", "2M"]
    assert shown["connection", "segment_size"] == "16K"

    config = ("--config", write(lab, content))
    info = Daemon(lab, *config, "--name", "site", "-o", "staging=2M").ask("info")
    assert info.items() >= {"name": "site", "device": "shm", "signal_rate": 7, "staging": 2 * MIB,
                            "eager_completion": 1, "segment_size": 16384,
                            "max_mappings": 56000, "max_clients": 256}.items()
    passes(pair(lab, *config))


@pytest.mark.parametrize("abstract", [False, True], ids=["path", "abstract"])
def test_it_tells_systemd_once_it_serves(lab, abstract):
    path = lab.folder / "notify"
    manager = lab.on_close.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    manager.bind("\0" * abstract + str(path))
    manager.settimeout(TIMEOUT)
    environment = {"NOTIFY_SOCKET": "@" * abstract + str(path)}
    lab.app("proxyd", "--dev", "shm", env=environment)
    assert manager.recv(100) == b"READY=1"
    assert lab.sockets() == ["proxyd.proxy"]
    lab.app("proxyd", "--dev", "shm", env=environment).exits(1)
    manager.setblocking(False)
    with pytest.raises(BlockingIOError):
        manager.recv(100)


def test_the_units_command_line_is_accepted(lab):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read_string(UNIT.read_text())
    program, *args = shlex.split(unit["Service"]["ExecStart"])
    shown = values(lab.start(lab.build / "bin" / Path(program).name, *args, "--show-config"))
    assert shown["listener", "allow_group"] == unit["Service"]["Group"]


# Who may use it.

@pytest.mark.root
@pytest.mark.parametrize("option, guests, strangers", [
    pytest.param("", [NOBODY], [STRANGER, {}], marks=pytest.mark.full),
    (f"allow_group={GROUP}", MEMBERS, [STRANGER, {}]),
    (f"allow_user={STRANGER['user']}", [STRANGER], [{**MEMBERS[0], "user": 54323}, {}]),
], ids=["alone", "group", "user"])
def test_guests_are_served_and_strangers_and_root_are_not(lab, option, guests, strangers):
    lab.hand_to_nobody()
    daemon = Daemon(lab, "-o", option, **OWNER)
    lab.perf_server(*LIGHT, **OWNER)
    served = [client(lab, "--count", 20, **user) for user in guests]
    for refused in [client(lab, **user) for user in strangers]:
        refused.exits(1).says("weir-proxyd.*allow_user.*allow_group")
    for each in served:
        passes(each)
    assert daemon.ask("info")["admitted"] == len(guests)


@pytest.mark.root
def test_a_user_at_the_limit_of_mappings_leaves_room_for_another(lab):
    lab.hand_to_nobody()
    Daemon(lab, "-o", f"allow_group={GROUP},max_mappings=400", **OWNER)
    lab.perf_server(*LIGHT, **OWNER)
    greedy = lab.perf("--listen", "proxy://greedy", *LIGHT, "-o", "memory=16M", **MEMBERS[0])
    lab.perf("--connect", "shm://greedy", "--channels", 50, *LIGHT, "-o", "memory=16M",
             **OWNER).exits(1).says("max_mappings")
    passes(client(lab, "--count", 20, **OWNER))
    assert greedy.running


@pytest.mark.root
def test_a_second_user_is_told_how_to_get_a_runtime_folder(lab):
    script = 'mount -t tmpfs none /tmp && install -d -m 700 /tmp/dpdk/rte && exec "$@"'
    stranger = ("setpriv", f"--reuid={STRANGER['user']}", f"--regid={GROUP}", "--clear-groups")
    with open(lab.build / "bin" / "weir-perf", "rb") as program:
        lab.start("unshare", "-m", "sh", "-c", script, "sh", *stranger, "/dev/stdin", "--connect",
                  URI, *LIGHT, stdin=program,
                  env={"RUNTIME_DIRECTORY": None, "XDG_RUNTIME_DIR": None},
                  ).exits(1).says("/tmp/dpdk is another user's; set XDG_RUNTIME_DIR")


def test_a_rootless_container_needs_only_the_socket_folder(lab):
    user = {}
    if os.geteuid() == 0:
        lab.hand_to_nobody()
        user = NOBODY
    daemon = Daemon(lab, **user)
    server = lab.perf_server("--once", *LIGHT, **user)
    contained = client(lab, "--op", "write", "--size", "300K", *FOREVER, wrapper=CONTAINER, **user)
    server.says("started")
    pid, = children(contained.pid)
    assert namespaces(pid).isdisjoint(namespaces(daemon.pid))
    assert daemon.ask("client,1")["pid"] == pid
    os.kill(pid, signal.SIGINT)
    server.exits(0).says(f"writes {contained.result()['messages']}, errors 0")


@pytest.mark.full
@pytest.mark.parametrize("limit, args", [
    ("client_qps=2", ("--channels", 3)),
    ("client_memory=16M", ("--op", "write", "--size", "16M"))])
def test_a_client_over_its_quota_is_told_which(lab, limit, args):
    Daemon(lab, "-o", limit)
    pair(lab, *args).exits(1).says(limit.partition("=")[0])
    passes(pair(lab))


# Its drivers and lcores.

def test_on_tcp_a_client_with_no_network_reaches_a_host_name(lab):
    network = Network(lab)
    Daemon(lab, dev="tcp", wrapper=network.enter, **network.user)
    # "localhost" may give either first.
    for address in ("127.0.0.1", "[::1]"):
        network.server(f"tcp://{address}:7471", *LIGHT)
    passes(client(lab, "--count", 20, "--size", "300K", uri="proxy://localhost:7471",
                  wrapper=("unshare", "-Urn"), **network.user))

    lab.perf("--listen", "proxy://127.0.0.1:7472", *LIGHT, **network.user).says("listening at")
    passes(network.client("tcp://127.0.0.1:7472", "--op", "read", "--size", "300K", "--count", 20,
                          "--verify", *LIGHT))
    client(lab, **network.user).exits(1).says("HOST:PORT")


@pytest.mark.parametrize("dev, options", [
    ("shm", "pollers=2"), ("sim", ""),
    pytest.param("shm", "eager_completion=on,staging=256K", marks=pytest.mark.full),
    pytest.param("shm", "staging_scope=private,inline_threshold=0", marks=pytest.mark.full),
    pytest.param("sim,imm=off,max_inline=0,max_sges=1", "", marks=pytest.mark.full)])
def test_every_byte_of_each_kind_of_work_arrives(lab, dev, options):
    daemon = Daemon(lab, "-o", options, dev=dev)
    for process in [pair(lab, *work) for work in WORK]:
        passes(process)
    info = daemon.ask("info")
    assert (info["admitted"], info["dropped"]) == (2 * len(WORK), 0)
    daemon.stop()


@pytest.mark.full
def test_each_poller_takes_a_client(lab):
    def polling_threads():
        """Those that have no client wake once a second."""
        def wakes():
            return {task.name: int(re.search(r"\nvoluntary_ctxt_switches:\s*(\d+)",
                                             (task / "status").read_text())[1])
                    for task in Path(f"/proc/{daemon.pid}/task").iterdir()
                    if task.name == str(daemon.pid) or "worker" in (task / "comm").read_text()}
        return sum(count > 300 for count in wakes().values())

    daemon = Daemon(lab, "-o", "pollers=2")
    for number in (1, 2):
        lab.perf("--listen", f"{URI}{number}", *LIGHT).says("listening at")
        assert until(lambda: (found := polling_threads()) >= number and found, "a poller") == number


# Telemetry.

def documented_keys():
    section = (ROOT / "doc" / "weir-proxyd.md").read_text().partition("## Telemetry")[2]
    cells = re.findall(r"(?m)^\| (`\w.*?) \|", section.partition("\n## ")[0])
    return set(re.findall(r"\w+", " ".join(cells)))


def test_telemetry_counts_each_clients_own_traffic(lab):
    size = 3 * MIB
    daemon = Daemon(lab)
    (lab.folder / "input").write_bytes(noise(size))
    receiver = lab.app("cat", "--listen", URI, stdin=subprocess.PIPE).says("listening at")
    assert daemon.client(receiver).items() >= {"uid": os.geteuid(), "devices": 1, "qps": 0,
                                               "listeners": 1, "tx_bytes": 0}.items()
    with (lab.folder / "input").open() as source:
        sender = lab.app("cat", "--connect", URI, stdin=source)
    until(lambda: receiver.out_path.stat().st_size == size, "the bytes")
    assert daemon.ask("list") == {"list": [1, 2], "total": 2}
    until(lambda: daemon.client(sender)["tx_bytes"] >= size, "their count")
    sent, received = daemon.client(sender), daemon.client(receiver)
    assert sent.keys() == documented_keys() | {"pid", "uid"}
    assert size <= sent["tx_bytes"] < size + 4096 and received["tx_bytes"] < 4096
    assert sent["tx_staged"] >= size / (128 << 10) and received["tx_staged"] == 0
    assert received["rx_posts"] > received["rx_completions"] > 0
    for each in (sent, received):
        assert (each["qps"], each["listeners"], each["tx_failures"]) == (1, 0, 0)
        assert each["memory_bytes"] > each["staging_bytes"] + MIB
    until(lambda: daemon.holdings() == {"clients": 2, **{
        key: daemon.client(sender)[key] + daemon.client(receiver)[key] for key in HOLDINGS}},
        "the totals to be the sums")
    for request in ("client", "client,3", "client,x", "list,-1"):
        assert list(daemon.ask(request)) == ["error"], request

    receiver.popen.stdin.close()
    sender.exits(0)
    assert receiver.exits(0).out_path.read_bytes() == noise(size)


def test_the_tools_watch_its_clients_beside_it(host):
    host.app("proxyd", "--dev", "shm", "-o", "idle=sleep").says("serving")
    receiver = host.testpmd("--listen", URI, "--forward-mode", "rxonly").says("listening at")
    host.testpmd("--connect", URI, "--forward-mode", "txonly", "--rate", 1000).says("connected")
    processes = {each["pid"]: each for each in host.top_json()}
    assert [each["error"] for each in processes.values()] == [None] * 3
    assert len(processes[receiver.pid]["channels"]) == 1
    assert URI in host.top().out
    metrics = host.exporter().scrape()
    assert [sample.value for sample in metrics.find("weir_up")] == [1] * 3
    assert metrics.value("weir_process_info", program="weir-proxyd") == 1


# The other apps.

@pytest.mark.full
def test_a_capture_crosses_with_testpmd(lab):
    Daemon(lab)
    frames = pcap.write(lab.folder / "in.pcap", pcap.mixed(5000))
    echo = lab.testpmd("--listen", URI, "--once", "--forward-mode", "echo", *LIGHT)
    lab.testpmd("--connect", URI, "--exit-idle", "1", *LIGHT,
                vdev="net_pcap0,rx_pcap=in.pcap,tx_pcap=out.pcap").exits(0)
    echo.exits(0)
    pcap.assert_same(frames, lab.folder / "out.pcap")


def test_a_disk_is_served_and_used_through_it(lab):
    Daemon(lab)
    data = noise(16 * MIB)
    (lab.folder / "image").write_bytes(data)
    disk = blank(lab.folder / "disk", len(data))
    lab.app("blk", "--listen", URI, "--file", disk, *LIGHT).says(URI)
    lab.start("nbdkit", "-U", lab.folder / "nbd", PLUGIN, f"uri={URI}", "--run",
              'nbdcopy image "$uri" && nbdcopy "$uri" copy').exits(0)
    assert disk.read_bytes() == data
    assert (lab.folder / "copy").read_bytes() == data
    bench = lab.app("blk", "--connect", URI, "--bench", "--json", "--count", 100, *LIGHT)
    assert json.loads(bench.exits(0).out)["errors"] == 0
