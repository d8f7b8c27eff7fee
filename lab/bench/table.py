"""One row's results, as Markdown. A figure from several runs is their median."""

from statistics import median

from plan import CONTENDERS
from results import Figures

COLUMNS = [
    ("p50", "p50_ms", "{:,.1f}"),
    ("p90", "p90_ms", "{:,.1f}"),
    ("p99", "p99_ms", "{:,.1f}"),
    ("max", "max_ms", "{:,.0f}"),
    ("late %", "late_percent", "{:.2f}"),
    ("tps", "tps", "{:,.0f}"),
    ("job s", "job_s", "{:.1f}"),
    ("write s", "longest_write_s", "{:.1f}"),
    ("sync s", "longest_sync_s", "{:.1f}"),
    ("total s", "longest_checkpoint_s", "{:.1f}"),
    ("peak WAL", "peak_wal_mb", "{:,.0f}"),
    ("replay", "mean_wal_mb", "{:,.0f}"),
    ("written", "written_mb", "{:,.0f}"),
    ("CPU %", "cpu_percent", "{:.1f}"),
    ("RSS", "resident_mb", "{:.0f}"),
    ("learned", "iops", "{:,.0f}"),
    ("fio", "fio_iops", "{:,.0f}"),
    ("alone, least", "alone_least", "{:.0f}"),
    ("alone, most", "alone_most", "{:.0f}"),
    ("module, least", "with_module_least", "{:.0f}"),
    ("module, most", "with_module_most", "{:.0f}"),
    ("stolen %", "stolen_percent", "{:.1f}"),
]
WITH_SPREAD = ["p99_ms", "late_percent", "tps"]

# The share of late transactions, in percent, that passes for noise.
NOISE = 0.3


def values(runs: list[Figures], key: str) -> list[float]:
    return [value for run in runs if (value := run[key]) is not None]


def cell(runs: list[Figures], key: str, form: str) -> str:
    found = values(runs, key)
    if not found:
        return ""
    text = form.format(median(found))
    if len(found) > 1 and key in WITH_SPREAD:
        text += f" ({form.format(min(found))}–{form.format(max(found))})"
    return text


def section(title: str, contenders: dict[str, list[Figures]]) -> str:
    rows = [["", *(heading for heading, _, _ in COLUMNS)], ["---", *["--:"] * len(COLUMNS)]]
    for name, runs in contenders.items():
        rows.append([CONTENDERS[name].title, *(cell(runs, key, form) for _, key, form in COLUMNS)])

    lines = [f"### {title}", "", *(f"| {' | '.join(row)} |" for row in rows), ""]
    if "stock" in contenders and median(values(contenders["stock"], "late_percent")) <= NOISE:
        lines += ["Stock does not stall here, so this row says nothing about latency.", ""]
    return "\n".join(lines)


def summary(run: Figures) -> str:
    return ", ".join(
        f"{heading} {text}" for heading, key, form in COLUMNS if (text := cell([run], key, form))
    )
