"""report_history.py SCENARIO DIRECTORY: writes a made-up history, as the daemon would have."""

import json
import random
import sys
from pathlib import Path

START = 1_700_000_000  # 2023-11-14 22:13:20 UTC
MS, SECOND, MB = 1000, 1_000_000, 1 << 20
records = {"points": [], "checkpoints": [], "stalls": []}


def add(kind, end, defaults, fields):
    head = {"id": len(records[kind]) + 1, "time_usec": (START + end) * SECOND, "cluster": "lab"}
    records[kind].append(head | defaults | fields)


def point(end, policy, **fields):
    defaults = dict(policy=policy, attached=True, interval_usec=10 * SECOND, flushes=1000)
    defaults |= dict(p99_usec=2 * MS, longest_usec=4 * MS, slow_usec=0, dirty_bytes=MB)
    defaults |= dict(drained_bytes=0, demand_iops=100, capacity_iops=None, overloaded=False)
    add("points", end, defaults, fields)


def checkpoint(end, policy, write=None, sync=None, delay=0, **fields):
    known = dict(policy=policy, start_usec=(START + end - (write or 0) - (sync or 0)) * SECOND)
    timed = dict(cause="time", buffers=5000, write_usec=(write or 0) * SECOND)
    timed |= dict(sync_usec=(sync or 0) * SECOND, delay_usec=delay * SECOND)
    timed |= dict(total_usec=timed["write_usec"] + timed["sync_usec"], wal_bytes=300 * MB)
    timed |= dict(longest_fsync_usec=timed["sync_usec"] // 2, commit_p99_usec=3 * MS)
    add("checkpoints", end, known | (timed if write else dict.fromkeys(timed)), fields)


def stall(end, policy, verdict, slow, **fields):
    defaults = dict(policy=policy, device="sda", start_usec=(START + end - slow) * SECOND)
    defaults |= dict(duration_usec=slow * SECOND, verdict=verdict, slow_usec=slow * SECOND)
    defaults |= dict(longest_usec=SECOND, shares={verdict: 0.9}, process=None, queue=31.5)
    defaults |= dict(requests_per_second=400, bytes_per_second=4 * MB, request_usec=80 * MS)
    add("stalls", end, defaults, fields)


def change():
    """40 s of observe, an idle minute, and 100 s of adaptive that have a restart in them."""
    for end, p99, slow in (10, 2, 0), (20, 4, 0), (30, 900, 6), (40, 10, 2):
        latency = dict(p99_usec=p99 * MS, longest_usec=2 * p99 * MS, slow_usec=slow * SECOND)
        point(end, "observe", dirty_bytes=end * MB, **latency)
    for end in range(110, 201, 10):
        point(end, "adaptive", flushes=1100, drained_bytes=3 * MB, attached=end not in (110, 180))
    stall(30, "observe", "checkpoint", 6)
    stall(43, "observe", "flusher", 2)
    checkpoint(15, "observe", 10, 2)
    checkpoint(35, "observe", 12, 6)
    checkpoint(70, "paused", 1, 1)
    checkpoint(90, "adaptive", 20, 1, delay=5)
    checkpoint(150, "adaptive")
    checkpoint(190, "adaptive", 30, 1, delay=9)


def module():
    for end in range(10, 131, 10):
        point(end, "paused" if end == 130 else "adaptive", attached=end > 60)


def blind():
    unknown = "flushes p99_usec longest_usec slow_usec dirty_bytes demand_iops".split()
    point(10, "adaptive", attached=False, drained_bytes=MB, **dict.fromkeys(unknown))
    checkpoint(10, "adaptive", start_usec=None)


def overloaded():
    point(10, "adaptive")
    point(20, "adaptive", overloaded=True, demand_iops=800, capacity_iops=400)
    point(30, "adaptive", overloaded=True, demand_iops=1000, capacity_iops=None)
    stall(30, "adaptive", "overload", 15, demand_iops=1000, capacity_iops=400)


def names():
    name = "</h2><script>alert('%s&amp;\"\x07')</script>é"
    point(10, name, cluster=name)
    point(20, "observe", cluster=name)
    checkpoint(10, name, 1, 1, cluster=name, cause=name)
    stall(10, name, "other_process", 1, cluster=name, process="<img src=x>", device=name)
    stall(20, name, name, 2, cluster=name)


def weeks():
    """Noise, which is the worst case for the page's size, and one point that stands out."""
    draw = random.Random(1)
    for i in range(1, 80_001):
        end, policy = 20 * i, ("observe", "adaptive")[i // 4000 % 2]
        p99 = 50 * SECOND if i == 33_333 else int(MS * draw.paretovariate(2))
        point(end, policy, p99_usec=p99, longest_usec=p99, dirty_bytes=draw.randrange(99 * MB))
        if i % 8 == 0:
            checkpoint(end, policy, 60, 2)
        if i % 80 == 0:
            stall(end, policy, "checkpoint", 77 if i == 800 else 3)


def full(tenths=10):
    """As much of each kind as the daemon keeps, from two clusters."""
    draw = random.Random(1)
    for i in range(11_800 * tenths):
        end, policy = 5 * i, ("observe", "adaptive")[i // 4000 % 2]
        cluster, p99 = draw.choice(("lab", "two")), int(MS * draw.paretovariate(2))
        point(end, policy, cluster=cluster, p99_usec=p99, dirty_bytes=draw.randrange(99 * MB))
        if i % 4 == 0:
            checkpoint(end, policy, draw.randrange(1, 60), 2, cluster=cluster)
        if i % 11 == 0:
            shares = {"checkpoint": round(draw.random(), 3), "wal": round(draw.random(), 3)}
            stall(end, policy, "checkpoint", draw.randrange(1, 9), cluster=cluster, shares=shares)


def tenth():
    full(1)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    encode = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode
    for kind, lines in records.items():
        half = len(lines) // 2
        for name, part in (f"{kind}.old", lines[:half]), (kind, lines[half:]):
            text = "".join(encode(line) + "\n" for line in part)
            Path(sys.argv[2], f"{name}.jsonl").write_text(text, encoding="utf-8")
