"""A seeded series of transactions, and what a database must hold after any number of them.

ledger.py run SEED    commits them for ever, and prints the number of each that is acknowledged
ledger.py check SEED ACKNOWLEDGED    compares the database with the series
"""

import itertools
import os
import random
import subprocess
import sys
import time

WIDE_ROWS = 500
TABLES = 6
PAD = "repeat('x', 500)"


def alter(draw, tables, step):
    """Changes one table in `tables`. Returns SQL for inside the transaction, and for after it."""
    name = f"t{draw.randrange(TABLES)}"
    rows = tables.get(name)
    action = draw.choice(["extend"] * 4 + ["update"] * 2 + ["shrink", "truncate", "drop"])
    if rows is None:
        tables[name] = {}
        return f"CREATE TABLE {name} (id int PRIMARY KEY, v int, pad text)", ""
    if action == "extend":
        first, last = len(rows) + 1, len(rows) + draw.randint(1, 120)
        rows.update(dict.fromkeys(range(first, last + 1), step))
        source = f"generate_series({first}, {last}) i"
        return f"INSERT INTO {name} SELECT i, {step}, {PAD} FROM {source}", ""
    if action == "update":
        rows.update({key: step for key in rows if key % 9 == step % 9})
        return f"UPDATE {name} SET v = {step} WHERE id % 9 = {step % 9}", ""
    if action == "shrink":
        kept = len(rows) // 2
        tables[name] = {key: value for key, value in rows.items() if key <= kept}
        return f"DELETE FROM {name} WHERE id > {kept}", f"VACUUM {name};"
    if action == "truncate":
        rows.clear()
        return f"TRUNCATE {name}", ""
    del tables[name]
    return f"DROP TABLE {name}", ""


def series(seed, tables):
    """Yields the SQL of each step, having applied it to `tables`."""
    draw = random.Random(seed)
    tables["wide"] = dict.fromkeys(range(1, WIDE_ROWS + 1), 0)
    tables["ledger"] = {}
    for step in itertools.count(1):
        keys = draw.sample(range(1, WIDE_ROWS + 1), 8)
        tables["wide"].update(dict.fromkeys(keys, step))
        tables["ledger"][step] = step
        inside, after = alter(draw, tables, step)
        yield (
            f"BEGIN; UPDATE wide SET v = {step} WHERE id IN {tuple(keys)}; {inside};"
            f"INSERT INTO ledger VALUES ({step}, {step}); COMMIT;\n\\echo {step}\n{after}\n"
        )


def connect():
    return subprocess.Popen(
        [os.environ["PSQL"], "-XqtA", "--set=ON_ERROR_STOP=1"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        bufsize=1,
    )


def ask(psql, text):
    psql.stdin.write(text)
    return psql.stdout.readline().strip() or sys.exit(f"no answer to: {text}")


def run(seed):
    psql = connect()
    for text in series(seed, {}):
        print(ask(psql, text), flush=True)
        # Any faster, and a checkpoint that pauses at each file would meet more files each time.
        time.sleep(0.25)


def check(seed, acknowledged):
    psql = connect()
    recovered = int(ask(psql, "SELECT coalesce(max(id), 0) FROM ledger;\n"))
    if recovered < acknowledged:
        sys.exit(f"lost commits: {acknowledged} were acknowledged, and {recovered} recovered")

    tables = {}
    list(itertools.islice(series(seed, tables), recovered))
    names = ask(
        psql,
        "SELECT string_agg(relname, ' ' ORDER BY relname) FROM pg_class "
        "WHERE relnamespace = 'public'::regnamespace AND relkind = 'r';\n",
    )
    if names.split() != sorted(tables):
        sys.exit(f"after commit {recovered} the tables are {names}, not {sorted(tables)}")
    for name, rows in tables.items():
        found = ask(psql, f"SELECT ARRAY(SELECT ARRAY[id, v] FROM {name} ORDER BY id);\n")
        pairs = ",".join(f"{{{key},{value}}}" for key, value in sorted(rows.items()))
        if found != f"{{{pairs}}}":
            sys.exit(f"wrong rows in {name} after commit {recovered}")


if __name__ == "__main__":
    {"run": run, "check": check}[sys.argv[1]](*map(int, sys.argv[2:]))
