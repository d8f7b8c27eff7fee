"""Run the benchmark's cells that have no current result, then write the table and the charts."""

import argparse
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import chart
import plan
import table
from plan import Cell
from results import Figures, figures, read_run

TREE = Path(__file__).resolve().parents[2]
HARNESS = [
    "build/emudisk",
    "lab/bench/cell",
    "lab/bench/sql/*",
    "lab/bench/*.sh",
    "lab/harness/*.sh",
    "lab/harness/*.sql",
]
CKPTD = ["build/ckptd", "build/pg*/ckptd.so"]


@cache
def digest_of(pattern: str) -> bytes:
    contents = b"".join(path.read_bytes() for path in sorted(TREE.glob(pattern)))
    return hashlib.sha256(contents).digest()


class Bench:
    def __init__(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory

    def path(self, cell: Cell) -> Path:
        return self.directory / cell.row / f"{cell.contender}.{cell.run}"

    def variables(self, cell: Cell) -> dict[str, str]:
        return plan.variables_of(plan.ROWS[cell.row], plan.CONTENDERS[cell.contender])

    def fingerprint(self, cell: Cell) -> str:
        """Of all that could change the result. A change to ckptd leaves its peers' results valid."""
        variables = self.variables(cell)
        digest = hashlib.sha256(json.dumps(variables, sort_keys=True).encode())
        for pattern in HARNESS + (CKPTD if "CELL_CKPTD" in variables else []):
            digest.update(digest_of(pattern))
        return digest.hexdigest()

    def is_current(self, cell: Cell) -> bool:
        stamp = self.path(cell) / "fingerprint"
        return stamp.exists() and stamp.read_text("ascii") == self.fingerprint(cell)

    def measure(self, cell: Cell, templates: Path) -> None:
        """The fingerprint comes last, so a run that was stopped is made again."""
        path = self.path(cell)
        shutil.rmtree(path, ignore_errors=True)
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("LOAD_", "CELL_"))}
        workload = self.variables(cell).get("LOAD_WORKLOAD", "pgbench")
        template = templates / f"{workload}-{digest_of('lab/harness/*.s*').hex()[:12]}"
        command = [str(TREE / "lab/bench/cell"), str(template), str(path)]
        with subprocess.Popen(command, env=inherited | self.variables(cell)) as process:
            try:
                process.wait()
            finally:
                process.wait()  # even after Ctrl-C: it has a disk to take down
        if process.returncode != 0:
            shutil.rmtree(template, ignore_errors=True)  # it may be half built
            sys.exit(f"The run of {cell.row}/{cell.contender} failed. Run again to resume.")
        (path / "fingerprint").write_text(self.fingerprint(cell), encoding="ascii")

    def figures(self, row: str, part: str = ".") -> dict[str, list[Figures]]:
        """Each contender's current runs. A second cluster's are in a directory of their own."""
        runs = {
            name: [
                figures(read_run(name, self.path(cell) / part))
                for cell in (Cell(row, name, run) for run in plan.RUNS)
                if self.is_current(cell)
            ]
            for name in plan.CONTENDERS
        }
        return {name: each for name, each in runs.items() if each}

    def publish(self) -> Path:
        sections = []
        for row, entry in plan.ROWS.items():
            if runs := self.figures(row):
                sections.append(table.section(entry.title, runs))
                if "LOAD_COPIES" in entry.variables:
                    sections.append(table.section("The second cluster", self.figures(row, "twin")))
                shown = [
                    name
                    for name in ("stock", "daemon", "ckptd")
                    if self.is_current(Cell(row, name))
                ]
                charted = [read_run(name, self.path(Cell(row, name))) for name in shown]
                if charted and charted[0].is_timed:
                    (self.directory / f"{row}.svg").write_text(chart.svg(charted), encoding="utf-8")
        (self.directory / "table.md").write_text("\n".join(sections), encoding="utf-8")
        return self.directory / "table.md"


def cells_named(name: str) -> list[Cell]:
    everything = [cell for cells in plan.SETS.values() for cell in cells]
    sets = plan.SETS | {
        "jobs": plan.JOBS,
        "forecasts": plan.FORECASTS,
        "quick": plan.QUICK,
        "all": everything,
    }
    if name in sets:
        return sets[name]
    row, _, contender = name.partition("/")
    if row not in plan.ROWS or contender not in plan.CONTENDERS:
        sys.exit(
            f'"{name}" is not {", ".join(sets)} or ROW/CONTENDER.\n'
            f"Rows: {' '.join(plan.ROWS)}\nContenders: {' '.join(plan.CONTENDERS)}"
        )
    return [Cell(row, contender)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, help="the default is in build/")
    parser.add_argument(
        "--templates", type=Path, help="keep the template databases in this directory"
    )
    parser.add_argument("--again", action="store_true", help="also repeat current results")
    parser.add_argument(
        "names", nargs="*", metavar="SET|ROW/CONTENDER", help="with none, only publish"
    )
    args = parser.parse_args()

    # Results from tuning are kept apart, or they would become the published ones.
    usual = TREE / ("build/bench-quick" if "quick" in args.names else "build/bench")
    bench = Bench((args.results or usual).resolve())
    named = dict.fromkeys(cell for name in args.names for cell in cells_named(name))
    cells = [cell for cell in named if args.again or not bench.is_current(cell)]
    with tempfile.TemporaryDirectory(prefix="ckptd-bench.", dir="/dev/shm") as scratch:
        os.chmod(scratch, 0o755)
        for number, cell in enumerate(cells, start=1):
            print(f"{number} of {len(cells)}: {cell.row}/{cell.contender}", flush=True)
            bench.measure(cell, args.templates or Path(scratch))
            print("  " + table.summary(figures(read_run("", bench.path(cell)))), flush=True)
    print(f"The table is in {bench.publish()}, and the charts are beside it.")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit("Stopped. Run again to resume.")
