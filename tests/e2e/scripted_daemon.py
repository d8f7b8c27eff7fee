"""Stands in for ckptd on pace.sock, so that a test chooses each lease.

scripted_daemon.py SOCKET [KEY=VALUE...] prints each report as a line of JSON, with its time.

    write_waits, sync_waits   how often to say "wait" before each grant; -1 is for ever
    wait_usec                 the length of a wait
    inode=N                   say "wait" only about that file
    write_bytes               the size of a grant
    flags=N                   1 paces immediate checkpoints, 2 defers flushes, 4 covers small files,
                              8 paces those of backups, 16 has WAL segments made ahead
    write_target, nap_usec, clean_ahead_usec    as in a lease
    lag=SECONDS               take so long over each answer in the write phase
    sync_lag=SECONDS          and in the sync phase
    garble=N                  answer questions with the Nth kind of nonsense
    stall=1                   answer nothing
    fault=PATH                garble or stall only while that file exists
    requests=PATH             ask for a flush of each "FILE INODE" line in that file, and delete it
    losses=PATH               tell of lost pages in each file that it names, and delete it
    release=PATH              stop saying "wait" once that file exists
"""

import contextlib
import errno
import json
import os
import socket
import struct
import sys
import time

REPORT = struct.Struct("=IHHIBBBBHHHBBII11Q")
FIELDS = (
    "magic version major sequence question phase exemption is_spread progress budget_used "
    "completion_target accepts_new_pages accepts_temporary_files files_synced files_expected "
    "elapsed_usec deadline_usec write_delay_usec sync_delay_usec fsync_usec since_fsync_usec "
    "written_requests written_bytes device inode uptime_usec"
).split()
LEASE = struct.Struct("=IHHIIQIII4x")
FLUSH = struct.Struct("=IIQQ160s")
LOSS = struct.Struct("=Ii160s")
ADVICE = ["nap_usec", "write_target", "clean_ahead_usec"]
SUMMARY_BYTES = 88
QUESTIONS = [None, "write", "sync"]


def receive(peer):
    """A checkpointer that has gone may have left reports behind, and an error before them."""
    try:
        return peer.recv(256)
    except ConnectionResetError:
        return peer.recv(256)


def request_flushes(peer, path):
    with contextlib.suppress(FileNotFoundError, ConnectionError), open(path, "rb") as lines:
        os.unlink(path)
        for name, inode in map(bytes.split, lines):
            peer.send(FLUSH.pack(0x636B7066, 16 << 20, 0, int(inode), name))


def tell_losses(peer, path):
    with contextlib.suppress(FileNotFoundError, ConnectionError), open(path, "rb") as lines:
        os.unlink(path)
        for name in lines:
            peer.send(LOSS.pack(0x636B706C, errno.EIO, name.strip()))


def serve(peer, options):
    waited = 0
    while message := receive(peer):
        if len(message) == SUMMARY_BYTES:
            continue
        report = dict(zip(FIELDS, REPORT.unpack(message)))
        question = report["question"] = QUESTIONS[report["question"]]
        print(json.dumps({**report, "time": time.time()}), flush=True)
        faulty = "fault" not in options or os.path.exists(options["fault"])
        if faulty and "stall" in options:
            continue

        waits = int(options.get(f"{question}_waits", 0))
        granted = 0 <= waits <= waited or os.path.exists(options.get("release", ""))
        granted |= report["inode"] != int(options.get("inode", report["inode"]))
        if question:
            waited = 0 if granted else waited + 1
        size = int(options.get("write_bytes", 1 << 30)) if granted else 0
        usec = 1_000_000 if granted else int(options.get("wait_usec", 20_000))
        head = (report["magic"], report["version"], int(options.get("flags", 0)))
        advice = [int(options.get(key, 0)) for key in ADVICE]
        lease = LEASE.pack(*head, report["sequence"], usec, size, *advice)

        if question and faulty and "garble" in options:
            lease = [
                lease[:-1],
                lease + b"x",
                b"\xff" * LEASE.size,
                LEASE.pack(*head, report["sequence"] + 1, 1000, 0, 0, 0, 0),
                LEASE.pack(*head, report["sequence"], 3_600_000_000, 0, 0, 0, 0),
                LEASE.pack(*head, report["sequence"], 1000, 1, 3_600_000_000, 0, 0),
                LEASE.pack(*head, report["sequence"], 1000, 1, 0, 0, 3_600_000_000),
            ][int(options["garble"])]
        time.sleep(float(options.get([None, "lag", "sync_lag"][report["phase"]], 0)))
        with contextlib.suppress(ConnectionError):
            peer.send(lease)
        request_flushes(peer, options.get("requests", ""))
        tell_losses(peer, options.get("losses", ""))


def is_sampler(peer):
    pid = struct.unpack("i", peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 4))[0]
    with contextlib.suppress(OSError), open(f"/proc/{pid}/cmdline", "rb") as title:
        return b"ckptd sampler" in title.read()
    return True


def main():
    path, options = sys.argv[1], dict(word.split("=") for word in sys.argv[2:])
    if os.path.exists(path):
        os.unlink(path)
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    listener.bind(path)
    os.chmod(path, 0o666)
    listener.listen()
    while True:
        with listener.accept()[0] as peer:
            if not is_sampler(peer):
                serve(peer, options)


main()
