"""Read what one timed run left behind. Times are seconds since the load began."""

import json
import math
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import mean
from typing import Any

LATE_MS = 50
MB = 1 << 20

Figures = dict[str, float | None]


@dataclass(frozen=True)
class Transaction:
    due: float
    latency_ms: float
    ran: bool = True

    def is_late(self) -> bool:
        return self.latency_ms > LATE_MS or not self.ran


@dataclass(frozen=True)
class Checkpoint:
    start: float
    sync: float
    end: float
    finished: bool


@dataclass(frozen=True)
class Run:
    label: str
    end: float
    transactions: list[Transaction]
    checkpoints: list[Checkpoint]
    probes: str | None
    prices: Figures
    is_timed: bool  # False if it is not known when each transaction was due

    @cached_property
    def latencies(self) -> list[float]:
        return sorted(t.latency_ms for t in self.transactions)

    def percentile(self, percent: float) -> float:
        return self.latencies[math.ceil(len(self.latencies) * percent / 100) - 1]

    def late(self) -> int:
        return sum(t.is_late() for t in self.transactions)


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


def read_sysbench(path: Path, tps: float) -> list[Transaction]:
    """It gives a histogram, and each second the number that are due and have not started."""
    text = path.read_text(encoding="ascii")
    transactions = [
        Transaction(0, float(latency_ms))
        for latency_ms, count in re.findall(r"^ *([\d.]+) \|\** *(\d+)$", text, re.MULTILINE)
        for _ in range(int(count))
    ]
    waiting = int(re.findall(r"queue length: (\d+)", text)[-1])
    return transactions + [Transaction(0, (i + 1) / tps * 1e3, ran=False) for i in range(waiting)]


def read_checkpoints(path: Path, origin: float, end: float) -> list[Checkpoint]:
    checkpoints = []
    for line in path.read_text(encoding="utf-8", errors="replace").splitlines():
        if m := re.match(r"([\d.]+) .*point starting", line):
            checkpoints.append(Checkpoint(float(m[1]) - origin, end, end, finished=False))
        elif m := re.match(r"[\d.]+ .*point complete.*write=([\d.]+).*total=([\d.]+)", line):
            start = checkpoints.pop().start
            checkpoints.append(Checkpoint(start, start + float(m[1]), start + float(m[2]), True))
    return checkpoints


def last_status(directory: Path) -> dict[str, Any] | None:
    trace = directory / "trace.jsonl"
    if not trace.exists():
        return None
    status: dict[str, Any] = json.loads(trace.read_text("utf-8").splitlines()[-1])["status"]
    return status


def read_prices(directory: Path, run: dict[str, Any]) -> Figures:
    before, after, status = run["before"], run["after"], last_status(directory)
    wal = [int(word) / MB for word in (directory / "wal").read_text("ascii").split()]
    fio, job = directory / "fio.json", directory / "job_usec"
    return {
        "job_s": int(job.read_text("ascii")) / 1e6 if job.exists() else None,
        "peak_wal_mb": max(wal),
        "mean_wal_mb": mean(wal),
        "written_mb": (after["written_bytes"] - before["written_bytes"]) / MB,
        "cpu_percent": (after["cpu_nsec"] - before["cpu_nsec"]) / 1e7 / run["seconds"]
        if status
        else None,
        "stolen_percent": (after["stolen_centiseconds"] - before["stolen_centiseconds"])
        / run["seconds"],
        "resident_mb": after["resident_kb"] / 1024 if status else None,
        "iops": (status["devices"][0]["capacity"] or {}).get("iops") if status else None,
        "fio_iops": json.loads(fio.read_text("utf-8"))["jobs"][0]["write"]["iops"]
        if fio.exists()
        else None,
    }


def read_forecast(directory: Path) -> Figures:
    """In percent. Only a run under `observe` has one."""
    path = directory / "report.json"
    report = json.loads(path.read_text("utf-8")) if path.exists() else None
    forecast = report["clusters"][0]["forecast"] if report else None
    return {
        f"{way}_{end}": 100 * forecast[way][end] if forecast else None
        for way in ("alone", "with_module")
        for end in ("least", "most")
    }


def read_run(label: str, directory: Path) -> Run:
    run = json.loads((directory / "run.json").read_text(encoding="utf-8"))
    is_timed = (directory / "transactions").exists()
    if is_timed:
        transactions = read_transactions(directory / "transactions", run["start"])
        end = min(t.due for t in transactions) + run["seconds"]
        transactions += never_ran(transactions, end, run["tps"])
    else:
        transactions, end = read_sysbench(directory / "sysbench.log", run["tps"]), run["seconds"]
    status = last_status(directory)
    return Run(
        label,
        end,
        transactions,
        read_checkpoints(directory / "server.log", run["start"], end),
        status["probes"]["state"] if status else None,
        read_prices(directory, run) | read_forecast(directory),
        is_timed,
    )


def figures(run: Run) -> Figures:
    """A checkpoint that the run's end cut short counts for as long as it had taken."""
    return run.prices | {
        "p50_ms": run.percentile(50),
        "p90_ms": run.percentile(90),
        "p99_ms": run.percentile(99),
        "max_ms": run.percentile(100),
        "transactions": len(run.transactions),
        "late": run.late(),
        "late_percent": 100 * run.late() / len(run.transactions),
        "tps": sum(t.ran for t in run.transactions) / run.end,
        "checkpoints": sum(c.finished for c in run.checkpoints),
        "longest_write_s": max(
            (c.sync - c.start for c in run.checkpoints if c.finished), default=None
        ),
        "longest_sync_s": max(
            (c.end - c.sync for c in run.checkpoints if c.finished), default=None
        ),
        "longest_checkpoint_s": max((c.end - c.start for c in run.checkpoints), default=None),
    }
