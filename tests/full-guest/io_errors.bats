#!/usr/bin/env bats
# A disk that fails, or is full. Each case is run on stock PostgreSQL too, and must end the same.

load ../helpers
load faults

# The pages that `change` dirties wait in the kernel, for the drain or for the fsync.
prepare() {
    small_cluster_on "$1"
    cluster_set "checkpoint_flush_after = 0"
    cluster_start
    WIDE=$(file_of wide) ROUND=0
}

with_module() {
    cluster_stop
    cluster_preload_module
    cluster_start
}

change() {
    ROUND=$((ROUND + 1))
    sql "UPDATE wide SET v = $ROUND"
}

has_failed_since() {
    (($(disk_counter failures) > $1))
}

redo_point() {
    "$PG_BIN/pg_controldata" "$PGDATA" | grep 'REDO location'
}

# Starts a checkpoint, and a log that holds only what follows.
begin() {
    REDO=$(redo_point)
    : >"$PGHOST/server.log"
    rm -f "$LAB/backup.log"
    checkpoint_begin
}

# conclude NAME: notes in $LAB/NAME how the checkpoint ended, and what the disk alone then has.
conclude() {
    wait_for 180 has_exited "$(pid_of backup)"
    if server_said PANIC; then
        wait_for 60 test ! -e "$PGDATA/postmaster.pid"
    fi
    {
        grep -oP '(PANIC|ERROR): .*|checkpoint complete' "$PGHOST/server.log" || true
        [[ $(redo_point) == "$REDO" ]] && echo "redo point kept" || echo "redo point moved"
    } >"$LAB/$1"
    recover
    sql "SELECT count(*) || ' rows' FROM wide WHERE v = $ROUND" >>"$LAB/$1"
    echo "# $1: $(paste -s -d ';' "$LAB/$1")" >&3
}

recover() {
    reap ckptd
    rm -f "$LAB"/run/halts.json* # as a reboot would
    cluster_stop immediate
    disk_model mend
    disk_remount
    cluster_start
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

# grow COUNT: the new pages have no blocks until they are written back.
grow() {
    sql "INSERT INTO wide SELECT max + i, $ROUND, repeat('x', 500)
        FROM (SELECT max(id) FROM wide) last, generate_series(1, $1) i"
}

fill_up() {
    local size
    for size in 16M 1M 64k 4k; do
        while fallocate --offset "$(stat --format=%s "$LAB/mnt/ballast")" --length "$size" \
            "$LAB/mnt/ballast" 2>/dev/null; do :; done
    done
}

# run_full stock|module none|some: with no room, the checkpoint cannot even create its own small
# files. With some, it gets as far as the fsyncs.
run_full() {
    fallocate --length 1M "$LAB/mnt/spare"
    sql "TRUNCATE wide" "INSERT INTO wide VALUES (1, $ROUND, '')" CHECKPOINT
    grow 499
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

drain_all() {
    attach
    wait_for 60 status_is '.clusters[0] | .drained_bytes > 1e6 and .dirty_bytes_basis == "exact"'
}

# WAL is elsewhere, or the server would stop for want of a segment before the checkpoint is tried.
is_full() {
    prepare "$1"
    cluster_stop
    [[ $1 != ext4 ]] || tune2fs -m 0 "$DISK" # or the ballast would take root's reserve too
    mv "$PGDATA/pg_wal" "$LAB/wal"
    ln -s "$LAB/wal" "$PGDATA/pg_wal"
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

# Leaves 500 new rows in pages that ext4 cannot allocate, since it cannot read the extent tree.
break_allocation() {
    local file leaf i
    sql "TRUNCATE wide" "INSERT INTO wide VALUES (0, -1, '')"
    file=$(file_of wide)
    for i in {1..6}; do # more extents than the inode holds
        fallocate --keep-size --offset $((100 + i))M --length 4k "$file"
    done
    cluster_stop
    disk_remount
    leaf=$(debugfs -R "stat ${file#"$LAB/mnt"}" "$DISK" 2>/dev/null | grep -oP '\(ETB0\):\K[0-9]+')
    cluster_start
    grow 500
    disk_model fail reads $((leaf * 4096)) 4096
    wait_for 30 is_unreadable "$leaf"
    dmesg --clear
}

is_unreadable() {
    dd if="$DISK" iflag=nocache count=0 status=none
    ! dd if="$DISK" of=/dev/null bs=4k skip="$1" count=1 2>/dev/null
}

pages_were_discarded() {
    dmesg | grep 'Delayed block allocation failed' >/dev/null
}

drain_into_the_alert() {
    break_allocation
    attach
    wait_for 60 status_is '.alerts | any(.severity == "critical")'
    pages_were_discarded
    disk_model mend
}

# This is the risk that docs/safety.md describes. If the kernel closes it, that page can change.
@test "ext4 tells only the first writer of a failed allocation: the drain alerts, and PostgreSQL is not told" {
    prepare ext4
    break_allocation
    begin
    conclude fsync-first
    grep -q '^PANIC:  could not fsync' "$LAB/fsync-first"
    grep -qx '500 rows' "$LAB/fsync-first"

    break_allocation
    sync
    pages_were_discarded
    disk_model mend
    begin
    conclude flusher-first
    grep -q 'checkpoint complete' "$LAB/flusher-first"
    run ! grep -x '500 rows' "$LAB/flusher-first"

    with_module
    drain_into_the_alert
    begin
    conclude drain-first
    grep -q 'checkpoint complete' "$LAB/drain-first"
    run ! grep -x '500 rows' "$LAB/drain-first"

    # What the manual advises on that alert loses nothing.
    drain_into_the_alert
    recover
    (($(sql "SELECT count(*) FROM wide WHERE v = $ROUND") == 500))
}
