"""probe_time.py PID SECONDS: that process's BPF programs' share of the busy CPU time, in percent.

It uses the kernel's own accounts, which are kept only while this runs. A profiler that samples by a
timer would miss the probes that run with interrupts off.
"""

import ctypes
import os
import sys
import time
from pathlib import Path


def busy_nsec() -> float:
    ticks = [int(field) for field in Path("/proc/stat").read_text("ascii").split()[1:8]]
    idle, waiting = ticks[3:5]
    return (sum(ticks) - idle - waiting) * 1e9 / os.sysconf("SC_CLK_TCK")


def run_nsec(pid: str) -> int:
    return sum(
        int(line.split()[1])
        for path in Path("/proc", pid, "fdinfo").iterdir()
        if "bpf-prog" in os.path.realpath(path.parent.parent / "fd" / path.name)
        for line in path.read_text("ascii").splitlines()
        if line.startswith("run_time_ns:")
    )


def main() -> None:
    pid, seconds = sys.argv[1:]
    if ctypes.CDLL("libbpf.so.1").bpf_enable_stats(0) < 0:
        sys.exit("The kernel refuses to time BPF programs.")
    busy, run = busy_nsec(), run_nsec(pid)
    time.sleep(int(seconds))
    print(f"{100 * (run_nsec(pid) - run) / (busy_nsec() - busy):.2f}")


if __name__ == "__main__":
    main()
