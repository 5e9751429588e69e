# SPDX-License-Identifier: BSD-3-Clause
"""A large capture crosses a channel between two weir-testpmd, byte for byte."""

import os
import select
import signal
import tempfile
import time
from pathlib import Path

import pytest

import pcap
from lab import NOBODY, TIMEOUT, meminfo, ring_page_sizes, status_field

PACKETS = 200_000


@pytest.fixture(scope="module")
def capture():
    with tempfile.TemporaryDirectory(prefix="weir-", dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        path = pcap.write(Path(folder) / "in.pcap", pcap.mixed(PACKETS))
        assert {len(frame) for frame in pcap.read(path)} == set(range(14, 9019))
        yield path


def start_pair(lab, capture, output, *args, **options):
    receiver = lab.testpmd_server("--once", *args, vdev=f"net_pcap0,tx_pcap={output}", **options)
    sender = lab.testpmd_client("--exit-idle", "1s", *args, vdev=f"net_pcap0,rx_pcap={capture}",
                                **options)
    return sender, receiver


def check_pair(lab, capture, sender, receiver):
    sent, received = sender.exits(0).counts(), receiver.exits(0).counts()
    assert sent["tx_messages"] == received["rx_messages"] == PACKETS
    assert sent["tx_bytes"] == received["rx_bytes"]
    assert sent["lost"] == received["lost"] == 0
    pcap.assert_same(capture, lab.folder / "out.pcap")
    assert lab.sockets() == []


class HeldTransfer:
    """The receiver writes to a pipe, so it gets only as far as the test lets it."""

    def __init__(self, lab, capture, **options):
        pipe = lab.folder / "pipe"
        os.mkfifo(pipe)
        pipe.chmod(0o666)
        self.source = open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0)
        self.output = (lab.folder / "out.pcap").open("wb")
        self.sender, self.receiver = start_pair(lab, capture, pipe, **options)
        self.lab, self.capture = lab, capture
        self.copy_up_to(capture.stat().st_size // 2)
        assert self.output.tell() == capture.stat().st_size // 2

    def copy_up_to(self, size):
        while (left := size - self.output.tell()) > 0:
            assert select.select([self.source], [], [], TIMEOUT)[0], "the transfer stalled"
            if not self.output.write(self.source.read(min(left, 1 << 20))):
                return

    def finish(self):
        with self.source, self.output:
            self.copy_up_to(self.capture.stat().st_size + 1)
        check_pair(self.lab, self.capture, self.sender, self.receiver)


def test_every_packet_arrives(lab, capture):
    check_pair(lab, capture, *start_pair(lab, capture, "out.pcap"))


@pytest.mark.full
def test_with_the_least_windows_and_queues(lab, capture):
    options = ("-o", "window_max=2,send_queue=4,tx_queue=1")
    check_pair(lab, capture, *start_pair(lab, capture, "out.pcap", *options))


def test_receiver_stopped_for_two_seconds_halfway(lab, capture):
    transfer = HeldTransfer(lab, capture)
    transfer.receiver.freeze()
    time.sleep(2)
    assert transfer.sender.running
    transfer.receiver.send(signal.SIGCONT)
    transfer.finish()


@pytest.mark.root
def test_as_an_ordinary_user_without_hugepages(lab, capture):
    lab.hand_to_nobody()
    # The host's own hugepages are not this test's to release.
    eal = ("--no-huge",) if meminfo("HugePages_Free") > 0 else ()
    transfer = HeldTransfer(lab, capture, eal=eal, **NOBODY)
    for process in (transfer.sender, transfer.receiver):
        assert set(status_field(process.pid, "Uid").split()) == {str(NOBODY["user"])}
        assert int(status_field(process.pid, "CapEff"), 16) == 0
        assert process.err.count("without hugepages") == 1
    transfer.finish()


@pytest.mark.root
def test_with_hugepages(lab, capture, hugepage_kib):
    transfer = HeldTransfer(lab, capture)
    for process in (transfer.sender, transfer.receiver):
        assert hugepage_kib in ring_page_sizes(process.pid)
        assert "without hugepages" not in process.err
    transfer.finish()
