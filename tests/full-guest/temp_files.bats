#!/usr/bin/env bats
# A cursor's temporary file, with the real daemon, flusher and disk.

load ../helpers
load faults

teardown() {
    echo 0 >/proc/sys/vm/dirty_writeback_centisecs
    echo 3000 >/proc/sys/vm/dirty_expire_centisecs
    mend_and_close
}

tell() {
    : >"$LAB/session.log"
    printf '%s\n' "$@" '\echo over' >&8
    wait_for 120 grep -q over "$LAB/session.log"
}

# open_cursor FILESYSTEM: the flusher would come for its file in 40 s, if it ever woke.
open_cursor() {
    small_cluster_on "$1"
    cluster_preload_module
    cluster_start
    echo 4000 >/proc/sys/vm/dirty_expire_centisecs
    echo 60000 >/proc/sys/vm/dirty_writeback_centisecs
    attach
    mkfifo "$LAB/commands"
    exec 8<>"$LAB/commands"
    spawn session "$PG_BIN/psql" --no-psqlrc --quiet --tuples-only --no-align --file="$LAB/commands"
    tell "SET work_mem = '64kB';" "DECLARE held CURSOR WITH HOLD FOR
        SELECT i, repeat('x', 1000) FROM generate_series(1, 16000) i;"
    SPILL=$(echo "$PGDATA"/base/pgsql_tmp/*)
}

spill_is() {
    status_is "[.clusters[0].dirtiest_files[] | select(.path == \"$SPILL\")][0] | $1"
}

is_left_and_then_drained() {
    wait_for 30 spill_is '.expires_in_usec < 23e6 and .expires_in_usec > 0'
    spill_is '.dirty_bytes > 15e6'
    wait_for 40 spill_is '.dirty_bytes // 0 | . < 1e6'
    tell "FETCH ALL FROM held;"
    (($(grep -c '|x\{1000\}$' "$LAB/session.log") == 16000))
}

fails_its_query() {
    # The program of that name would also sync it.
    python3 -c 'import os, sys
os.posix_fallocate(os.open(sys.argv[1], os.O_WRONLY), 0, os.path.getsize(sys.argv[1]))' "$SPILL"
    disk_fail_file "$SPILL"
    wait_for 60 server_said 'could not write back temporary file'
    disk_model mend
    vmtouch -q -e "$SPILL"
    tell "FETCH ALL FROM held;"
    grep -q 'ERROR: .*Input/output error' "$LAB/session.log"
    (($(sql "SELECT count(*) FROM wide") == 500))
}

@test "on ext4, a temporary file is left alone for half its time, and drained before it expires" {
    open_cursor ext4
    is_left_and_then_drained
}

@test "so it is on XFS" {
    open_cursor xfs
    is_left_and_then_drained
}

@test "on ext4, a write that the disk fails makes the query fail, and not return zeros" {
    open_cursor ext4
    fails_its_query
}

@test "so it does on XFS" {
    open_cursor xfs
    fails_its_query
}
