#!/usr/bin/env bats
# Who starts the writeback of pages that have no blocks yet, and who hears if it fails. The faults
# here are injected into the call. full-guest/lost_writes.bats has real ones.

load module

# The pages of a new table are in the kernel, and the server has given no hint about them.
new_table() {
    need_redirection
    need_block_device
    need_ext4
    cluster_set "shared_buffers = 1MB" "restart_after_crash = off"
    script requests="$LAB/requests"
    dirty_buffers
    TABLE=$(sql "SELECT pg_relation_filepath('t')")
}

# calls_on FILE: the ranges, in pages of 8 kB, that the trace shows being started.
calls_on() {
    grep -oP "sync_file_range\(\d+<$1>, \K\d+, \d+" "$LAB/trace" |
        awk -F ', ' '{ for (page = $1 / 8192; page < ($1 + $2) / 8192; page++) print page }' |
        sort -nu | awk 'NR == 1 || $1 != last + 1 { printf "%s%d-", NR == 1 ? "" : last " ", $1 }
                        { last = $1 } END { print last }'
}

@test "the daemon starts only what has its blocks, and cannot share a folio with a new page" {
    need_block_device
    need_ext4
    need_dirty_pages
    file=$PGDATA/base/1/99999
    daemon_configure "probes = off"
    daemon_start
    ctl pause
    as_postgres touch "$file" "$file.1"
    # Of four times 2 MB, the second ends in a fallocated page, and the fourth in a delayed one.
    rewrite_pages "$file" 511 1
    rewrite_pages "$file" 511 1 512
    fallocate --offset $((511 * 8192)) --length 8k "$file"
    dirty_pages "$file" 1024 1
    rewrite_pages "$file.1" 1 1
    trace "$(pid_of ckptd)" --trace=sync_file_range
    ctl resume
    wait_for 60 grep -q '99999>' "$LAB/trace"
    wait_for 60 grep -q '99999.1>' "$LAB/trace"
    daemon_stop
    [[ $(calls_on "$file") == "0-255 512-767" ]]
}

@test "without probes, a file that is emptied in the middle of a pass is not opened" {
    need_block_device
    need_ext4
    pretend_cluster "$LAB/other"
    daemon_configure "probes = off"
    allocate "$PGDATA/base/5/1" 2
    allocate "$PGDATA/base/5/2" 2
    read -r first second < <(stat --format='%i %n' "$PGDATA"/base/5/* | sort -n | cut -d ' ' -f 2 | xargs)
    daemon_start
    ctl pause
    touch "$first" "$second"
    trace "$(pid_of ckptd)" --trace=sync_file_range,openat --inject=sync_file_range:delay_exit=3s:when=1
    ctl resume
    wait_for 30 grep -q "sync_file_range(.*$first" "$LAB/trace"
    exec 8>"$second"
    head -c 32k /dev/zero >&8
    wait_for 60 status_is '.clusters[0].dirty_bytes == 0'
    run -1 grep "$second" "$LAB/trace"
}

@test "with the module, the checkpointer starts the rest at the daemon's request" {
    need_redirection
    need_block_device
    need_ext4
    need_dirty_pages
    cluster_set "shared_buffers = 1MB"
    daemon_configure "probes = off"
    CKPTD=$BUILD/sanitized/ckptd daemon_start
    cluster_start
    wait_for 30 status_is '.clusters[0].module == "attached"'
    install -d -o postgres "$LAB/space"
    sql "CREATE TABLESPACE space LOCATION '$LAB/space'"
    wait_for 30 status_is '.clusters[0].directories | length == 3'
    trace "$(checkpointer)" --trace=sync_file_range
    for space in pg_default space; do
        PGOPTIONS="-c default_tablespace=$space" dirty_buffers
        table=$(realpath "$PGDATA/$(sql "SELECT pg_relation_filepath('t')")")
        wait_for 60 grep -qF "$table>" "$LAB/trace"
        wait_for 60 has_its_blocks "$table"
    done
    run -1 server_said 'checkpoint starting'
    daemon_stop
}

@test "an error there is a PANIC, and recovery keeps every row" {
    for row in "EIO Input/output error" "EUCLEAN Structure needs cleaning" "EDQUOT Disk quota"; do
        new_table
        trace "$(checkpointer)" --trace=sync_file_range --inject=sync_file_range:error="${row%% *}"
        request "$TABLE"
        wait_for 60 server_said "PANIC: .*could not flush dirty data of file \"$TABLE\": ${row#* }"
        wait_for 60 test ! -e "$PGDATA/postmaster.pid"
        reap strace
        cluster_start
        (($(sql "SELECT count(*) FROM t") == 7000))
    done
}

@test "a shortage of memory there loses nothing, and stops nothing" {
    new_table
    trace "$(checkpointer)" --trace=sync_file_range --inject=sync_file_range:error=ENOMEM:when=1
    request "$TABLE"
    wait_for 60 grep -q INJECTED "$LAB/trace"
    sql CHECKPOINT
}

@test "a server that may not make the call says so, and leaves new pages to the kernel" {
    new_table
    trace "$(checkpointer)" --trace=sync_file_range --inject=sync_file_range:error=ENOSYS:when=1
    request "$TABLE"
    wait_for 60 reported '.[-1].accepts_new_pages == 0'
    server_said 'leaves new pages to the kernel'
    sql CHECKPOINT
}

@test "a slow daemon is not waited for after each fsync, however much ext4 logs" {
    need_block_device
    need_ext4
    script sync_lag=0.15 # no number of such answers ends right at the limit
    dirty_buffers
    sql CHECKPOINT
    dirty_buffers
    # Each read of the count gives another number.
    trace "$(checkpointer)" --trace=read --inject=read:poke_exit=@arg2=39:when=1+2 \
        --trace-path="$(msg_count_file)"
    before=$(reports length)
    sql CHECKPOINT
    (($(grep -c INJECTED "$LAB/trace") > 0 && $(logged 'sync files') > 10))
    server_said 'did not answer in time'
    reported ".[$before:] | map(select(.phase == 2)) | length < 7"
}

@test "the checkpointer flushes only a relation's file, and only the one that was meant" {
    new_table
    as_postgres ln -s "$PGDATA/$TABLE" "$PGDATA/base/1/99999"
    other=pg_tblspc/1/PG_13_202007201/5/1 # of a server that shares the tablespace
    as_postgres install -D "$PGDATA/$TABLE" "$PGDATA/$other"
    trace "$(checkpointer)" --trace=sync_file_range
    {
        echo "global/1262 1"
        cd "$PGDATA" && stat --dereference --format='%n %i' postgresql.conf base/1/../../PG_VERSION \
            "$PGDATA/global/1262" base/1/99999 "$other" "$TABLE"
    } >"$LAB/draft"
    mv "$LAB/draft" "$LAB/requests"
    wait_for 60 grep -qF "$TABLE>" "$LAB/trace"
    (($(grep -c sync_file_range "$LAB/trace") == 1))
}

msg_count_file() {
    echo "/sys/fs/ext4/$(basename "$(realpath "/sys/dev/block/$(stat --format=%Hd:%Ld "$LAB")")")/msg_count"
}

# sync_beside_flush STATEMENT [STRACE_OPTION...]: its fsync ends while the checkpointer's call on the
# same file has not.
sync_beside_flush() {
    checkpointer=$(checkpointer)
    mkfifo "$LAB/commands"
    exec 8<>"$LAB/commands"
    spawn builder "$PG_BIN/psql" --no-psqlrc --quiet --tuples-only --no-align --file="$LAB/commands"
    echo "SELECT pg_backend_pid();" >&8
    wait_for 30 test -s "$LAB/builder.log"
    builder=$(cat "$LAB/builder.log")
    spawn holder strace --attach="$builder" --decode-fds=path --trace=fsync \
        --inject=fsync:delay_enter=600s:when=1
    wait_for 30 grep -q attached "$LAB/holder.log"
    echo "$1; SELECT 'committed';" >&8
    wait_for 30 grep -q 'fsync(' "$LAB/holder.log"

    file=$(grep -oP 'base/[^>]*' "$LAB/holder.log")
    trace "$checkpointer" --trace=sync_file_range,read --inject=sync_file_range:delay_enter=600s \
        --trace-path="$PGDATA/$file" --trace-path="$(msg_count_file)" "${@:2}"
    request "$file"
    wait_for 30 grep -q sync_file_range "$LAB/trace"
    reap holder KILL
}

# To the backend, ext4 seems to have logged since the checkpointer looked.
waits_for_the_outcome() {
    sync_beside_flush "$1" --inject=read:poke_exit=@arg2=39393939
    sleeps() { awk '/^voluntary_ctxt/ { print $2 }' "/proc/$builder/status"; }
    has_slept() { (($(sleeps) > $1)); }
    wait_for 30 has_slept $(($(sleeps) + 200))
    is_waiting_in DataFileImmediateSync
    run -1 grep committed "$LAB/builder.log"
    reap strace KILL
    wait_for 30 grep -q committed "$LAB/builder.log"
}

@test "if ext4 has logged, an index build waits to learn how the checkpointer's call on its file ends" {
    ((PG_MAJOR < 17)) || skip "since 17 a build syncs its file only if a checkpoint has passed it"
    new_table
    sql "CREATE TABLE u (id int)"
    waits_for_the_outcome "CREATE INDEX ON u (id)"
}

@test "under wal_level = minimal, a file so small that a commit would read it back is left alone" {
    cluster_set "wal_level = minimal" "max_wal_senders = 0"
    new_table
    trace "$(checkpointer)" --trace=sync_file_range
    request global/1262 "$TABLE"
    wait_for 60 grep -qF "$TABLE>" "$LAB/trace"
    (($(grep -c sync_file_range "$LAB/trace") == 1))
}

LOAD="CREATE TABLE u AS SELECT generate_series(1, 100000)"

@test "so does a commit that syncs its table, under wal_level = minimal" {
    cluster_set "wal_level = minimal" "max_wal_senders = 0"
    new_table
    waits_for_the_outcome "$LOAD"
}

@test "otherwise that commit waits for nothing, even if the checkpointer hangs in its call" {
    cluster_set "wal_level = minimal" "max_wal_senders = 0"
    new_table
    messages=$(cat "$(msg_count_file)")
    sync_beside_flush "$LOAD"
    wait_for 30 grep -q committed "$LAB/builder.log" || {
        [[ $(cat "$(msg_count_file)") != "$messages" ]] && skip "ext4 has logged meanwhile"
    }
}

@test "flush hints over new pages are kept, although the daemon offers to take them over" {
    need_block_device
    need_dirty_pages
    cluster_set "checkpoint_completion_target = 0.002"
    script flags=2
    dirty_buffers
    table=$PGDATA/$(sql "SELECT pg_relation_filepath('t')")
    trace "$(checkpointer)" --trace=sync_file_range,pwrite64 --trace-path="$table"
    checkpoint_spread
    reap strace
    # PostgreSQL gives one hint for 32 pages.
    holds "$(grep -c sync_file_range "$LAB/trace") >= int($(grep -c pwrite64 "$LAB/trace") / 32)"
    (($(grep -c pwrite64 "$LAB/trace") > 400))
}

# Replay truncates the file, keeps it open, and extends it again.
@test "on a standby, a table that was emptied is not written back by the next process to close it" {
    need_redirection
    need_block_device
    need_ext4
    need_dirty_pages
    cluster_start
    sql "CREATE TABLE t AS SELECT 'x' v" "DELETE FROM t"
    as_postgres "$PG_BIN/pg_basebackup" --pgdata="$PGHOST/standby" --write-recovery-conf --no-sync \
        --checkpoint=fast
    cluster_spawn standby "$PGHOST/standby" 5433
    sql "VACUUM t"
    (($(sql "SELECT pg_relation_size('t')") == 0))
    sql "INSERT INTO t SELECT repeat('x', 1000) FROM generate_series(1, 700)"
    table=$PGHOST/standby/$(sql "SELECT pg_relation_filepath('t')")
    is_refilled() { (($(stat --format=%s "$table") == 100 * 8192)); }
    wait_for 60 is_refilled
    : <"$table"
    has_new_pages "$table"
    reap standby QUIT
}

# With no index to rebuild, the backend keeps the file open from the truncation to the new rows.
@test "nor is a table that was emptied in a transaction that uses a temporary one" {
    need_redirection
    need_block_device
    need_ext4
    need_dirty_pages
    cluster_start
    spawn session sql BEGIN "CREATE TEMPORARY TABLE other (n int)" "CREATE TABLE t (n int)" \
        "SELECT pg_relation_filepath('t')" "DO \$\$ BEGIN FOR i IN 1..2 LOOP TRUNCATE t;
            INSERT INTO t SELECT generate_series(1, i * 10000); END LOOP;
            RAISE NOTICE 'refilled'; PERFORM pg_sleep(600); END \$\$"
    wait_for 60 grep -q refilled "$LAB/session.log"
    table=$PGDATA/$(grep base/ "$LAB/session.log")
    : <"$table"
    has_new_pages "$table"
}
