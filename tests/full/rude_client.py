"""Misbehaves on the daemon's sockets, and checks that it meets the limits in docs/socket.md.

rude_client.py RUNTIME_DIR MANNER prints "ready" once that is so, and carries on until it is killed.
"""

import contextlib
import json
import resource
import select
import socket
import sys
import time

STATUS = b'{"method":"status"}\n'
MAX_REQUEST_BYTES = 4096
MAX_CLIENTS = 64


def connect(name="ckptd.sock"):
    kind = socket.SOCK_STREAM if name == "ckptd.sock" else socket.SOCK_SEQPACKET
    peer = socket.socket(socket.AF_UNIX, kind)
    peer.connect(f"{sys.argv[1]}/{name}")
    return peer


def ask(request):
    with connect() as peer, peer.makefile("rb") as replies:
        peer.sendall(request)
        return json.loads(replies.readline())


def oversized():
    assert "clusters" in ask(STATUS.rjust(MAX_REQUEST_BYTES))
    assert "at most 4096 bytes" in ask(STATUS.rjust(MAX_REQUEST_BYTES + 1))["error"]


def nested():
    for request in b"[" * 4095, b"[" * 2047 + b"]" * 2047, b'{"":' * 1023:
        assert "a JSON object on one line" in ask(request + b"\n")["error"]


def endless():
    with connect() as peer, contextlib.suppress(ConnectionError):
        for _ in range(1000):
            peer.sendall(b" " * 65536)
        sys.exit("an endless request was not cut off")


def knocking():
    for _ in range(1000):
        connect("pace.sock").close()


def idle():
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
    crowd = [connect(name) for name in ("ckptd.sock", "pace.sock") for _ in range(1000)]
    hangups = select.poll()
    for peer in crowd:
        hangups.register(peer, select.POLLHUP)
    while len(hangups.poll(0)) < len(crowd) - MAX_CLIENTS:
        time.sleep(0.1)
    assert len(hangups.poll(0)) == len(crowd) - MAX_CLIENTS
    return crowd


def deaf():
    """The daemon stops reading, so it is the client that has to hold its requests."""
    peer = connect()
    peer.settimeout(2)
    with contextlib.suppress(TimeoutError):
        for _ in range(1000):
            peer.sendall(STATUS * 200)
        sys.exit("the daemon kept reading")
    return peer


manner = {each.__name__: each for each in (oversized, nested, endless, knocking, idle, deaf)}[
    sys.argv[2]
]
held = manner()
print("ready", flush=True)
while True:
    if held:
        time.sleep(60)
    else:
        manner()
