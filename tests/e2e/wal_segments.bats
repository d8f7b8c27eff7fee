#!/usr/bin/env bats
# The checkpointer makes WAL segments before a commit has to.

load module

setup() {
    open_module_lab
    need_redirection
    (($(stat --file-system --format='%a * %S' "$LAB") > 2 << 30)) || skip "/var/tmp has under 2 GB free"
}

ahead_are() {
    (($(sql "SELECT count(*) FROM pg_ls_waldir() WHERE name ~ '^[0-9A-F]{24}\$'
        AND name > pg_walfile_name(pg_current_wal_insert_lsn())") == $1))
}

switch_segment() {
    sql "SELECT FROM pg_logical_emit_message(true, '', '')" "SELECT FROM pg_switch_wal()" \
        "SELECT FROM pg_logical_emit_message(true, '', '')"
}

wakes_twice() {
    wait_for 30 reported "length > $(reports length) + 2"
}

@test "four segments are kept ready, but only at the daemon's word, and the WAL in them is sound" {
    script
    wakes_twice
    ahead_are 0
    script flags=16
    wait_for 60 ahead_are 4
    dirty_buffers 40000
    wait_for 60 ahead_are 4

    cluster_stop immediate
    cluster_start
    (($(sql "SELECT count(*) FROM t") == 40000))
}

@test "they do not take pg_wal beyond max_wal_size" {
    cluster_set "max_wal_size = 48MB" "min_wal_size = 32MB"
    script flags=16
    wait_for 60 ahead_are 2
    wakes_twice
    ahead_are 2
}

@test "a segment that cannot be written leaves nothing behind, and does not fail the checkpoint" {
    script flags=16
    wait_for 60 ahead_are 4
    cluster_set "checkpoint_completion_target = 0.002"
    sql "SELECT FROM pg_reload_conf()"
    dirty_buffers 1000
    checkpointer=$(checkpointer)
    trace "$checkpointer" --trace=fsync --inject=fsync:error=EIO \
        --trace-path="$PGDATA/pg_wal/xlogtemp.$checkpointer"
    checkpoint_spread # which leaves one segment, and recycles it
    grep -q INJECTED "$LAB/trace"
    switch_segment
    wakes_twice
    ahead_are 3
    [[ ! -e $PGDATA/pg_wal/xlogtemp.$checkpointer ]]
    server_said 'could not make a WAL segment ahead of need: .*Input/output error'
    run -1 server_said 'ERROR\|PANIC'

    reap strace
    switch_segment
    wait_for 60 ahead_are 4
}

@test "a shutdown does not wait for the rest of a segment" {
    cluster_set "exit_on_error = on" # which must not make much of the segment that is given up
    script
    checkpointer=$(checkpointer)
    trace "$checkpointer" --trace=sync_file_range --inject=sync_file_range:delay_exit=2s \
        --trace-path="$PGDATA/pg_wal/xlogtemp.$checkpointer"
    script flags=16
    wait_for 30 grep -q DELAYED "$LAB/trace"
    cluster_stop
    (($(grep -c sync_file_range "$LAB/trace") < 16)) # of 64
    server_said 'checkpoint starting: shutdown'
    run -1 server_said 'xlogtemp'
}
