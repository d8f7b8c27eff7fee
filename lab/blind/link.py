"""link.py LISTEN_SOCKET SERVER_SOCKET SETTINGS: a standby's network link, for one connection.

SETTINGS holds a delay in seconds and bytes a second. Both apply to what the server sends.
"""

import socket
import sys
import threading
import time
from pathlib import Path


def forward(source, target, settings=None):
    while data := source.recv(1 << 20):
        if settings:
            delay, rate = map(float, settings.read_text().split())
            time.sleep(delay + len(data) / rate)
        target.sendall(data)


def main(listen_path, server_path, settings):
    listener, server = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
    listener.bind(listen_path)
    listener.listen()
    standby, _ = listener.accept()
    server.connect(server_path)
    threading.Thread(target=forward, args=(standby, server), daemon=True).start()
    forward(server, standby, Path(settings))


if __name__ == "__main__":
    main(*sys.argv[1:])
