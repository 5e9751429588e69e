# SPDX-License-Identifier: BSD-3-Clause
"""closing_peer.py LIBRARY URI TEXT: sends the text on a stream, and closes both directions."""

import ctypes
import sys

CONNECTED, CLOSED = 1, 6
OPTIONS = b"idle=sleep,memory=1M,send_memory=1M"


class Event(ctypes.Structure):
    _fields_ = [("type", ctypes.c_uint16), ("kind", ctypes.c_uint16), ("status", ctypes.c_int32),
                ("rest", ctypes.c_uint64 * 7)]


def main(library, uri, text):
    weir = ctypes.CDLL(library)
    weir.weir_poller_create.restype = weir.weir_stream_connect.restype = ctypes.c_void_p
    weir.weir_poll.restype = ctypes.c_uint16
    assert weir.weir_eal_init(0, None, OPTIONS, 0) == 0
    poller = ctypes.c_void_p(weir.weir_poller_create(OPTIONS))
    stream = ctypes.c_void_p(weir.weir_stream_connect(poller, uri.encode(), None, None))
    event = Event()
    while event.type != CLOSED:
        if weir.weir_poll(poller, ctypes.byref(event), 1) == 1 and event.type == CONNECTED:
            weir.weir_stream_write(stream, text.encode(), ctypes.c_size_t(len(text)))
            weir.weir_stream_close(stream)
    weir.weir_poller_destroy(poller)
    return -event.status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
