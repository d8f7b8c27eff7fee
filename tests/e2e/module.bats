#!/usr/bin/env bats
# The module in a real server, against a daemon whose every lease the test chooses.

load module

@test "the module reports both phases, rising progress and a deadline that nears" {
    script
    dirty_buffers
    checkpoint_spread
    delay write
    reported 'map(.phase) | index(1) != null and index(1) < index(2) and .[-1] == 0'
    reported 'map(select(.phase == 1).progress) | . == sort and (unique | length > 3)'
    reported 'map(select(.phase == 1).deadline_usec) | .[0] > .[-1] and max <= 3600e6'
    # PostgreSQL also counts transaction status files, whose fsyncs are not paced.
    within 25 "$(files_synced)" "$(logged 'sync files')"
}

@test "granting less slows the write phase" {
    script
    dirty_buffers
    checkpoint_spread
    generous=$(delay write)

    script write_waits=20 write_bytes=262144
    dirty_buffers
    checkpoint_spread
    stingy=$(delay write)
    holds "$stingy > 4 && $stingy > 5 * $generous && $(logged write) >= $stingy"
    holds "$stingy >= 0.02 * 20 * $(reports 'map(select(.question == "write")) | length / 21 - 1')"
}

@test "granting less slows the sync phase" {
    script
    dirty_buffers
    checkpoint_spread
    generous=$(delay sync)

    script sync_waits=5
    dirty_buffers
    checkpoint_spread
    stingy=$(delay sync)
    holds "$stingy >= 0.02 * 5 * $(files_synced)"
    holds "$stingy > 5 * $generous && $(logged sync) >= $stingy"
}

@test "killing the daemon frees a checkpointer in either phase" {
    for phase in write sync; do
        hold "$phase"
        reap script KILL
        wait_for 60 checkpoint_is_over
        holds "$(logged "$phase") >= $(reports ".[-1].${phase}_delay_usec / 1e6")"
    done
    server_said 'ckptd is detached'
}

@test "a stopped daemon costs under a second, and the module comes back with it" {
    hold sync release="$LAB/release"
    kill -s STOP "$(pid_of script)"
    before=$(reports '.[-1].sync_delay_usec / 1e6')
    wait_for 60 checkpoint_is_over
    server_said 'did not answer in time'

    touch "$LAB/release"
    kill -s CONT "$(pid_of script)"
    wait_for 30 has_attached_since 1
    holds "$(delay sync) - $before < 1"
}

@test "a daemon that falls behind is dropped, though each answer alone is in time" {
    cluster_set "checkpoint_flush_after = 0"
    script lag=0.4
    dirty_buffers
    checkpoint_spread
    server_said 'did not answer in time'
}

@test "a daemon that talks nonsense is dropped" {
    cluster_set "checkpoint_completion_target = 0.0005"
    for kind in 0 1 2 3 4 5 6; do
        script garble="$kind"
        before=$(grep -c 'makes no sense' "$PGHOST/server.log" || true)
        dirty_buffers 2000
        checkpoint_spread
        (($(grep -c 'makes no sense' "$PGHOST/server.log") > before))
    done
}

@test "a daemon that never grants costs only the stated margins" {
    cluster_set "checkpoint_timeout = 30s" "checkpoint_completion_target = 0.1"
    script write_waits=-1 sync_waits=-1
    dirty_buffers
    checkpoint_spread
    holds "$(delay write) > 0.5 && $(delay write) < 3 + 0.03 * 30 + 0.5"
    holds "$(delay sync) > 17 && $(delay sync) < 0.6 * 30 + 0.5"
}

@test "CHECKPOINT and shutdown never ask for a lease" {
    script write_waits=-1 sync_waits=-1
    dirty_buffers
    sql CHECKPOINT
    dirty_buffers
    cluster_stop
    wait_for 20 reported 'any(.phase == 2)'
    reported 'all(.question == null)'
}

@test "opting in paces CHECKPOINT, but still not shutdown" {
    script flags=1 sync_waits=1
    dirty_buffers
    sql CHECKPOINT
    holds "$(delay sync) >= 0.02 * $(files_synced)"

    script flags=1 write_waits=-1 sync_waits=-1
    dirty_buffers
    cluster_stop
    wait_for 20 reported 'any(.phase == 2)'
    reported 'all(.question == null)'
}

@test "naps are cut short to meet the daemon's target, and stretched if it asks" {
    cluster_set "checkpoint_timeout = 30s" "checkpoint_completion_target = 0.9"
    script write_target=1 nap_usec=200000
    dirty_buffers
    trace "$(checkpointer)" --trace="$NAP_CALL"
    checkpoint_spread
    reap strace
    # The floor is a quarter of 30 s. Left alone, PostgreSQL would nap for 27 s.
    naps=$(grep -cE "$NAP(1?9[0-9]|[12]00)\) += 0" "$LAB/trace")
    holds "$(logged write) > 5.5 && $naps * 0.2 < 9 && $(grep -cE "${NAP}200\) += " "$LAB/trace") > 10"
}

# flushes_by BACKEND_TYPE COMMAND: its calls of sync_file_range meanwhile. It must have written.
flushes_by() {
    trace "$(server_process "$1")" --trace=sync_file_range,pwrite64,"$NAP_CALL" || return
    "$2" || return
    reap strace
    (($(grep -c 'pwrite64(.*/base/' "$LAB/trace") > 64)) || fail "the $1 wrote too little" || return
    grep -c sync_file_range "$LAB/trace" || true
}

@test "flushes are left to a daemon that offers, except in a checkpoint that is not paced" {
    spread() { rewrite_buffers && checkpoint_spread; }
    immediate() { rewrite_buffers && sql CHECKPOINT; }
    # Until its first nap, which comes sooner or later by chance, it may be out of its margin.
    since_first_nap() { sed -En "/${NAP}100\) *= 0/,\$p" "$LAB/trace" | grep -c "$1" || true; }
    cluster_set "checkpoint_completion_target = 0.002"
    script
    old_table
    flushes_by checkpointer spread
    plain=$(since_first_nap sync_file_range)
    script flags=2
    flushes_by checkpointer spread
    holds "$(since_first_nap pwrite64) > 64 && $(since_first_nap sync_file_range) < $plain / 3"
    holds "$(flushes_by checkpointer immediate) >= $plain / 2"
}

@test "a spread checkpoint takes its flushes back as soon as CHECKPOINT hurries it" {
    DIRTY=dirty_old_buffers hold write flags=2
    trace "$(checkpointer)" --trace=sync_file_range,pwrite64
    sql CHECKPOINT
    reap strace
    [[ $(grep -oE 'sync_file_range|pwrite64' "$LAB/trace" | head -n 1) == sync_file_range ]]
}

@test "the background writer leaves its flushes to the daemon only while that answers" {
    need_redirection
    has_evicted() {
        rewrite_buffers
        (($(grep -c 'pwrite64(.*/base/' "$LAB/trace") > 200))
    }
    evict() { wait_for 90 has_evicted; }
    cluster_set "shared_buffers = 4MB" "bgwriter_lru_maxpages = 1000" "bgwriter_delay = 10ms" \
        "bgwriter_flush_after = 8kB"
    script flags=2
    old_table
    wait_for 20 reported 'length > 3'
    holds "$(flushes_by 'background writer' evict) < 100"

    kill -s STOP "$(pid_of script)"
    sleep 1 # the longest that any advice holds
    holds "$(flushes_by 'background writer' evict) > 150"
}

@test "the background writer cleans ahead while the daemon asks, unless it is switched off" {
    need_redirection
    # New pages go round the pool at a steady rate, and at its own reach it keeps few of them clean.
    dirty_share() {
        sql "SELECT avg(isdirty::int) FROM pg_buffercache WHERE usagecount = 0"
    }
    is_ahead() { holds "$(dirty_share) < 0.1"; }
    is_not_ahead() { holds "$(dirty_share) > 0.5"; }
    cluster_set "shared_buffers = 32MB" "checkpoint_timeout = 1h" "synchronous_commit = off" \
        "bgwriter_lru_maxpages = 1" "bgwriter_delay = 50ms"
    script flags=2 clean_ahead_usec=20000000
    sql "CREATE EXTENSION pg_buffercache" "CREATE TABLE pages (pad text) WITH (fillfactor = 10)"
    echo "INSERT INTO pages VALUES (repeat('x', 700))" >"$LAB/insert.sql"
    spawn inserts "$PG_BIN/pgbench" --no-vacuum --rate=1500 --time=600 --file="$LAB/insert.sql"
    has_gone_round() { (($(sql "SELECT pg_relation_size('pages')") > 64 << 20)); }
    wait_for 60 has_gone_round
    wait_for 30 is_ahead

    kill -s STOP "$(pid_of script)"
    wait_for 30 is_not_ahead
    script flags=2 clean_ahead_usec=20000000
    wait_for 30 is_ahead

    sql "ALTER SYSTEM SET bgwriter_lru_maxpages = 0" "SELECT pg_reload_conf()"
    wait_for 30 is_not_ahead
}

@test "one lease covers many small files, but no large one" {
    script flags=4
    dirty_buffers
    checkpoint_spread
    delay sync
    asked=$(reports 'map(select(.question == "sync").inode)')
    holds "$(jq length <<<"$asked") < $(files_synced)"
    contains "$asked" "$(stat --format=%i "$PGDATA/$(sql "SELECT pg_relation_filepath('t')")")"
}

@test "a queued CHECKPOINT, a reload and a shutdown each end a wait" {
    hold write
    sql "SET statement_timeout = '60s'" CHECKPOINT
    hold sync
    sql "SELECT pg_reload_conf()"
    wait_for 60 checkpoint_is_over
    hold sync
    cluster_stop
    server_said 'database system is shut down'
}

@test "archive_timeout ends a wait" {
    cluster_set "archive_timeout = 10s"
    script sync_waits=-1
    dirty_buffers
    checkpoint_spread
    reported 'any(.question == "sync")'
}

@test "waits leave room for fsyncs as slow as the last checkpoint's" {
    cluster_set "checkpoint_timeout = 30s" "checkpoint_completion_target = 0.05"
    script
    trace "$(checkpointer)" --trace=fsync --inject=fsync:delay_exit=21s:when=1 \
        --trace-path="$PGDATA/$(sql "SELECT pg_relation_filepath('pg_type')")"
    dirty_buffers
    sql CHECKPOINT
    reap strace
    holds "$(logged total) > 21"

    script sync_waits=-1
    dirty_buffers
    checkpoint_spread
    holds "$(delay sync) > 2 && $(delay sync) < 0.95 * 30 - 21 + 0.5"
}

# Prints WRITES|FSYNCS, of relation files.
backend_io() {
    if ((PG_MAJOR < 17)); then
        sql "SELECT buffers_backend, buffers_backend_fsync FROM pg_stat_bgwriter"
    else
        sql "SELECT sum(writes + extends), sum(fsyncs) FROM pg_stat_io
             WHERE backend_type = 'client backend' AND object = 'relation'"
    fi
}

backends_wrote_over() {
    (($(backend_io | cut -d '|' -f 1) > $1))
}

@test "a held checkpointer absorbs sync requests, so no backend syncs for itself" {
    cluster_set "shared_buffers = 2MB"
    hold sync
    # More files than the queue has room for, in transactions that fit the lock table.
    for _ in {1..8}; do
        sql "DO \$\$ BEGIN FOR i IN 1..60 LOOP EXECUTE format('CREATE TABLE %I AS SELECT 1',
                gen_random_uuid()); END LOOP; END \$\$"
    done
    reap script KILL
    wait_for 60 checkpoint_is_over
    sql CHECKPOINT
    wait_for 20 backends_wrote_over 480
    [[ $(backend_io) == *"|0" ]]
}

# Replaces the file whose fsync is held, and prints its path.
replace_held_file() {
    local file
    file=$(find "$PGDATA" -inum "$(reports '.[-1].inode')")
    cp -p "$file" "$file.new" && mv "$file.new" "$file" && echo "$file"
}

@test "every file is still fsynced, and one that was replaced during the wait as well" {
    ! server_has_hook || skip "with the hook, the server opens the file after the wait"
    hold sync release="$LAB/release"
    trace "$(checkpointer)" --trace=fsync
    file=$(replace_held_file)
    touch "$LAB/release"
    wait_for 60 checkpoint_is_over
    reap strace

    grep -F "<$file>(deleted)) = 0" <(tr -s ' ' <"$LAB/trace") ||
        grep -F "<$file (deleted)>) = 0" <(tr -s ' ' <"$LAB/trace")
    grep -F "<$file>) = 0" <(tr -s ' ' <"$LAB/trace")
    holds "$(grep -cE '/(base/[0-9]+|global|pg_xact|pg_multixact/[a-z]+)/[0-9]' "$LAB/trace") == $(logged 'sync files') + 1"
}

@test "a held file is fsynced in the end, and a table that is dropped meanwhile fails nothing" {
    script
    sql "CREATE TABLE dropped AS SELECT 1"
    hold sync release="$LAB/release" inode="$(stat --format=%i "$PGDATA/$(sql "SELECT pg_relation_filepath('dropped')")")"
    sql "DROP TABLE dropped"
    touch "$LAB/release"
    wait_for 60 checkpoint_is_over

    rm "$LAB/release"
    hold sync release="$LAB/release"
    file=$(find "$PGDATA" -inum "$(reports '.[-1].inode')")
    trace "$(checkpointer)" --trace=fsync
    touch "$LAB/release"
    wait_for 60 checkpoint_is_over
    reap strace
    grep -F "<$file>) = 0" <(tr -s ' ' <"$LAB/trace")
    holds "$(grep -cE '/(base/[0-9]+|global)/[0-9]' "$LAB/trace") == $(delay sync >/dev/null && files_synced)"
    run -1 server_said 'ERROR\|PANIC'
}

@test "a paced fsync that fails reaches PostgreSQL" {
    hold sync release="$LAB/release"
    trace "$(checkpointer)" --trace=fsync --inject=fsync:error=EIO:when=1
    touch "$LAB/release"
    wait_for 60 server_said 'PANIC: .*could not fsync file .*\(Input/output\|I/O\) error'
}

@test "so does the failed fsync of a file that replaced the paced one" {
    ! server_has_hook || skip "with the hook, the server opens the file after the wait"
    hold sync release="$LAB/release"
    trace "$(checkpointer)" --trace=fsync --inject=fsync:error=EIO:when=2
    file=$(replace_held_file)
    touch "$LAB/release"
    wait_for 60 server_said "PANIC: .*could not fsync file \"${file#"$PGDATA"/}\": \(Input/output\|I/O\) error"
    reap strace
    grep -F "<$file>) = -1 EIO" <(tr -s ' ' <"$LAB/trace")
}

@test "a new backend or background worker spends nothing on redirecting calls" {
    need_redirection
    script
    dirty_buffers
    trace "$(head -n 1 "$PGDATA/postmaster.pid")" --trace=mprotect --stack-traces
    contains "$(sql "SET parallel_setup_cost = 0" "SET min_parallel_table_scan_size = 0" \
        "EXPLAIN ANALYZE SELECT count(*) FROM t")" "Workers Launched: 2"
    # The module is further up the stack of any utility statement.
    is_a_caller() { grep -A 2 ' mprotect(' "$LAB/trace" | grep ckptd.so; }
    run -1 is_a_caller

    # The trace does show it where it belongs. An idle postmaster may take a minute to replace a child.
    kill "$(server_process 'background writer')"
    is_replaced() { sql "SELECT" >/dev/null && is_a_caller; }
    wait_for 60 is_replaced
}

@test "ckptd.enabled takes effect at a reload" {
    script sync_waits=-1
    sql "ALTER SYSTEM SET ckptd.enabled = off" "SELECT pg_reload_conf()"
    wait_for 20 server_said 'ckptd.enabled is off'
    dirty_buffers
    checkpoint_spread
    reported 'length > 0 and all(.question == null)'

    sql "ALTER SYSTEM RESET ckptd.enabled" "SELECT pg_reload_conf()"
    wait_for 20 has_attached_since 1
}

@test "a socket in a directory that others can write to is not trusted" {
    chmod 1777 "$LAB/run"
    spawn script python3 "$BATS_TEST_DIRNAME/scripted_daemon.py" "$LAB/run/pace.sock"
    wait_for 20 test -S "$LAB/run/pace.sock"
    cluster_start
    wait_for 20 server_said 'others than its owner can write'
    [[ ! -s $LAB/script.log ]]
}
