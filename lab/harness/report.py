"""Compare timed runs: report.py [--json] [--chart FILE.svg] LABEL=RESULTS_DIR..."""

import argparse
import json
from pathlib import Path

import chart
from results import LATE_MS, Run, figures, read_run


ROWS = [
    ("Median latency", "p50_ms", "{:,.1f} ms"),
    ("p99 latency", "p99_ms", "{:,.1f} ms"),
    ("Worst latency", "max_ms", "{:,.0f} ms"),
    ("Transactions", "transactions", "{:,}"),
    (f"  later than {LATE_MS} ms", "late", "{:,}"),
    ("  as a share", "late_percent", "{:.2f}%"),
    ("Checkpoints finished", "checkpoints", "{}"),
    ("  longest, in all", "longest_checkpoint_s", "{:.1f} s"),
    ("  longest sync phase", "longest_sync_s", "{:.2f} s"),
]


def table(runs: list[Run]) -> str:
    columns = [figures(run) for run in runs]
    lines = [" " * 22 + "".join(f"{run.label:>18}" for run in runs)]
    for title, key, form in ROWS:
        cells = ("-" if column[key] is None else form.format(column[key]) for column in columns)
        lines.append(f"{title:<22}" + "".join(f"{cell:>18}" for cell in cells))
    lines.append(f"{'Probes':<22}" + "".join(f"{run.probes or '-':>18}" for run in runs))
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--chart", type=Path)
    parser.add_argument("runs", nargs="+", metavar="LABEL=RESULTS_DIR")
    args = parser.parse_args()

    pairs = (word.partition("=") for word in args.runs)
    runs = [read_run(label, Path(directory)) for label, _, directory in pairs]
    if args.json:
        print(json.dumps({run.label: figures(run) for run in runs}))
    else:
        print(chart.text(runs), table(runs), sep="\n\n")
    if args.chart:
        args.chart.write_text(chart.svg(runs), encoding="utf-8")


if __name__ == "__main__":
    main()
