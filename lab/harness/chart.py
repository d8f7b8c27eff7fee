"""Draw latency over time, with the checkpoints marked: in a terminal, and as SVG."""

import math
from html import escape

from results import LATE_MS, Run

# Both scales are logarithmic, from 1 ms to 10 s.
DECADES = ["1 ms", "10 ms", "100 ms", "1 s", "10 s"]


def worst_by_column(run: Run, columns: int) -> list[float]:
    worst = [0.0] * columns
    for t in run.transactions:
        column = min(columns - 1, int(across(run, t.due) * columns))
        worst[column] = max(worst[column], t.latency_ms)
    return worst


def across(run: Run, moment: float) -> float:
    return min(1.0, max(0.0, moment / run.end))


def up(latency_ms: float) -> float:
    return min(1.0, math.log10(max(1.0, latency_ms)) / (len(DECADES) - 1))


def text(runs: list[Run]) -> str:
    columns, rows = 70, 2 * (len(DECADES) - 1)
    lines = []
    for run in runs:
        heights = [round(up(ms) * rows) for ms in worst_by_column(run, columns)]
        lines += ["", f"{run.label}: worst latency over {run.end:.0f} s"]
        for row in range(rows, -1, -1):
            label = "" if row % 2 else DECADES[row // 2]
            bars = "".join("#" if height >= row else " " for height in heights)
            lines.append(f"{label:>7} |{bars}".rstrip())

        marks = [" "] * (columns + 1)
        for c in run.checkpoints:
            start, sync, end = (int(across(run, t) * columns) for t in (c.start, c.sync, c.end))
            marks[start:sync] = "w" * (sync - start)
            if c.finished:
                marks[sync : end + 1] = "S" * (end + 1 - sync)
        lines.append((" " * 9 + "".join(marks)).rstrip())
    return "\n".join(lines + [" " * 9 + "w: a checkpoint writes   S: it syncs"])


WIDTH, LEFT, PLOT_WIDTH, PLOT_HEIGHT, PANEL_HEIGHT = 860, 62, 780, 104, 146
WRITE_COLOUR, SYNC_COLOUR = "#e9eef5", "#f6cf8d"


def panel(run: Run, top: int, colour: str) -> list[str]:
    def x(moment: float) -> float:
        return LEFT + across(run, moment) * PLOT_WIDTH

    def y(latency_ms: float) -> float:
        return top + (1 - up(latency_ms)) * PLOT_HEIGHT

    def band(start: float, end: float, fill: str) -> str:
        size = f'width="{max(2.0, x(end) - x(start)):.1f}" height="{PLOT_HEIGHT}"'
        return f'<rect x="{x(start):.1f}" y="{top}" {size} fill="{fill}"/>'

    late = 100 * run.late() / len(run.transactions)
    summary = f"p99 {run.percentile(99):,.1f} ms, {late:.1f}% later than {LATE_MS} ms"
    if run.probes:
        summary += f", probes {run.probes}"
    parts = [
        f'<text x="{LEFT}" y="{top - 9}" font-size="14"><tspan font-weight="bold" '
        f'fill="{colour}">{escape(run.label)}</tspan>: {summary}</text>'
    ]
    for c in run.checkpoints:
        parts.append(band(c.start, c.sync, WRITE_COLOUR))
        if c.finished:
            parts.append(band(c.sync, c.end, SYNC_COLOUR))
    for decade, name in enumerate(DECADES):
        level = y(10**decade)
        parts.append(f'<path d="M{LEFT} {level:.1f}h{PLOT_WIDTH}" stroke="#0002"/>')
        parts.append(f'<text x="{LEFT - 6}" y="{level + 4:.1f}" text-anchor="end">{name}</text>')

    worst = worst_by_column(run, PLOT_WIDTH // 2)
    points = " ".join(f"{LEFT + 2 * i + 1},{y(ms):.1f}" for i, ms in enumerate(worst))
    parts.append(f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="1.3"/>')
    return parts


def svg(runs: list[Run]) -> str:
    parts = []
    for i, run in enumerate(runs):
        parts += panel(run, 28 + i * PANEL_HEIGHT, "#1b7340" if run.probes else "#b3261e")

    axis, last = len(runs) * PANEL_HEIGHT + 2, runs[-1]
    for second in range(0, int(last.end) + 1, 10):
        x = LEFT + across(last, second) * PLOT_WIDTH
        parts.append(f'<text x="{x:.1f}" y="{axis}" text-anchor="middle">{second} s</text>')
    parts.append(f'<text x="{LEFT}" y="{axis + 22}">Worst latency at each moment</text>')
    for x, fill, name in ((540, WRITE_COLOUR, "checkpoint writes"), (700, SYNC_COLOUR, "syncs")):
        parts.append(f'<rect x="{x}" y="{axis + 11}" width="22" height="13" fill="{fill}"/>')
        parts.append(f'<text x="{x + 28}" y="{axis + 22}">{name}</text>')

    size = f'width="{WIDTH}" height="{axis + 32}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12" '
        f'fill="#333"><rect {size} fill="#fff"/>'
    )
    return "\n".join([head, *parts, "</svg>\n"])
