"""watch.py SOCKET: prints the daemon's status once a second, as a dashboard would ask for it."""

import socket
import sys
import time


def main() -> None:
    with socket.socket(socket.AF_UNIX) as peer:
        peer.connect(sys.argv[1])
        answers = peer.makefile(encoding="utf-8")
        while True:
            peer.sendall(b'{"method":"status"}\n')
            print(f'{{"time":{time.time()},"status":{answers.readline().strip()}}}', flush=True)
            time.sleep(1)


if __name__ == "__main__":
    main()
