# SPDX-License-Identifier: BSD-3-Clause
"""channel_peer.py LIBRARY connect|listen URI SOCKET MEMORY RIGHTS: lends a test a channel.

Packets on the descriptor SOCKET are the channel's messages, both ways. The first to come out
is the token of the file MEMORY, exported with RIGHTS. The exit status is the channel's errno.
"""

import ctypes
import mmap
import select
import socket
import struct
import sys
from ctypes import byref, c_size_t, c_uint16, c_uint64, c_void_p

CONNECTED, READABLE, CLOSED = 1, 2, 6
OPTIONS = b"idle=sleep,memory=1M,send_memory=4M,heap=32M"
KEEP_AFFINITY_AND_POOLS = 5


class Event(ctypes.Structure):
    _fields_ = [("type", c_uint16), ("kind", c_uint16), ("status", ctypes.c_int32),
                ("chan", c_void_p), ("rest", c_uint64 * 6)]


def payload(mbuf):
    """The address and length of a struct rte_mbuf's first segment."""
    buffer, offset, length = struct.unpack("=Q8xH22xH", ctypes.string_at(mbuf, 42))
    return buffer + offset, length


class Relay:
    def __init__(self, library, test):
        self.weir = weir = ctypes.CDLL(library)
        for call in (weir.weir_poller_create, weir.weir_region_register, weir.weir_alloc):
            call.restype = c_void_p
        for call in (weir.weir_poll, weir.weir_rx_burst, weir.weir_tx_burst):
            call.restype = c_uint16
        assert weir.weir_eal_init(0, None, OPTIONS, KEEP_AFFINITY_AND_POOLS) == 0
        self.poller = c_void_p(weir.weir_poller_create(OPTIONS))
        self.test = test
        self.chan = self.unsent = None

    def export(self, memory, rights):
        token = ctypes.create_string_buffer(32)
        start = byref(ctypes.c_char.from_buffer(memory))
        region = self.weir.weir_region_register(self.poller, start, c_size_t(len(memory)))
        assert self.weir.weir_chan_export(self.chan, c_void_p(region), c_uint64(0),
                                          c_uint64(len(memory)), rights, token) == 0
        self.test.send(token.raw)

    def to_test(self):
        mbuf = c_void_p()
        while self.weir.weir_rx_burst(self.chan, byref(mbuf), 1) == 1:
            self.test.send(ctypes.string_at(*payload(mbuf)))
            self.weir.rte_pktmbuf_free_bulk(byref(mbuf), 1)

    def to_channel(self):
        while self.unsent or select.select([self.test], [], [], 0)[0]:
            if not self.unsent:
                message = self.test.recv(4096)
                self.unsent = c_void_p(self.weir.weir_alloc(self.poller, len(message)))
                ctypes.memmove(payload(self.unsent)[0], message, len(message))
            if self.weir.weir_tx_burst(self.chan, byref(self.unsent), 1) == 0:
                return
            self.unsent = None

    def run(self, memory, rights):
        event = Event()
        while event.type != CLOSED:
            if self.chan:
                self.to_channel()
            if self.weir.weir_poll(self.poller, byref(event), 1) == 0:
                continue
            self.chan = c_void_p(event.chan)
            if event.type == CONNECTED:
                self.export(memory, rights)
            elif event.type in (READABLE, CLOSED):
                self.to_test()
        self.weir.weir_poller_destroy(self.poller)
        return -event.status


def main(library, role, uri, descriptor, path, rights):
    relay = Relay(library, socket.socket(fileno=int(descriptor)))
    start = getattr(relay.weir, f"weir_chan_{role}")
    start(relay.poller, uri.encode(), b"connect_timeout=60s", None)
    with open(path, "r+b") as file:
        return relay.run(mmap.mmap(file.fileno(), 0), int(rights))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
