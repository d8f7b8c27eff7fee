#!/usr/bin/env bats
# Sync requests that arrive, and files that change, in the middle of a paced sync phase.

load held

setup() {
    open_cluster
}

# With few buffers, it takes little to evict them all.
serve() {
    cluster_preload_module
    cluster_set "shared_buffers = 4MB"
    cluster_start
}

file_of() {
    echo "$PGDATA/$(sql "SELECT pg_relation_filepath('$1')")"
}

make_table() {
    sql "CREATE TABLE $1 AS SELECT i, repeat('x', 1000) FROM generate_series(1, 700) i" "VACUUM $1"
}

# change TABLE: a backend writes it, and leaves none of its pages for a checkpoint to write.
change() {
    sql "UPDATE $1 SET i = -i" "CREATE TABLE filler (x text)" \
        "INSERT INTO filler SELECT repeat('x', 1000) FROM generate_series(1, 30000)" \
        "DROP TABLE filler"
}

# stop_after_fsync FILE: the checkpointer will be stopped as the kernel returns from that call.
stop_after_fsync() {
    trace "$(checkpointer)" --trace=fsync --inject=fsync:signal=STOP:when=1 --trace-path="$1"
}

has_stopped() {
    grep -q 'stopped by SIGSTOP' "$LAB/trace"
}

# hold_at FILE: in the wait before that file's fsync, until $LAB/release exists.
hold_at() {
    script sync_waits=-1 inode="$(stat --format=%i "$1")" release="$LAB/release"
    checkpoint_begin
    wait_for 90 is_held sync
}

# Only a request that was kept can make it sync a file that it has not written.
next_checkpoint_syncs() {
    wait_for 90 checkpoint_is_over
    trace "$(checkpointer)" --trace=fsync,pwrite64,pwritev --trace-path="$1"
    sql CHECKPOINT
    reap strace
    run -1 grep pwrite "$LAB/trace"
    grep fsync "$LAB/trace"
}

@test "a request that arrives during a paced fsync is served by the next checkpoint" {
    serve
    make_table a
    file=$(file_of a)
    hold_at "$file"
    stop_after_fsync "$file"
    touch "$LAB/release"
    wait_for 60 has_stopped
    change a
    kill -s CONT "$(checkpointer)"
    reap strace
    next_checkpoint_syncs "$file"
}

@test "a request that is absorbed during the wait for another file is not lost" {
    serve
    make_table b
    sql CHECKPOINT
    make_table a
    hold_at "$(file_of a)"
    change b
    wait_for 10 is_held sync
    touch "$LAB/release"
    next_checkpoint_syncs "$(file_of b)"
}

FATES=(dropped truncated shortened rewritten remade)

# Eight tables share each fate, so that some are synced before the pause and some after it.
make_tables() {
    local fate i
    for fate in "${FATES[@]}"; do
        for i in {1..8}; do
            echo "CREATE TABLE $fate$i AS SELECT i, repeat('x', 1000) FROM generate_series(1, 70) i;
                VACUUM $fate$i;"
        done
    done | "$PG_BIN/psql" --no-psqlrc --quiet --set=ON_ERROR_STOP=1
}

meet_fates() {
    local i
    for i in {1..8}; do
        promptly "DROP TABLE dropped$i" "TRUNCATE truncated$i" "VACUUM FULL rewritten$i" \
            "DELETE FROM shortened$i WHERE i > 7" "VACUUM shortened$i" \
            "DROP TABLE remade$i" "CREATE TABLE remade$i AS SELECT 1 AS i"
    done
}

list_files() {
    find "$PGDATA/base" -regextype egrep -regex '.*/[0-9]{5,}(_.*)?' -type f -printf '%f %s\n' |
        awk '$1 + 0 >= 16384' | sort
}

# The files after this checkpoint and after the next, and then the rows after a crash.
outcome() {
    local table
    wait_for 90 checkpoint_is_over
    list_files
    sql CHECKPOINT
    list_files
    cluster_stop immediate
    cluster_start
    for table in $(sql "SELECT tablename FROM pg_tables WHERE schemaname = 'public' ORDER BY 1"); do
        echo "SELECT '$table', count(*), sum(i) FROM $table;"
    done | "$PG_BIN/psql" --no-psqlrc --tuples-only --no-align --set=ON_ERROR_STOP=1
    grep -E 'ERROR|PANIC|could not' "$PGHOST/server.log" || true
}

# as_in_stock TABLE [FORK]: the fates are met while the checkpointer is at that file.
as_in_stock() {
    cluster_start
    make_tables
    stop_after_fsync "$(file_of "$1")${2:-}"
    checkpoint_begin
    wait_for 90 has_stopped
    meet_fates
    kill -s CONT "$(checkpointer)"
    reap strace
    outcome >"$LAB/stock"
    cluster_stop immediate

    rm -r "$PGDATA" "$PGHOST"
    cluster_copy "$TEST_TEMPLATE" "$LAB/data"
    long_margins
    cluster_preload_module
    cluster_start
    make_tables
    hold_at "$(file_of "$1")${2:-}"
    meet_fates
    wait_for 10 is_held sync
    touch "$LAB/release"
    outcome >"$LAB/paced"

    diff "$LAB/stock" "$LAB/paced"
    grep -Fx 'shortened1|7|28' "$LAB/paced"
    run -1 grep -E 'ERROR|PANIC|could not' "$LAB/paced"
}

@test "tables that are dropped, cut short or made anew during a wait end up as in stock" {
    as_in_stock shortened1
}

@test "a table that is dropped while its own fsync waits ends up as in stock" {
    as_in_stock dropped1
}

@test "a fork that is unlinked while its own fsync waits ends up as in stock" {
    as_in_stock dropped1 _vm
}
