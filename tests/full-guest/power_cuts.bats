#!/usr/bin/env bats
# What the disk had acknowledged at one moment is recovered, and compared with the commits.
# TEST_CUTS is the number of cuts, which the two filesystems share. TEST_SEED draws the
# transactions and the delays; where a delay ends also depends on the machine.

load ../helpers
load faults

: "${TEST_CUTS:=50}" "${TEST_SEED:=1}"

setup() {
    lab_open
    export PSQL=$PG_BIN/psql
}

teardown() {
    discard_copy
    mend_and_close
}

start_ledger() {
    sql "CREATE TABLE ledger (id int, v int)"
    spawn ledger python3 "$BATS_TEST_DIRNAME/ledger.py" run "$TEST_SEED"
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
        python3 "$BATS_TEST_DIRNAME/ledger.py" check "$TEST_SEED" "$2" &&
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
    python3 "$BATS_TEST_DIRNAME/cut_power.py" "$LAB" "$TEST_SEED" "$2" >"$LAB/cuts"
    status_is '.alerts == [] and (.clusters[0] | .drained_bytes > 0 and .leases_granted > 0)'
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

@test "on ext4, power cuts in paced checkpoints lose no commit and damage no page" {
    survives_cuts ext4 $(((TEST_CUTS + 1) / 2))
}

@test "on XFS, power cuts in paced checkpoints lose no commit and damage no page" {
    survives_cuts xfs $((TEST_CUTS / 2))
}

# cut_after_a_checkpoint IMAGE: sets COMMITS.
cut_after_a_checkpoint() {
    wait_for 120 has_acknowledged $(($(acknowledged) + 12))
    checkpoint_spread
    COMMITS=$(acknowledged)
    disk_model snapshot "$1"
}

@test "the same check fails if one table's fsync is skipped, or if a commit is missing" {
    small_cluster_on ext4
    cluster_preload_module
    cluster_set "checkpoint_flush_after = 0"
    cluster_start
    attach "policy = observe"
    start_ledger
    cut_after_a_checkpoint "$LAB/sound"
    sound=$COMMITS

    trace "$(sql "SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'")" \
        --trace=fsync --trace-path="$(file_of wide)" --inject=fsync:retval=0
    cut_after_a_checkpoint "$LAB/skipped"
    reap strace
    grep -q INJECTED "$LAB/trace"
    stop_all

    cp --sparse=always "$LAB/sound" "$LAB/early"
    survives "$LAB/sound" "$sound"
    run ! survives "$LAB/skipped" "$COMMITS"
    contains "$output" "wrong rows in wide"
    cluster_use "$LAB/copy/data"
    discard_copy
    run ! survives "$LAB/early" "$COMMITS"
    contains "$output" "lost commits"
}
