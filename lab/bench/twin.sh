# shellcheck shell=bash
# A second cluster on the same disk, with the same settings and the same load. The two start
# together, so their checkpoints overlap.

twin_copy() (
    cluster_copy "$PGDATA" "$LAB/mnt/twin"
    load_pin_files vmtouch-twin
)

# twin_start RESULTS
twin_start() {
    mkdir -p "$1"
    cp "$PGDATA/postgresql.conf" "$LAB/mnt/twin/"
    if [[ -e $LAB/ckptd.pid ]]; then
        printf '%s\n' "[cluster twin]" "data_directory = $LAB/mnt/twin" >>"$LAB/ckptd.ini"
        ctl reload >/dev/null
    fi
    cluster_spawn twin "$LAB/mnt/twin" 5433
    spawn twin-load "$PG_BIN/pgbench" --port=5433 --no-vacuum "$LOAD_SCRIPT" --protocol=prepared \
        --client="$LOAD_CLIENTS" --time="$LOAD_SECONDS" --rate="$LOAD_TPS" --log \
        --log-prefix="$1/transactions"
}

# twin_finish RESULTS: the disk's and the daemon's figures are those of both, and WAL is the first's.
twin_finish() {
    wait "$(pid_of twin-load)" || fail "The second load failed: $(cat "$LAB/twin-load.log")"
    rm "$LAB/twin-load.pid"
    mv "$1"/transactions.* "$1/transactions"
    cp "$LAB/twin.log" "$1/server.log"
    cp "$1"/../{run.json,wal} "$1/"
    reap twin QUIT
}
