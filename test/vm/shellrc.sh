# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# Starts the shell of "make vm-shell".
PS1='guest:\w\$ '
unset HISTFILE
cat <<'HINT'
This guest has two RDMA devices: rxe0 (RoCE) at $RXE_ADDR, and siw0 (iWARP) at $SIW_ADDR. Try:

  ibv_devinfo
  weir-perf --listen verbs://$RXE_ADDR:7471 &
  weir-perf --connect verbs://$RXE_ADDR:7471 --test rate --seconds 2 --verify
  rdma statistic show link rxe0/1

What you write in this folder reaches the host. "exit" ends the guest.
HINT
