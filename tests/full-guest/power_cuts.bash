# shellcheck shell=bash
# What the disk had acknowledged at one moment is recovered, and compared with the commits.
# TEST_SEED draws the transactions and the delays; where a delay ends also depends on the machine.

# shellcheck source=tests/full-guest/faults.bash
. "$LAB_TREE/tests/full-guest/faults.bash"

: "${TEST_SEED:=1}"
export PSQL=$PG_BIN/psql

teardown() {
    discard_copy
    mend_and_close
}

start_ledger() {
    sync "$PGDATA/postgresql.conf" # which the test has edited, and PostgreSQL does not sync
    sql "CREATE TABLE ledger (id int, v int)"
    spawn ledger python3 "$LAB_TREE/tests/full-guest/ledger.py" run "$TEST_SEED"
    wait_for 120 test -s "$LAB/ledger.log"
}

acknowledged() {
    wc -l <"$LAB/ledger.log"
}

has_acknowledged() {
    (($(acknowledged) >= $1))
}

stop_all() {
    run ! has_exited "$(pid_of ledger)"
    reap ledger
    reap checkpoints
    reap ckptd
    disk_model instant
    cluster_stop immediate
}

discard_copy() {
    mountpoint -q "$LAB/copy" || return 0
    cluster_stop immediate
    wait_for 30 umount --quiet "$LAB/copy"
}

# survives IMAGE ACKNOWLEDGED. The copy is recovered without the module.
survives() {
    local options=loop
    [[ $(findmnt --noheadings --output FSTYPE "$LAB/mnt") != xfs ]] || options+=,nouuid
    mkdir -p "$LAB/copy" && mount -o "$options" "$1" "$LAB/copy" || return
    cluster_use "$LAB/copy/data"
    rm -f "$PGDATA/postmaster.pid"
    cluster_set "shared_preload_libraries = ''" "shared_buffers = 16MB" "fsync = off"
    : >"$PGHOST/server.log"
    cluster_start &&
        server_said 'automatic recovery in progress' &&
        python3 "$LAB_TREE/tests/full-guest/ledger.py" check "$TEST_SEED" "$2" &&
        "$PG_BIN/pg_amcheck" --heapallindexed --parent-check --schema=public \
            --table='pg_catalog.pg_(class|attribute|type|index|depend|constraint)' &&
        cluster_stop &&
        "$PG_BIN/pg_checksums" --check "$PGDATA" >/dev/null &&
        discard_copy && rm "$1"
}

checkpoint_for_ever() {
    while sql "SELECT pg_backup_start('test', false)"; do
        sleep 2
    done
}

# survives_cuts FILESYSTEM COUNT
survives_cuts() {
    small_cluster_on "$1"
    cluster_preload_module
    cluster_start
    disk_model raid seek_usec=5000 bytes_per_second=10000000 cache_bytes=262144
    # The pause makes the sync phase long enough for tables to change while it waits.
    attach "policy = adaptive, fsync-pause" "fsync_pause = 100ms"
    start_ledger
    spawn checkpoints checkpoint_for_ever
    python3 "$LAB_TREE/tests/full-guest/cut_power.py" "$LAB" "$TEST_SEED" "$2" >"$LAB/cuts"
    # A snapshot holds the disk up, which can raise an alert for a moment.
    wait_for 120 status_is '.alerts == [] and (.clusters[0] | .drained_bytes > 0 and .leases_granted > 0)'
    echo "# $1: $(acknowledged) commits, $(grep -c 'checkpoint complete' "$PGHOST/server.log")" \
        "checkpoints, $(status '.clusters[0] | "\(.drained_bytes) bytes drained, \(.leases_deferred) waits"')" >&3
    stop_all

    while read -r -u 4 image commits phase; do
        echo "$image: $commits commits, phase $phase"
        survives "$image" "$commits"
    done 4<"$LAB/cuts"
    echo "# $1, seed $TEST_SEED:$(cut -d ' ' -f 3 "$LAB/cuts" | sort | uniq -c | tr -s ' \n' ' ')" >&3
    (($(wc -l <"$LAB/cuts") == $2))
    (($2 < 15)) || { grep -q ' write$' "$LAB/cuts" && grep -q ' sync$' "$LAB/cuts"; }
}
