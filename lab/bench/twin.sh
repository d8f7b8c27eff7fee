# shellcheck shell=bash
# A second cluster on the same disk, with the same settings and the same load. Their checkpoints
# start together.

twin_prepare() {
    (
        cluster_copy "$PGDATA" "$LAB/mnt/twin"
        load_pin_files vmtouch-twin
    )
    cluster_spawn twin "$LAB/mnt/twin" 5433
    PGPORT=5433 load_fill_buffers
}

# twin_start RESULTS
twin_start() {
    mkdir -p "$1"
    if [[ -e $LAB/ckptd.pid ]]; then
        printf '%s\n' "[cluster twin]" "data_directory = $LAB/mnt/twin" >>"$LAB/ckptd.ini"
        ctl reload >/dev/null
        [[ $CELL_CKPTD != module ]] ||
            wait_for 30 status_is '.clusters | map(.module) == ["attached", "attached"]'
    fi
    load_start_checkpoint twin-checkpoint 5433
    PGPORT=5433 spawn twin-load workload_pgbench_run "$1"
}

# twin_finish RESULTS: the disk's and the daemon's figures are those of both, and WAL is the first's.
twin_finish() {
    wait "$(pid_of twin-load)" || fail "The second load failed: $(cat "$LAB/twin-load.log")"
    rm "$LAB/twin-load.pid"
    cp "$LAB/twin.log" "$1/server.log"
    cp "$1"/../{run.json,wal} "$1/"
    reap twin QUIT
}
