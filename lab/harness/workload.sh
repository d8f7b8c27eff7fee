# shellcheck shell=bash
# The traffic of a timed run. Each workload has three functions: _create makes its tables,
# `_preload TRANSACTIONS` runs that many at once, and `_run RESULTS` is what is timed.

quietly() {
    "$@" >"$LAB/quietly.log" 2>&1 || fail "$(cat "$LAB/quietly.log")"
}

workload_pgbench_create() {
    quietly "$PG_BIN/pgbench" --initialize --init-steps=dtGvp --scale="$LOAD_SCALE" --fillfactor=90
}

workload_pgbench() {
    "$PG_BIN/pgbench" --no-vacuum "$LOAD_SCRIPT" --scale="$LOAD_SCALE" \
        --protocol="${LOAD_PROTOCOL:-prepared}" "$@"
}

workload_pgbench_preload() {
    quietly workload_pgbench --client=2 --transactions=$(($1 / 2))
}

workload_pgbench_run() {
    local options=()
    ((LOAD_TPS == 0)) || options+=(--rate="$LOAD_TPS")
    {
        workload_pgbench --progress=10 --client="$LOAD_CLIENTS" --time="$LOAD_SECONDS" \
            "${options[@]}" --log --log-prefix="$1/transactions" >"$1/pgbench.log"
    } 2>&1 | { grep --line-buffered -v 'scale option ignored' || true; }
    mv "$1"/transactions.* "$1/transactions"
}

workload_tables_create() {
    quietly "$PG_BIN/psql" --no-psqlrc --set=ON_ERROR_STOP=1 --set=scale="$LOAD_SCALE" \
        --file="$LAB_TREE/lab/harness/tables_create.sql"
}

# A table's name cannot be a prepared statement's parameter.
with_tables_script() {
    LOAD_SCRIPT=--file=$LAB_TREE/lab/harness/tables.sql LOAD_PROTOCOL=simple "$@"
}

workload_tables_preload() {
    with_tables_script workload_pgbench_preload "$1"
}

workload_tables_run() {
    with_tables_script workload_pgbench_run "$1"
}

workload_sysbench() {
    sysbench oltp_read_write --db-driver=pgsql --pgsql-host="$PGHOST" --pgsql-user="$PGUSER" \
        --pgsql-db="$PGDATABASE" --tables=10 --table-size=$((LOAD_SCALE * 5000)) "$@"
}

workload_sysbench_create() {
    quietly workload_sysbench --threads=2 prepare
    sql "VACUUM ANALYZE"
}

workload_sysbench_preload() {
    quietly workload_sysbench --threads=2 --time=0 --events="$1" run
}

# It logs no single transaction. Its histogram counts from the scheduled start, as pgbench does.
workload_sysbench_run() {
    workload_sysbench --threads="$LOAD_CLIENTS" --time="$LOAD_SECONDS" --rate="$LOAD_TPS" \
        --report-interval=1 --histogram run >"$1/sysbench.log"
}
