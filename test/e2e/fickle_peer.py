# SPDX-License-Identifier: BSD-3-Clause
"""fickle_peer.py LIBRARY URI ANSWER: answers each channel's first message, and closes it.

ANSWER is in hexadecimal. It prints the time at which each channel came.
"""

import ctypes
import sys
import time
from ctypes import byref, c_void_p

from channel_peer import CLOSED, CONNECTED, READABLE, Event, Relay, payload


def main(library, uri, answer):
    relay, event, answer = Relay(library, None), Event(), bytes.fromhex(answer)
    weir = relay.weir
    weir.weir_chan_listen(relay.poller, uri.encode(), None, None)
    while True:
        if weir.weir_poll(relay.poller, byref(event), 1) == 0:
            continue
        chan, mbuf = c_void_p(event.chan), c_void_p()
        if event.type == CONNECTED:
            print(time.monotonic(), flush=True)
        elif event.type == READABLE and weir.weir_rx_burst(chan, byref(mbuf), 1) == 1:
            weir.rte_pktmbuf_free_bulk(byref(mbuf), 1)
            mbuf = c_void_p(weir.weir_alloc(relay.poller, len(answer)))
            ctypes.memmove(payload(mbuf)[0], answer, len(answer))
            weir.weir_tx_burst(chan, byref(mbuf), 1)
            weir.weir_chan_close(chan)
        elif event.type == CLOSED:
            weir.weir_chan_release(chan)


if __name__ == "__main__":
    main(*sys.argv[1:])
