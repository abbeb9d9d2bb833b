"""Stands in for the `triage` command, and has the server of warm_triage.py run it.

python warm_client.py SOCKET WORD...
"""

import marshal
import os
import signal
import socket
import sys


def run_on(address, words, cwd, env, streams, on_connected=lambda connection: None):
    """Gives the command's exit status. A byte that is sent on the connection meanwhile is a signal for it."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
        connection.connect(address)
        socket.send_fds(connection, [marshal.dumps((words, cwd, env))], streams)
        on_connected(connection)
        return int(connection.recv(16))


def _forward_signals(connection):
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: connection.send(bytes([number])))


if __name__ == "__main__":
    sys.exit(run_on(sys.argv[1], sys.argv[2:], os.getcwd(), dict(os.environ), [0, 1, 2], _forward_signals))
