"""cut_power.py LAB SEED COUNT: snapshots the disk at random moments of paced checkpoints.

The cuts aim in turn at the writes, the fsyncs, and the moment after the checkpoint. For each, this
prints the image's path, the commits acknowledged before it, and the phase that it really met.
"""

import json
import random
import socket
import sys
import time
from pathlib import Path

LONGEST_DELAY_SECONDS = {"write": 1.5, "sync": 1.5, "idle": 0.1}
AIMS = ["write", "sync", "idle", "write", "sync"]
PATIENCE_SECONDS = 300


def phase(lab):
    with socket.socket(socket.AF_UNIX) as daemon:
        daemon.connect(f"{lab}/run/ckptd.sock")
        daemon.sendall(b'{"method":"status"}\n')
        cluster = json.loads(daemon.makefile().readline())["clusters"][0]
    if cluster["phase"] in ("write", "sync") and not cluster["checkpoint"]["paced"]:
        return "unpaced"
    return cluster["phase"]


def main(lab, seed, count):
    draw = random.Random(seed)
    for cut in range(count):
        aim = AIMS[cut % len(AIMS)]
        deadline = time.monotonic() + PATIENCE_SECONDS
        while phase(lab) != aim:
            if time.monotonic() > deadline:
                sys.exit(f"no paced checkpoint reached the phase {aim}")
            time.sleep(0.15)
        time.sleep(draw.uniform(0, LONGEST_DELAY_SECONDS[aim]))

        met = phase(lab)
        image = f"{lab}/cut-{cut}"
        with open(f"{lab}/fuse/control", "r+b", buffering=0) as control:
            acknowledged = Path(lab, "ledger.log").read_bytes().count(b"\n")
            control.write(f"snapshot {image}".encode())
        print(image, acknowledged, met, flush=True)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
