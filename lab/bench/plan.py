"""What is measured. A row is a load on a disk, and a contender is a way to run it.

Each is a set of variables for lab/bench/cell; lab/harness/load.sh has the defaults.
"""

import math
import os
import random
from dataclasses import dataclass, field

Variables = dict[str, str | int]


@dataclass(frozen=True)
class Entry:
    title: str
    variables: Variables = field(default_factory=dict)


@dataclass(frozen=True)
class Cell:
    row: str
    contender: str
    run: int = 1


def tuned(*settings: str) -> Entry:
    return Entry(f"`{settings[0]}`", {"LOAD_SETTINGS": ";".join(settings)})


def policy(names: str) -> Entry:
    """Pauses between fsyncs need time after the writes, so those get the target of their day."""
    variables: Variables = {"CELL_CKPTD": "module", "LOAD_CKPTD_SETTINGS": f"policy = {names}"}
    if "fsync" in names:
        variables["LOAD_SETTINGS"] = "checkpoint_completion_target = 0.5"
    return Entry(f"`{names}`", variables)


def changing(title: str, tps: int, disk: str, later: str) -> Entry:
    """What counts is the time from one checkpoint interval after the change."""
    return Entry(
        f"{title} at 20 s, counted from 50 s: {tps:,} tps",
        {
            "LOAD_TPS": tps,
            "LOAD_DISK": disk,
            "CELL_DISK_LATER": later,
            "CELL_DISK_CHANGES_AT": 20,
            "LOAD_WARMUP_SECONDS": 50,
            "LOAD_SECONDS": 100,
        },
    )


def ordinary(title: str, tps: int, disk: str, **more: str | int) -> Entry:
    """Linux's expiry, a quarter of the data in the buffers, and no time left out."""
    return Entry(
        f"{title}: {tps:,} tps",
        {
            "LOAD_TPS": tps,
            "LOAD_DISK": disk,
            "LOAD_SETTINGS": "shared_buffers = 384MB;checkpoint_timeout = 60s",
            "LOAD_EXPIRY": 30,
            "LOAD_PRELOAD_SECONDS": 60,
            "LOAD_WARMUP_SECONDS": 0,
            **more,
        },
    )


POLICIES = ["fsync-ratio", "write-ramp", "fsync-spread", "fsync-pause", "early-writeback"]
NO_WRITEBACK = "checkpoint_timeout = 1h;bgwriter_flush_after = 0"
CONTENDERS = {
    "floor": Entry("floor", {"LOAD_SETTINGS": NO_WRITEBACK, "CELL_CHECKPOINT_AT": ""}),
    "only-wal": Entry("floor", {"CELL_ONLY_WAL": 1}),
    "stock": Entry("stock"),
    "expert": Entry(
        "an expert's tuning",
        {
            "LOAD_SETTINGS": "checkpoint_timeout = 15min;checkpoint_completion_target = 0.95",
            "LOAD_EXPIRY": 5,
            "CELL_DIRTY_LIMIT_MB": 256,
        },
    ),
    "backend-flush": tuned("backend_flush_after = 256kB"),
    "no-checkpoint-flush": tuned("checkpoint_flush_after = 0"),
    "no-bgwriter-flush": tuned("bgwriter_flush_after = 0"),
    "dirty-limit": Entry("low dirty limit", {"CELL_DIRTY_LIMIT_MB": 48}),
    **{name: policy(name) for name in POLICIES},
    "ratio-and-ramp": policy("fsync-ratio, write-ramp"),
    "observe": Entry(
        "`observe`, no module", {"CELL_CKPTD": "daemon", "LOAD_CKPTD_SETTINGS": "policy = observe"}
    ),
    "daemon": Entry("ckptd, no module", {"CELL_CKPTD": "daemon"}),
    "daemon-no-bgwriter-flush": Entry(
        "ckptd, no module, `bgwriter_flush_after = 0`",
        {"CELL_CKPTD": "daemon", "LOAD_SETTINGS": "bgwriter_flush_after = 0"},
    ),
    "ckptd": Entry("**ckptd**", {"CELL_CKPTD": "module"}),
}

FAST_DISK = "cloud iops=200000 bytes_per_second=3000000000 latency_usec=20"
PARALLEL = "cloud iops=8000 bytes_per_second=400000000 latency_usec=8000"
ORDINARY_ROWS = {
    "array": ordinary("The array", 800, "raid"),
    "array-heavy": ordinary("The array, near its limit", 1100, "raid"),
    "array-xfs": ordinary("The array, with XFS", 800, "raid", LOAD_FILESYSTEM="xfs"),
    "volume": ordinary("The volume", 1100, "cloud"),
    "readers": ordinary(
        "The parallel volume beside 36 readers, no blk-wbt",
        500,
        PARALLEL,
        CELL_READERS=36,
        CELL_NO_WBT=1,
    ),
    "readers-wbt": ordinary(
        "The parallel volume beside 36 readers", 500, PARALLEL, CELL_READERS=36
    ),
    "volatile": ordinary("A volatile cache", 1100, "volatile"),
    "ssd": ordinary("An SSD that collects garbage", 1500, "ssd"),
}
ORDINARY_CONTENDERS = ["only-wal", "stock", "expert", "daemon", "daemon-no-bgwriter-flush", "ckptd"]
ROWS = ORDINARY_ROWS | {
    "steady": Entry("Steady: 600 tps"),
    "heavy": Entry("Heavy: 1,100 tps", {"LOAD_TPS": 1100}),
    "batch": Entry(
        "Batch: 400 tps, and an `UPDATE` of 20,000 scattered rows at 20 s",
        {"LOAD_TPS": 400, "CELL_BATCH_AT": 20},
    ),
    "explicit": Entry(
        "`CHECKPOINT` at 40 s: 600 tps, `shared_buffers = 2GB`, opted in",
        {
            "LOAD_SETTINGS": "shared_buffers = 2GB;checkpoint_timeout = 1h",
            "LOAD_CKPTD_SETTINGS": "pace_fast_checkpoints = yes",
            "CELL_CHECKPOINT_AT": 40,
        },
    ),
    "fits": Entry(
        "The working set fits: 1,100 tps, `shared_buffers = 2GB`",
        {"LOAD_TPS": 1100, "LOAD_SETTINGS": "shared_buffers = 2GB"},
    ),
    "wal": Entry(
        "Driven by WAL: 600 tps, `max_wal_size = 256MB`",
        {"LOAD_SETTINGS": "checkpoint_timeout = 1h;max_wal_size = 256MB;min_wal_size = 256MB"},
    ),
    "files": Entry(
        "12,000 more files, each changed every 30 s: 400 tps",
        {"LOAD_TPS": 400, "CELL_FILES": 12000},
    ),
    "tenth": Entry(
        "For its cost, a tenth of those files and of the data: 400 tps",
        {"LOAD_TPS": 400, "CELL_FILES": 1200, "LOAD_SCALE": 10},
    ),
    "halving": Entry(
        "The capacity halves 30 s before the end: 400 tps",
        {
            "LOAD_TPS": 400,
            "CELL_DISK_CHANGES_AT": 40,
            "CELL_DISK_LATER": "raid seek_usec=3000 bytes_per_second=100000000",
            "CELL_FIO": 1,
        },
    ),
    "tenfold": changing(
        "The volume falls from 3,000 requests to 300", 100, "cloud", "cloud iops=300"
    ),
    "tenfold-fast": changing("From 30,000 to 3,000", 1100, "cloud iops=30000", "cloud"),
    "no-cache": changing("The array loses its write cache", 200, "raid", "raid cache_bytes=4096"),
    "twins": Entry(
        "Two clusters whose checkpoints overlap: 500 tps each", {"LOAD_TPS": 500, "LOAD_COPIES": 2}
    ),
    "reads": Entry("A third of 600 tps read from the disk", {"CELL_READS": 1}),
    "cloud": Entry("The cloud volume: 1,100 tps", {"LOAD_TPS": 1100, "LOAD_DISK": "cloud"}),
    "flat-out": Entry("Flat out", {"LOAD_TPS": 0}),
    "fast-disk": Entry("Flat out on a fast disk", {"LOAD_TPS": 0, "LOAD_DISK": FAST_DISK}),
    "capacity": Entry(
        "Two checkpoints at 1,100 tps, and then fio",
        {"LOAD_TPS": 1100, "LOAD_SECONDS": 100, "CELL_FIO": 1},
    ),
    "cpu-bound": Entry(
        "Bound by the CPU: flat out on a fast disk, `synchronous_commit = off`",
        {
            "LOAD_TPS": 0,
            "LOAD_SECONDS": 30,
            "LOAD_DISK": FAST_DISK,
            "LOAD_SETTINGS": "synchronous_commit = off",
        },
    ),
}
HEADLINE_ROWS = ["steady", "heavy", "batch"]
HEADLINE_CONTENDERS = ["stock", "backend-flush", "daemon", "ckptd"]
RUNS = (1, 2, 3)

# These measure the CPU, which varies by a tenth from run to run. Each names ckptd's contender.
NOISY_ROWS = {"flat-out": "ckptd", "fast-disk": "ckptd", "cpu-bound": "observe"}

# Much below this the background writer can flush every page, and then stock need not stall.
STALLING_TPS = 600


def unseen_rows(seed: int) -> dict[str, Entry]:
    """Two arrays and a volume, each with a load near the scattered writes that it sustains."""
    draw = random.Random(seed)

    def between(low: float, high: float) -> int:
        return round(math.exp(draw.uniform(math.log(low), math.log(high))))

    def array(is_faulty: bool) -> tuple[str, int]:
        seek, cache = between(900, 3000), between(8e6, 48e6)
        disk = f"raid seek_usec={seek} bytes_per_second={between(1.5e8, 4e8)} cache_bytes={cache}"
        faults = [f" burst_bytes={cache // 4}", " pause_usec=30000 pause_every_usec=3000000"]
        disk += draw.choice(faults) if is_faulty else ""
        return disk, max(STALLING_TPS, between(0.9e6 / seek, 1.3e6 / seek))

    iops = between(1500, 4000)
    volume = (
        f"cloud iops={iops} bytes_per_second={between(1e8, 3e8)} latency_usec={between(300, 1200)}"
    )
    disks = [array(False), (volume, between(iops / 4, iops / 3)), array(True)]
    return {
        f"unseen-{number}": Entry(
            f"Unseen, from seed {seed}: {tps:,} tps on `{disk}`",
            {"LOAD_DISK": disk, "LOAD_TPS": tps},
        )
        for number, (disk, tps) in enumerate(disks, start=1)
    }


def cells_of(name: str, extra_headliners: dict[str, str]) -> list[Cell]:
    """Runs of a contender are spread over the sitting, so that a drift touches all alike."""
    if name == "headline":
        return [
            Cell(row, contender, run)
            for run in RUNS
            for row in HEADLINE_ROWS
            for contender in dict.fromkeys(
                [*HEADLINE_CONTENDERS, extra_headliners.get(row, "stock")]
            )
        ]
    if name == "ordinary":
        return [Cell(row, contender) for row in ORDINARY_ROWS for contender in ORDINARY_CONTENDERS]
    if name == "contenders":
        elsewhere = [*HEADLINE_CONTENDERS, *ORDINARY_CONTENDERS, "observe"]
        others = [each for each in CONTENDERS if each not in elsewhere]
        return [Cell(row, contender) for row in HEADLINE_ROWS for contender in others]
    if name == "rows":
        special = [*ORDINARY_ROWS, *HEADLINE_ROWS, "tenth", "capacity", *NOISY_ROWS]
        rows = [row for row in ROWS if row not in special]
        return [
            *(Cell(row, contender) for row in rows for contender in ("stock", "ckptd")),
            Cell("explicit", "floor"),
            Cell("tenth", "ckptd"),
            Cell("capacity", "ckptd"),
            *(
                Cell(row, contender, run)
                for row, ours in NOISY_ROWS.items()
                for run in RUNS
                for contender in ("stock", ours)
            ),
        ]
    if name == "unseen":
        return [Cell(row, contender) for row in unseen_rows(0) for contender in ("stock", "ckptd")]
    return [Cell(row, contender) for row in HEADLINE_ROWS for contender in ("stock", "ckptd")]


# In the order in which `all` runs them. The best of the contenders joins the headline set.
SETS = ["ordinary", "contenders", "headline", "rows", "unseen"]


def variables_of(row: Entry, contender: Entry) -> dict[str, str]:
    """Lists of settings add up, and otherwise the contender has the last word."""
    merged = {"LOAD_SECONDS": "70", "LOAD_PROBES": os.environ.get("LOAD_PROBES", "on")}
    for name, value in [*row.variables.items(), *contender.variables.items()]:
        joins = name.endswith("_SETTINGS") and name in merged
        merged[name] = f"{merged[name]};{value}" if joins else str(value)
    return merged
