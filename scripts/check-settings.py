#!/usr/bin/env python3
"""Check that the sample file, the manual page and the docs agree with the daemon's settings_table.

Each of the three must have every key and no other, with its default and the sections that take it.
"""

import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

TREE = Path(__file__).resolve().parents[1]
TABLE = "daemon/config/settings.c"


class Setting(NamedTuple):
    """A key that both sections take counts as two of these."""

    section: str
    key: str
    default: str | None  # None if the key must be given


def sections_in(text: str) -> list[str]:
    return [section for section in ("daemon", "cluster") if section in text.lower()]


def read_table(text: str) -> Iterator[Setting]:
    table = re.search(r"settings_table\[\w*\] = \{\n(.*?)\n\};", text, re.DOTALL)
    if not table:
        sys.exit(f"{TABLE}: there is no settings_table")
    for entry in re.findall(r"\{[^{}]*\}", table[1]):
        found = re.match(r'\{"(\w+)",\s+([A-Z_ |]+),\s+(?:"([^"]*)"|NULL),', entry)
        if not found:
            sys.exit(f"{TABLE}: this does not begin with a key, sections and a default: {entry}")
        yield from (Setting(section, found[1], found[3]) for section in sections_in(found[2]))


def read_sample(text: str) -> Iterator[Setting]:
    """A key with no default is shown with an example, under a comment that begins "Required"."""
    section, is_required = "", False
    for line in text.splitlines():
        if heading := re.match(r"#?\[(\w+)", line):
            section = heading[1]
        elif found := re.match(r"#?(\w+) *= *(.*)", line):
            yield Setting(section, found[1], None if is_required else found[2])
            is_required = False
        elif line.startswith("# Required"):
            is_required = True


def read_manual_page(text: str) -> Iterator[Setting]:
    """The heading above a key names its sections."""
    sections: list[str] = []
    for line in text.splitlines():
        if line.startswith("# "):
            sections = sections_in(line) or ["no section"]
        elif found := re.fullmatch(r"\*(\w+)\* = .*?(?: \(default: (.*)\))?", line):
            yield from (Setting(section, found[1], found[2]) for section in sections)


def read_docs(text: str) -> Iterator[Setting]:
    """The table whose first columns are Key, Section and Default."""
    table = re.search(r"^\| Key \| Section \| Default \|.*\n.*\n((?:\|.*\n)*)", text, re.MULTILINE)
    for line in table[1].splitlines() if table else []:
        key, sections, default = (cell.strip(" `") for cell in line.split("|")[1:4])
        for section in sections_in(sections) or ["no section"]:
            yield Setting(section, key, None if default == "required" else default)


READERS: dict[str, Callable[[str], Iterator[Setting]]] = {
    "conf/ckptd.ini": read_sample,
    "man/ckptd.ini.5.scd": read_manual_page,
    "docs/configuration.md": read_docs,
}


def differences(table: list[Setting], described: list[Setting]) -> Iterator[str]:
    unseen = {(section, key): default for section, key, default in table}
    for section, key, default in described:
        if (section, key) not in unseen:
            yield f"{key} in [{section}] is given twice, or is not in {TABLE}"
        elif default != (true := unseen.pop((section, key))):
            yield f"the default of {key} in [{section}] is {true!r}, not {default!r}"
    for section, key in unseen:
        yield f"{key} in [{section}] is missing"


def main() -> int:
    table = list(read_table((TREE / TABLE).read_text("utf-8")))
    mistakes = [
        f"{path}: {difference}"
        for path, read in READERS.items()
        for difference in differences(table, list(read((TREE / path).read_text("utf-8"))))
    ]
    for mistake in mistakes:
        print(mistake, file=sys.stderr)
    return 1 if mistakes else 0


if __name__ == "__main__":
    sys.exit(main())
