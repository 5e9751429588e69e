# SPDX-License-Identifier: BSD-3-Clause
"""transfer_peer.py LIBRARY URI ROLE SCRIPT: plays a script on one channel, and waits for its end.

ROLE is "listen" or "connect". SCRIPT is a file with a Python list of steps, each the name of a
method of Peer and its arguments. A token travels as the last bytes of a message.
"""

import ast
import ctypes
import sys
from ctypes import byref, c_char_p, c_int32, c_uint16, c_uint32, c_uint64, c_void_p
from pathlib import Path

CONNECTED, DONE, CLOSED = 1, 4, 6
NOTIFY = 1
TOKEN_BYTES = 32
OPTIONS = b"idle=sleep,memory=1M,send_memory=1M,max_message=4K,keepalive_timeout=60s"


class Event(ctypes.Structure):
    _fields_ = [("type", c_uint16), ("kind", c_uint16), ("status", c_int32), ("chan", c_void_p),
                ("rest", c_uint64 * 6)]


class Mbuf(ctypes.Structure):
    _fields_ = [("buf_addr", c_void_p), ("buf_iova", c_uint64), ("data_off", c_uint16),
                ("between", c_uint16 * 11), ("data_len", c_uint16)]


class Slice(ctypes.Structure):
    _fields_ = [("region", c_void_p), ("offset", c_uint64), ("length", c_uint64)]


class Transfer(ctypes.Structure):
    _fields_ = [("slices", ctypes.POINTER(Slice)), ("nb_slices", c_uint32), ("flags", c_uint32),
                ("token", c_char_p), ("offset", c_uint64), ("cookie", c_uint64), ("tag", c_uint64),
                ("reserved", c_uint64 * 2)]


class Peer:
    def __init__(self, library, uri, role):
        self.weir = weir = ctypes.CDLL(library)
        for name in ("poller_create", "chan_listen", "chan_connect", "region_alloc", "region_addr"):
            getattr(weir, f"weir_{name}").restype = c_void_p
        weir.weir_poll.restype = weir.weir_tx_burst.restype = weir.weir_rx_burst.restype = c_uint16
        weir.weir_alloc.restype = ctypes.POINTER(Mbuf)
        assert weir.weir_eal_init(0, None, OPTIONS, 0) == 0
        self.poller = c_void_p(weir.weir_poller_create(OPTIONS))
        assert getattr(weir, f"weir_chan_{role}")(self.poller, uri.encode(), None, None)
        print("started", file=sys.stderr, flush=True)
        self.chan = c_void_p(self.await_event(CONNECTED).chan)
        self.token = b""

    def poll(self):
        """The channel's end is the script's, wherever that has got to."""
        event = Event()
        if self.weir.weir_poll(self.poller, byref(event), 1) == 0:
            return None
        if event.type == CLOSED:
            self.weir.weir_poller_destroy(self.poller)
            sys.exit(event.status != 0)
        return event

    def await_event(self, wanted):
        while (event := self.poll()) is None or event.type != wanted:
            pass
        return event

    def region_of(self, data):
        region = c_void_p(self.weir.weir_region_alloc(self.poller, c_uint64(len(data)), 0))
        ctypes.memmove(self.weir.weir_region_addr(region), data, len(data))
        return region

    def send(self, data):
        mbuf = self.weir.weir_alloc(self.poller, len(data))
        ctypes.memmove(mbuf[0].buf_addr + mbuf[0].data_off, data, len(data))
        assert self.weir.weir_tx_burst(self.chan, byref(mbuf), 1) == 1

    def receive(self):
        """Takes a message or a notice."""
        mbuf = ctypes.POINTER(Mbuf)()
        while self.weir.weir_rx_burst(self.chan, byref(mbuf), 1) == 0:
            self.poll()
        return ctypes.string_at(mbuf[0].buf_addr + mbuf[0].data_off, mbuf[0].data_len)

    def receive_token(self):
        self.token = self.receive()[-TOKEN_BYTES:]

    def send_token(self, message, data, rights):
        token = ctypes.create_string_buffer(TOKEN_BYTES)
        assert self.weir.weir_chan_export(self.chan, self.region_of(data), c_uint64(0),
                                          c_uint64(len(data)), rights, token) == 0
        self.send(message[:-TOKEN_BYTES] + token.raw)

    def write(self, offset, data, tag=None):
        source = Slice(self.region_of(data), 0, len(data))
        transfer = Transfer(ctypes.pointer(source), 1, 0 if tag is None else NOTIFY, self.token,
                            offset, 0, tag or 0)
        assert self.weir.weir_transfer_write(self.chan, byref(transfer)) == 0
        self.await_event(DONE)

    def close(self):
        self.weir.weir_chan_close(self.chan)


def main(library, uri, role, script):
    peer = Peer(library, uri, role)
    for name, *arguments in ast.literal_eval(Path(script).read_text()):
        getattr(peer, name)(*arguments)
    peer.await_event(CLOSED)


if __name__ == "__main__":
    main(*sys.argv[1:])
