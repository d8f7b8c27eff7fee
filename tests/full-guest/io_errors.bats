#!/usr/bin/env bats
# A disk that fails, or is full. Each case is run on stock PostgreSQL too, and must end the same.

load ../helpers
load faults
load outcomes

change() {
    ROUND=$((ROUND + 1))
    sql "UPDATE wide SET v = $ROUND"
}

stock_panicked() {
    diff "$LAB/stock" - <<END
PANIC:  could not fsync file "${WIDE#"$PGDATA/"}": Input/output error
redo point kept
500 rows
END
}

# The disk is well again by the time of the fsync, so only the kernel's memory of the error tells.
fails_before_the_fsync() {
    prepare "$1"
    disk_fail_file "$WIDE"
    change
    sync # has the kernel's flusher write, and collects no error
    has_failed_since 0
    disk_model mend
    begin
    conclude stock
    stock_panicked

    with_module
    disk_model cloud iops=200
    attach
    failures=$(disk_counter failures)
    disk_fail_file "$WIDE"
    change
    wait_for 60 has_failed_since "$failures"
    wait_for 60 status_is '.clusters[0] | .drained_bytes > 0 and .writeback_bytes == 0'
    disk_model mend
    disk_model instant
    # The error is kept in the inode, which must not be forgotten any sooner than in stock.
    echo 3 >/proc/sys/vm/drop_caches
    begin
    conclude drain
    diff "$LAB/stock" "$LAB/drain"

    attach "max_rate = 16kB"
    change
    begin
    wait_for 120 is_held
    failures=$(disk_counter failures)
    disk_fail_file "$WIDE"
    wait_for 120 has_failed_since "$failures"
    is_held
    disk_model mend
    daemon_configure "probes = on"
    kill -s HUP "$(pid_of ckptd)"
    conclude held
    diff "$LAB/stock" "$LAB/held"
}

is_held() {
    status_is '.clusters[0] | .phase == "sync" and .checkpoint.paced and .checkpoint.sync_delay_usec > 1e6'
}

@test "on ext4, writes that fail in the drain, or while the checkpointer is held, panic as in stock" {
    fails_before_the_fsync ext4
}

@test "on XFS, writes that fail in the drain, or while the checkpointer is held, panic as in stock" {
    fails_before_the_fsync xfs
}

fail_the_fsync() {
    local failures
    failures=$(disk_counter failures)
    disk_fail_file "$WIDE"
    change
    run ! has_failed_since "$failures"
    begin
}

# This policy has the module wait, and drains nothing, so the fsync is the first to write.
fails_in_the_fsync() {
    prepare "$1"
    fail_the_fsync
    conclude stock
    stock_panicked

    with_module
    attach "policy = fsync-pause" "fsync_pause = 200ms"
    fail_the_fsync
    conclude module
    diff "$LAB/stock" "$LAB/module"
}

@test "on ext4, writes that fail in the fsync panic as in stock" {
    fails_in_the_fsync ext4
}

@test "on XFS, writes that fail in the fsync panic as in stock" {
    fails_in_the_fsync xfs
}

# run_full stock|module none|some: with no room, the checkpoint cannot even create its own small
# files. With some, it gets as far as the fsyncs.
run_full() {
    fallocate --length 1M "$LAB/mnt/spare"
    sql "TRUNCATE wide" "INSERT INTO wide VALUES (1, $ROUND, '')" CHECKPOINT
    grow 499
    as_postgres touch "$PGDATA/base/5/9999"
    rewrite_pages "$PGDATA/base/5/9999" 256 1
    touch "$LAB/mnt/ballast"
    fill_up
    [[ $1 == stock ]] || drain_all
    run ! grow 5000
    grep -q "could not extend file" "$PGHOST/server.log"
    [[ $2 == none ]] || { truncate --size=0 "$LAB/mnt/spare" && sync "$LAB/mnt/spare"; }
    begin
    wait_for 180 has_exited "$(pid_of backup)"
    [[ $1 == stock ]] || status_is '.alerts | all(.severity != "critical")'
    rm -f "$LAB/mnt/ballast" "$LAB/mnt/spare"
    conclude "$1-$2"
}

# On a full ext4 the new pages are left, and only the rewritten ones are drained.
drain_all() {
    attach
    wait_for 60 status_is '.clusters[0] | .drained_bytes > 1e6 and
        (.dirty_bytes_basis == "exact" or .directories[0].filesystem == "ext4")'
    ctl watch --count 3 >/dev/null
}

# WAL is elsewhere, or the server would stop for want of a segment before the checkpoint is tried.
is_full() {
    prepare "$1"
    cluster_stop
    [[ $1 != ext4 ]] || tune2fs -m 0 "$DISK" # or the ballast would take root's reserve too
    move_wal_away
    cluster_start
    run_full stock none
    run_full stock some
    grep -qx '500 rows' "$LAB/stock-none"
    diff "$LAB/stock-some" <(printf '%s\n' 'checkpoint complete' 'redo point moved' '500 rows')

    with_module
    for room in none some; do
        run_full module "$room"
        diff "$LAB/stock-$room" "$LAB/module-$room"
    done
}

@test "on a full ext4, the drain and the checkpoint end as in stock" {
    is_full ext4
}

@test "on a full XFS, the drain and the checkpoint end as in stock" {
    is_full xfs
}
