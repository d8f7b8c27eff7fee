"""Read what one timed run left behind. Times are seconds since the load began."""

import json
import math
import re
from dataclasses import dataclass
from pathlib import Path

LATE_MS = 50


@dataclass(frozen=True)
class Transaction:
    due: float
    latency_ms: float
    ran: bool = True


@dataclass(frozen=True)
class Checkpoint:
    start: float
    sync: float
    end: float
    finished: bool


@dataclass(frozen=True)
class Run:
    label: str
    begin: float
    end: float
    transactions: list[Transaction]
    checkpoints: list[Checkpoint]
    probes: str | None

    def percentile(self, percent: float) -> float:
        ordered = sorted(t.latency_ms for t in self.transactions)
        return ordered[math.ceil(len(ordered) * percent / 100) - 1]

    def late(self) -> int:
        return sum(t.latency_ms > LATE_MS or not t.ran for t in self.transactions)


def read_transactions(path: Path, origin: float) -> list[Transaction]:
    """With --rate, pgbench counts a transaction's latency from its scheduled start."""
    transactions = []
    for line in path.read_text(encoding="ascii").splitlines():
        _, _, latency_usec, _, seconds, usec = (int(word) for word in line.split()[:6])
        due = seconds - origin + (usec - latency_usec) / 1e6
        transactions.append(Transaction(due, latency_usec / 1e3))
    return transactions


def never_ran(ran: list[Transaction], end: float, tps: float) -> list[Transaction]:
    """A run that ends in a stall leaves its last transactions due, and out of pgbench's log."""
    last = max(ran, key=lambda t: t.due)
    if last.latency_ms <= LATE_MS:
        return []
    dues = (last.due + (i + 1) / tps for i in range(int((end - last.due) * tps)))
    return [Transaction(due, (end - due) * 1e3, ran=False) for due in dues]


def read_checkpoints(path: Path, origin: float, end: float) -> list[Checkpoint]:
    checkpoints = []
    for line in path.read_text(encoding="utf-8", errors="replace").splitlines():
        if m := re.match(r"([\d.]+) .*checkpoint starting", line):
            checkpoints.append(Checkpoint(float(m[1]) - origin, end, end, finished=False))
        elif m := re.match(r"[\d.]+ .*checkpoint complete.*write=([\d.]+).*total=([\d.]+)", line):
            start = checkpoints.pop().start
            checkpoints.append(Checkpoint(start, start + float(m[1]), start + float(m[2]), True))
    return checkpoints


def read_run(label: str, directory: Path) -> Run:
    run = json.loads((directory / "run.json").read_text(encoding="utf-8"))
    transactions = read_transactions(directory / "transactions", run["start"])
    end = min(t.due for t in transactions) + run["seconds"]
    transactions += never_ran(transactions, end, run["tps"])

    probes = None
    if (status := directory / "status.json").exists():
        probes = json.loads(status.read_text(encoding="utf-8"))["probes"]["state"]
    return Run(
        label,
        run["warmup"],
        end,
        [t for t in transactions if t.due >= run["warmup"]],
        read_checkpoints(directory / "server.log", run["start"], end),
        probes,
    )
