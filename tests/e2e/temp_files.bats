#!/usr/bin/env bats
# A temporary file that the checkpointer writes back. The faults here are injected into the call.
# full-guest/temp_files.bats has real ones, and the real daemon.

load module

SUM=$((20000 * 20001 / 2))

# A cursor is held in a temporary file. `fetch` sums its rows.
open_cursor() {
    need_redirection
    need_block_device
    script requests="$LAB/requests"
    mkfifo "$LAB/commands"
    exec 8<>"$LAB/commands"
    spawn session "$PG_BIN/psql" --no-psqlrc --quiet --tuples-only --no-align --file="$LAB/commands"
    hold_rows
    SPILL=$(cd "$PGDATA" && echo base/pgsql_tmp/*)
}

# tell SQL...: and waits for its end.
tell() {
    : >"$LAB/session.log"
    printf '%s\n' "$@" '\echo over' >&8
    wait_for 30 grep -q over "$LAB/session.log"
}

hold_rows() {
    tell "SET work_mem = '64kB';" "DECLARE held CURSOR WITH HOLD FOR
        SELECT i, repeat('x', 100) FROM generate_series(1, 20000) i;"
}

sum_is_right() {
    tell "FETCH ALL FROM held;" "CLOSE held;"
    (($(awk -F '|' '{ sum += $1 } END { print sum }' "$LAB/session.log") == SUM))
}

@test "the checkpointer writes a temporary file back, and the query's result is the same" {
    need_ext4
    need_dirty_pages
    open_cursor
    has_new_pages "$PGDATA/$SPILL"
    request "$SPILL"
    wait_for 30 has_its_blocks "$PGDATA/$SPILL"
    sum_is_right
}

@test "if that fails, so does the query, and the server and later queries go on" {
    open_cursor
    trace "$(checkpointer)" --trace=sync_file_range --inject=sync_file_range:error=EIO
    request "$SPILL"
    wait_for 30 server_said "could not write back temporary file \"$SPILL\""
    tell "FETCH ALL FROM held;" "CLOSE held;"
    grep -q 'ERROR: .*Input/output error' "$LAB/session.log"
    run -1 grep -q xxx "$LAB/session.log"

    hold_rows
    sum_is_right
    wait_for 30 reported '.[-1] | .accepts_temporary_files == 0 and .accepts_new_pages == 1'
}

@test "a query does not wait for that write, unless it reads what a lost page would look like" {
    open_cursor
    trace "$(checkpointer)" --trace=sync_file_range --inject=sync_file_range:error=EIO:delay_exit=600s
    request "$SPILL"
    wait_for 30 is_waiting_in DataFileFlush
    tell "FETCH 5000 FROM held;"
    grep -q '^5000|' "$LAB/session.log"

    fallocate --punch-hole --offset 1M --length 4k "$PGDATA/$SPILL"
    echo "FETCH ALL FROM held;" >&8
    wait_for 30 is_waiting_in BufFileRead
    reap strace KILL
    wait_for 30 grep -q ERROR "$LAB/session.log"
    run -1 grep -q '^5001|' "$LAB/session.log"
}
