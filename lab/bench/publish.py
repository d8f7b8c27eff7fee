"""Write the benchmark's tables into the manual, from the figures in published.csv.

That file has a line for each contender on each row of plan.py. Its figures are text, rounded as
they are shown, so that a table never has more digits than were recorded. In a page, a table stands
between the lines <!-- table NAME --> and <!-- end -->.
"""

import argparse
import csv
import difflib
import re
import sys
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from pathlib import Path
from statistics import median

import plan
from bench import TREE, Bench
from results import Figures
from table import COLUMNS, WITH_SPREAD, values

DATA = TREE / "lab/bench/published.csv"
PAGES = [TREE / "README.md", TREE / "docs/measurements.md"]

HEADINGS = {"runs": "runs"} | {key: heading for heading, key, _ in COLUMNS}
FIELDS = ["row", "contender", *HEADINGS]
FIELDS += [f"{key}_{end}" for key in WITH_SPREAD for end in ("least", "most")]

# The second cluster of a row that has two is stored as a row of its own, with this after its name.
SECOND = "/twin"

Line = dict[str, str]
Data = dict[tuple[str, str], Line]  # by row and contender


def condense(runs: list[Figures]) -> Line:
    line = {"runs": str(len(runs))}
    for _, key, form in COLUMNS:
        if found := values(runs, key):
            rounded = form.replace(",", "").format
            line[key] = rounded(median(found))
            if len(found) > 1 and key in WITH_SPREAD:
                line |= {f"{key}_least": rounded(min(found)), f"{key}_most": rounded(max(found))}
    return line


def take(directory: Path) -> Data:
    """The results there that the present build and harness made."""
    bench, data = Bench(directory), {}
    for row, entry in plan.ROWS.items():
        for part in ["", SECOND] if "LOAD_COPIES" in entry.variables else [""]:
            for contender, runs in bench.figures(row, f".{part}").items():
                names = {"row": row + part, "contender": contender}
                data[row + part, contender] = names | condense(runs)
    if not data:
        sys.exit(f"No result in {directory} is from this build. Run: sudo make bench")
    return data


def load() -> Data:
    with DATA.open(encoding="utf-8", newline="") as file:
        return {(line["row"], line["contender"]): line for line in csv.DictReader(file)}


def save(data: Data) -> None:
    with DATA.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, FIELDS, lineterminator="\n")
        writer.writeheader()
        writer.writerows(data.values())


def number(text: str | None) -> str:
    return f"{Decimal(text):,}" if text else ""


def with_range(line: Line, key: str) -> str:
    least, most = number(line.get(f"{key}_least")), number(line.get(f"{key}_most"))
    return number(line.get(key)) + (f" ({least}–{most})" if least else "")


def title(line: Line) -> str:
    if line["row"].endswith(SECOND):
        return "The second cluster"
    return plan.ROWS[line["row"]].title


def markdown(labels: list[str], headings: list[str], body: list[list[str]]) -> str:
    rows = [labels + headings, ["---"] * len(labels) + ["--:"] * len(headings), *body]
    return "".join("|" + "".join(f" {c} |" if c else " |" for c in row) + "\n" for row in rows)


def listing(rows: list[str], contenders: list[str], keys: list[str], data: Data) -> str:
    """A line for each contender on each row. Empty lines and columns are left out."""
    lines = [data[row, each] for row in rows for each in contenders if (row, each) in data]
    lines = [line for line in lines if any(line.get(key) for key in keys)]
    if not lines:
        return "These have not been measured on the present code.\n"
    keys = [key for key in keys if any(line.get(key) for line in lines)]
    body, above = [], ""
    for line in lines:
        label = "" if title(line) == above else title(line)
        above = title(line)
        figures = [with_range(line, key) for key in keys]
        body.append([label, plan.CONTENDERS[line["contender"]].title, *figures])
    return markdown(["Load", "Server"], [HEADINGS[key] for key in keys], body)


def summary(data: Data) -> str:
    """A line for each main row, with the p99 and the late share of each way to run it."""
    shown = ["floor", "stock", "daemon", "ckptd"]

    def cell(line: Line | None) -> str:
        return f"{number(line['p99_ms'])} · {number(line['late_percent'])}%" if line else ""

    body = [
        [entry.title, *(cell(data.get((row, each))) for each in shown)]
        for row, entry in plan.MAIN_ROWS.items()
    ]
    return markdown(["Load"], [plan.CONTENDERS[each].title for each in shown], body)


def forecasts(data: Data) -> str:
    """What was forecast under `observe`, beside how much of stock's late share really went."""

    def pair(row: str, way: str, contender: str) -> list[str]:
        least, most = (int(data[row, "observe"][f"{way}_{end}"]) for end in ("least", "most"))
        stock, paced = (float(data[row, each]["late_percent"]) for each in ("stock", contender))
        gain = round(100 * (1 - paced / stock))
        return [f"{least}–{most}", f"{gain}" if least <= gain <= most else f"**{gain}**"]

    body = [
        [
            plan.ROWS[row].title,
            *pair(row, "alone", "daemon"),
            *pair(row, "with_module", "ckptd"),
        ]
        for row in plan.FORECAST_ROWS
        if (row, "observe") in data
    ]
    return markdown(["Load"], ["alone: forecast", "gain", "module: forecast", "gain"], body)


LATENCY = "runs p50_ms p99_ms max_ms late_percent tps".split()
PRICE = "longest_sync_s longest_checkpoint_s peak_wal_mb written_mb cpu_percent".split()
JOB = "p99_ms max_ms late_percent job_s longest_checkpoint_s peak_wal_mb written_mb".split()
MAIN, EVERYONE = list(plan.MAIN_ROWS), list(plan.CONTENDERS)
OTHERS = [row + part for row in plan.OTHER_ROWS for part in ("", SECOND)]
POLICIES = ["no-checkpoint-flush", *plan.POLICIES]
USUAL = [each for each in EVERYONE if each not in [*POLICIES, "observe"]]

TABLES: dict[str, Callable[[Data], str]] = {
    "summary": summary,
    "main": partial(listing, MAIN, USUAL, LATENCY),
    "price": partial(listing, MAIN, ["stock", "daemon", "ckptd"], [*PRICE, "stolen_percent"]),
    "others": partial(listing, OTHERS, USUAL, LATENCY + PRICE),
    "jobs": partial(listing, list(plan.JOB_ROWS), USUAL, JOB),
    "flat-out": partial(listing, list(plan.FLAT_OUT_ROWS), USUAL, LATENCY + PRICE),
    "policies": partial(listing, ["array"], POLICIES, LATENCY),
    "forecasts": forecasts,
    "capacity": partial(listing, MAIN, ["ckptd"], ["iops", "fio_iops"]),
}
PLACE = re.compile(r"^<!-- table (\S+) -->\n.*?^<!-- end -->$", re.MULTILINE | re.DOTALL)


def filled(page: str, data: Data) -> str:
    return PLACE.sub(lambda m: f"<!-- table {m[1]} -->\n\n{TABLES[m[1]](data)}\n<!-- end -->", page)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--check", action="store_true", help="write nothing; fail if a table differs")
    mode.add_argument("--take", type=Path, metavar="DIR", help="first store the results in DIR")
    args = parser.parse_args()

    pages = {path: path.read_text("utf-8") for path in PAGES}
    placed = {name for page in pages.values() for name in PLACE.findall(page)}
    if odd := placed ^ TABLES.keys():
        sys.exit(f"These tables are only in the pages, or only in TABLES: {', '.join(sorted(odd))}")

    data = load()
    if args.take:
        data |= take(args.take)
        save(data)

    differences: list[str] = []
    for path, page in pages.items():
        wanted = filled(page, data)
        if args.check:
            old, new = page.splitlines(keepends=True), wanted.splitlines(keepends=True)
            differences += difflib.unified_diff(old, new, str(path), str(DATA), n=0)
        else:
            path.write_text(wanted, "utf-8")
    if differences:
        remedy = "PYTHONPATH=lab/harness python3 -B lab/bench/publish.py"
        sys.exit(f"{''.join(differences)}The tables differ from the figures. Run: {remedy}")


if __name__ == "__main__":
    main()
