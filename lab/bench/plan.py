"""What is measured. A row is a load on a disk, and a contender is a way to run it.

Each is a set of variables for lab/bench/cell. lab/harness/load.sh has the defaults, which are an
ordinary server.
"""

import os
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


def tuned(setting: str) -> Entry:
    return Entry(f"`{setting}`", {"LOAD_SETTINGS": setting})


def policy(name: str) -> Entry:
    """Pauses between fsyncs need time after the writes, so those get the target of their day."""
    variables: Variables = {"CELL_CKPTD": "module", "LOAD_CKPTD_SETTINGS": f"policy = {name}"}
    if "fsync" in name:
        variables["LOAD_SETTINGS"] = "checkpoint_completion_target = 0.5"
    return Entry(f"`{name}`", variables)


def row(title: str, tps: int, disk: str, **more: str | int) -> Entry:
    return Entry(f"{title}, {tps:,} tps", {"LOAD_TPS": tps, "LOAD_DISK": disk, **more})


POLICIES = ["fsync-ratio", "write-ramp", "fsync-spread", "fsync-pause", "early-writeback"]
PEERS = ["backend-flush", "no-bgwriter-flush", "expert"]
CONTENDERS = {
    "floor": Entry("floor", {"CELL_ONLY_WAL": 1}),
    "stock": Entry("stock"),
    "backend-flush": tuned("backend_flush_after = 256kB"),
    "no-bgwriter-flush": tuned("bgwriter_flush_after = 0"),
    "no-checkpoint-flush": tuned("checkpoint_flush_after = 0"),
    "expert": Entry(
        "an expert's tuning",
        {
            "LOAD_SETTINGS": "checkpoint_timeout = 15min;checkpoint_completion_target = 0.95",
            "LOAD_EXPIRY": 5,
            "CELL_DIRTY_LIMIT_MB": 256,
        },
    ),
    **{name: policy(name) for name in POLICIES},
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

PARALLEL = "cloud iops=8000 bytes_per_second=400000000 latency_usec=8000"
DEFAULTS = "shared_buffers = 128MB;checkpoint_timeout = 5min;max_wal_size = 1GB;min_wal_size = 80MB"
MAIN_ROWS = {
    "array": row("The array", 800, "raid"),
    "heavy": row("The array near its limit", 1100, "raid", CELL_FIO=1),
    "large-cache": row("A large cache", 2500, "raid cache_bytes=134217728", CELL_FIO=1),
    "defaults": row(
        "The volume, at PostgreSQL's defaults",
        900,
        "cloud",
        LOAD_SETTINGS=DEFAULTS,
        LOAD_SECONDS=110,
        CELL_FIO=1,
    ),
    "sysbench": row("sysbench on the array", 400, "raid", LOAD_WORKLOAD="sysbench"),
    "tables": row(
        "Forty tables on the array, with XFS",
        600,
        "raid",
        LOAD_WORKLOAD="tables",
        LOAD_FILESYSTEM="xfs",
    ),
    "reads": row("A third read from the array", 600, "raid", CELL_READS="reads"),
    "readers": row("The parallel volume beside 36 readers", 500, PARALLEL, CELL_READERS=36),
    "readers-no-wbt": row(
        "The same without blk-wbt", 500, PARALLEL, CELL_READERS=36, CELL_NO_WBT=1
    ),
    "volatile": row("A volatile cache", 1100, "volatile"),
    "ssd": row("The SSD", 1500, "ssd"),
    "own": row("The machine's own disk", 1500, "own"),
}

# Each has stock and ckptd.
OTHER_ROWS = {
    "slower": row(
        "The array, a fifth slower", 1100, "raid seek_usec=1875 bytes_per_second=160000000"
    ),
    "faster": row(
        "The array, a fifth faster", 1100, "raid seek_usec=1250 bytes_per_second=240000000"
    ),
    "bursts": row(
        "A slow array that empties its cache in bursts",
        600,
        "raid seek_usec=2834 bytes_per_second=174349656 cache_bytes=9230804 burst_bytes=2307701",
    ),
    "batch": row(
        "An `UPDATE` of 20,000 scattered rows at 20 s",
        400,
        "raid",
        CELL_JOB="batch",
        CELL_JOB_AT=20,
    ),
    "explicit": row(
        "`CHECKPOINT` at 40 s with 2 GB of buffers, opted in",
        600,
        "raid",
        LOAD_SETTINGS="shared_buffers = 2GB;checkpoint_timeout = 1h",
        LOAD_CKPTD_SETTINGS="pace_fast_checkpoints = yes",
        LOAD_FIRST_CHECKPOINT="",
        CELL_JOB="checkpoint",
        CELL_JOB_AT=40,
    ),
    "wal": row(
        "Driven by `max_wal_size = 256MB`",
        600,
        "raid",
        LOAD_SETTINGS="checkpoint_timeout = 1h;max_wal_size = 256MB;min_wal_size = 256MB",
        LOAD_PRELOAD=15000,
    ),
    "files": row("12,000 more files, each changed every 30 s", 400, "raid", CELL_FILES=12000),
    "twins": row("Two clusters on the array, each", 500, "raid", LOAD_COPIES=2),
    "tenfold": row(
        "The volume falls to a tenth at 20 s",
        100,
        "cloud",
        CELL_DISK_CHANGES_AT=20,
        CELL_DISK_LATER="cloud iops=300",
    ),
}


def job(title: str, name: str, settings: str = "", tps: int = 200, **more: str | int) -> Entry:
    """On the volume. It starts with the run, so its files are 30 s old when the flusher comes."""
    usual: Variables = {
        "CELL_JOB": name,
        "CELL_JOB_AT": 0,
        "LOAD_SETTINGS": f"shared_buffers = 512MB;checkpoint_timeout = 5min;{settings}",
        "LOAD_FIRST_CHECKPOINT": "",
        "LOAD_SECONDS": 60,
        "LOAD_SPARE_MB": 2048,
        "LOAD_MAY_READ": "yes",  # the job's own files are not pinned in memory
    }
    return row(title, tps, "cloud", **(usual | more))


SMALL_WAL = "max_wal_size = 1GB"
JOB_ROWS = {
    "load": job("`CREATE TABLE AS` of 1 GB, then its index", "load", SMALL_WAL),
    "small-buffers": job(
        "The same with `wal_buffers = 1MB`", "load", f"{SMALL_WAL};wal_buffers = 1MB"
    ),
    "roomy": job("The same with `max_wal_size = 4GB` instead", "load"),
    "restore": job("`pg_restore --jobs=4` of 900 MB", "restore", SMALL_WAL),
    "minimal": job(
        "The same in one transaction, with `wal_level = minimal`",
        "restore_at_once",
        "wal_level = minimal;max_wal_senders = 0",
        LOAD_SECONDS=45,
    ),
    "rewrite": job("`VACUUM FULL` of 600 MB", "rewrite", LOAD_SECONDS=45),
    "clone": job("`CREATE DATABASE` from a template of 600 MB", "clone", LOAD_SECONDS=45),
    "clone-files": job("The same with `STRATEGY file_copy`", "clone_files", LOAD_SECONDS=45),
    "vacuum": job("A vacuum that freezes 1.4 GB", "vacuum"),
    "standby": job(
        "A standby replays that load, and reads from the disk",
        "replay",
        SMALL_WAL,
        CELL_READS="only_reads",
        LOAD_PRELOAD=2,
    ),
    "sort": job("A sort spills 1 GB, and its cursor stays open for 45 s", "sort"),
    "short-sort": job("The same sort, read at once", "short_sort", LOAD_SECONDS=35),
    # The stand-in for the flusher has just been, so it returns when the real one would.
    "backup": job(
        "A fast backup after a minute, with 2 GB of buffers",
        "backup",
        "shared_buffers = 2GB;checkpoint_timeout = 1h",
        900,
        LOAD_PRELOAD=900 * 28,
        LOAD_SECONDS=70,
        CELL_JOB_AT=32,
    ),
    "tail": job(
        "A checkpoint unlinks 5,000 tables, and frees 150 segments",
        "tail",
        "checkpoint_timeout = 30s;max_wal_size = 8GB",
        CELL_JOB_AT="",
        LOAD_PRELOAD=2000,
        LOAD_FIRST_CHECKPOINT="yes",
        LOAD_SECONDS=40,
    ),
    "morning": job(
        "No WAL segments are ready, after a quiet night",
        "morning",
        "min_wal_size = 80MB",
        600,
        CELL_JOB_AT="",
        LOAD_PRELOAD=2000,
        LOAD_SECONDS=30,
    ),
}

FLAT_OUT: Variables = {"LOAD_TPS": 0, "LOAD_PRELOAD": 60000}
FLAT_OUT_ROWS = {
    "flat-out": Entry("Flat out on the array", FLAT_OUT),
    "flat-out-own": Entry("Flat out on the machine's own disk", FLAT_OUT | {"LOAD_DISK": "own"}),
}
ROWS = MAIN_ROWS | OTHER_ROWS | JOB_ROWS | FLAT_OUT_ROWS
RUNS = (1, 2, 3)

# Stock does not stall in these, so no tuning can do better.
CALM_ROWS = ["sysbench", "readers-no-wbt", "own"]


def cells(rows: list[str], contenders: list[str], runs: tuple[int, ...] = (1,)) -> list[Cell]:
    """Runs of a contender are spread over the sitting, so that a drift touches all alike."""
    return [Cell(row, each, run) for run in runs for row in rows for each in contenders]


# In the order in which `all` runs them.
SETS = {
    "main": cells(list(MAIN_ROWS), ["floor", "stock", "daemon", "ckptd"]),
    "heavy": cells(["heavy"], ["ckptd"], RUNS) + cells(["heavy"], ["daemon-no-bgwriter-flush"]),
    "peers": cells([row for row in MAIN_ROWS if row not in CALM_ROWS], PEERS),
    "others": cells(list(OTHER_ROWS), ["stock", "ckptd"]),
    "flat-out": cells(list(FLAT_OUT_ROWS), ["stock", "ckptd"], RUNS[:2]),
    "policies": cells(["array"], ["no-checkpoint-flush", *POLICIES]),
}
JOBS = cells(list(JOB_ROWS), ["floor", "stock", "ckptd"])

# The forecast's rule was fitted to the main rows, and to none of these.
UNFITTED_ROWS = ["slower", "faster", "bursts", "batch", "tenfold"]
FORECAST_ROWS = [row for row in MAIN_ROWS if row not in CALM_ROWS] + UNFITTED_ROWS
FORECASTS = cells(FORECAST_ROWS, ["observe"]) + cells(UNFITTED_ROWS, ["daemon"])
QUICK = cells(["array", "heavy", "defaults"], ["stock", "ckptd"])


def variables_of(row: Entry, contender: Entry) -> dict[str, str]:
    """Lists of settings add up, and otherwise the contender has the last word."""
    merged = {"LOAD_PROBES": os.environ.get("LOAD_PROBES", "on")}
    for name, value in [*row.variables.items(), *contender.variables.items()]:
        joins = name.endswith("_SETTINGS") and name in merged
        merged[name] = f"{merged[name]};{value}" if joins else str(value)

    # Without a job the floor is the same all along, so a short run will do.
    if "CELL_ONLY_WAL" in merged and "CELL_JOB" not in merged:
        merged["LOAD_SECONDS"] = "30"
    return merged
