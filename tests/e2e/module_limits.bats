#!/usr/bin/env bats
# The limits that the module keeps by itself, whatever the daemon says.

load module

times_said() {
    grep -c -- "$1" "$PGHOST/server.log" || true
}

# said_more TEXT COUNT
said_more() {
    (($(times_said "$1") > $2))
}

# fill_segments COUNT
fill_segments() {
    sql "SELECT pg_logical_emit_message(false, '', ''), pg_switch_wal()
         FROM generate_series(1, $1)" >/dev/null
}

# The segments of 1 MB from the last finished checkpoint's redo point on, which pg_wal must hold.
segments_needed() {
    sql "SELECT div(pg_current_wal_insert_lsn() - '0/0', 1048576) -
                div(redo_lsn - '0/0', 1048576) + 1 FROM pg_control_checkpoint()"
}

times_slept() {
    awk '$1 == "voluntary_ctxt_switches:" { print $2 }' "/proc/$1/status"
}

# has_settled PID SLEEPS: the checkpointer is idle, or has woken since and chosen to nap or to wait.
has_settled() {
    local sleeps event
    sleeps=$(times_slept "$1")
    event=$(sql "SELECT lower(wait_event) FROM pg_stat_activity WHERE pid = $1")
    [[ $event == checkpointermain ]] ||
        { [[ $event == checkpointwritedelay || $event == extension ]] && ((sleeps >= $2 + 2)); }
}

# peak_segments TRIGGER: the most that are needed, up to the end of the checkpoint that TRIGGER
# full segments start. Each further one awaits the checkpointer, so the disk's speed plays no part.
peak_segments() {
    local pid started ended peak
    pid=$(checkpointer)
    sql CHECKPOINT || return
    started=$(times_said 'checkpoint starting: wal') ended=$(times_said 'checkpoint complete')
    dirty_buffers || return
    peak=$(($1 + 1))
    fill_segments $((peak - $(segments_needed))) || return
    wait_for 60 said_more 'checkpoint starting: wal' "$started" || return
    while wait_for 60 has_settled "$pid" "$(times_slept "$pid")" || return; do
        (($(times_said 'checkpoint complete') == ended)) || break
        fill_segments 1 || return
        peak=$((peak + 1))
    done
    echo "$peak"
}

# measure_stock COMPLETION_TARGET TRIGGER: sets $stock, and loads the module for the next start.
measure_stock() {
    as_postgres "$PG_BIN/pg_resetwal" --wal-segsize=1 "$PGDATA" >/dev/null
    cluster_set "max_wal_size = 24MB" "min_wal_size = 2MB" "checkpoint_completion_target = $1" \
        "shared_preload_libraries = ''"
    cluster_start
    stock=$(peak_segments "$2")
    cluster_stop
    cluster_preload_module
}

@test "a daemon that never grants costs no WAL beyond stock's, at a completion target of 0.1" {
    measure_stock 0.1 21
    # With its writes hurried, the checkpoint spends the rest of its budget held before an fsync.
    script sync_waits=-1 write_target=1
    holds "$(peak_segments 21) <= $stock + 1"
    reported 'any(.question == "sync")'
}

@test "nor at 0.5, where progress still follows PostgreSQL's own schedule" {
    measure_stock 0.5 16
    script write_waits=-1 sync_waits=-1
    holds "$(peak_segments 16) <= $stock + 1"
    # The budget ends where the writes are due to, so the two shares rise together.
    reported 'map(select(.phase == 1 and .budget_used > 2000 and .budget_used < 8000)) |
        length > 0 and all(.progress < .budget_used + 2000)'

    script sync_waits=-1 write_target=1
    holds "$(peak_segments 16) <= $stock + 1"
    reported 'any(.question == "sync")'
}

# The lengths of the traced naps. Only those between two writes cannot be an idle sleep, and a
# second poll is only the rest of a nap.
naps() {
    grep -E "pwrite64\(.*/base/|$NAP" "$LAB/trace" | tac | sed -n '/pwrite64/,$p' | tac |
        grep -A 1 pwrite64 | grep -oP "$NAP\K[0-9]+"
}

@test "in a critical section nothing waits, and no nap is stretched" {
    [[ $("${PG_CONFIG:-pg_config}" --configure) != *cassert* ]] ||
        skip "the server's own assertions forbid a critical section around a checkpoint"
    cc -shared -fPIC -D_GNU_SOURCE -I "$("${PG_CONFIG:-pg_config}" --includedir-server)" \
        -idirafter "$LAB_TREE/pg/fallback" -o "$LAB/lib/critical.so" -x c - <<'END'
#include "postgres.h"
#include "fmgr.h"
#include "miscadmin.h"

PG_MODULE_MAGIC;

static void on_log(ErrorData *error)
{
    if (strstr(error->message, "checkpoint starting"))
        START_CRIT_SECTION();
    if (strstr(error->message, "checkpoint complete"))
        END_CRIT_SECTION();
}

void _PG_init(void)
{
    emit_log_hook = on_log;
}
END
    cluster_set "shared_preload_libraries = 'critical, ckptd'"
    script nap_usec=200000
    dirty_buffers
    trace "$(checkpointer)" --trace="$NAP_CALL",pwrite64
    checkpoint_spread
    reap strace
    wait_for 20 reported 'any(.phase == 2)'
    reported 'any(.is_spread == 1) and all(.question == null)'
    [[ $(naps | sort -n | tail -n 1) == 100 ]]
}

# stays_passive MODULE: a server runs with it, gives it no memory, and logs one line about it.
stays_passive() {
    install "$1" "$LAB/lib"
    cluster_start
    sql CHECKPOINT
    [[ $(sql "SELECT count(*) FROM pg_shmem_allocations WHERE name = 'ckptd'") == 0 ]]
    cluster_stop
    (($(times_said 'LOG: *ckptd') == 1))
}

@test "on a server whose wait events have other numbers, the module installs nothing" {
    include=$("${PG_CONFIG:-pg_config}" --includedir-server)
    header=utils/wait_event.h
    ((PG_MAJOR < 17)) || header=utils/wait_event_types.h
    mkdir -p "$LAB/fork/utils"
    spawn script python3 "$BATS_TEST_DIRNAME/scripted_daemon.py" "$LAB/run/pace.sock"
    wait_for 20 test -S "$LAB/run/pace.sock"

    for event in CheckpointWriteDelay CheckpointerMain DataFileFlush DataFileImmediateSync \
        DataFileSync SLRUFlushSync; do
        constant=$(sed -E 's/([a-z]|SLRU)([A-Z])/\1_\2/g; s/.*/WAIT_EVENT_\U&/' <<<"$event")
        sed -E "s/^\s*$constant,/WAIT_EVENT_OF_A_FORK, &/" "$include/$header" >"$LAB/fork/$header"
        rm -f "$LAB"/fork/{wait_events.o,ckptd.so} "$PGHOST/server.log"
        make --silent -C "$LAB/fork" -f "$LAB_TREE/pg/Makefile" COPT="-O0 -iquote $LAB/fork"
        stays_passive "$LAB/fork/ckptd.so"
        server_said "ckptd stays passive: .* $event "
    done
    [[ ! -s $LAB/script.log ]]
}

@test "built for a major that is newer than it knows, the module says so once and does nothing" {
    mkdir "$LAB/newer"
    make --silent -C "$LAB/newer" -f "$LAB_TREE/pg/Makefile" KNOWN_MAJORS=$((PG_MAJOR - 1)) WERROR=1
    stays_passive "$LAB/newer/ckptd.so"
    server_said "LOG: *ckptd stays passive: it does not know PostgreSQL $PG_MAJOR"
}

@test "the module redirects calls only in a server without the hook, and says what it goes without" {
    script
    imports=$(nm --dynamic --undefined-only "$LAB/lib/ckptd.so")
    if server_has_hook; then
        run -1 grep -E 'mprotect|dl_iterate_phdr|sigaction|fsync' <<<"$imports"
        server_said "ckptd uses the checkpointer's hook"
        server_said "DETAIL: *It leaves new pages"
        reported 'length > 0 and all(.accepts_new_pages == 0 and .accepts_temporary_files == 0)'
    else
        contains "$imports" mprotect
        run -1 server_said hook
        reported 'length > 0 and all(.accepts_new_pages == 1 and .accepts_temporary_files == 1)'
    fi
}

@test "a notice of lost pages is a PANIC, whether the checkpointer is idle or held" {
    cluster_set "restart_after_crash = off"
    for state in "script" "hold write" "hold sync"; do
        $state losses="$LAB/losses"
        panics=$(times_said 'PANIC: .*"base/1/1259": Input/output error')
        echo base/1/1259 >"$LAB/draft"
        mv "$LAB/draft" "$LAB/losses"
        wait_for 20 said_more 'PANIC: .*"base/1/1259": Input/output error' "$panics"
        wait_for 60 test ! -e "$PGDATA/postmaster.pid"
        reap backup
    done
}

@test "a checkpoint that fails leaves the next ones their causes and their pacing" {
    script flags=8 sync_waits=1
    dirty_buffers
    trace "$(checkpointer)" --trace=pwrite64 --inject=pwrite64:error=ENOSPC:when=1 \
        --trace-path="$PGDATA/$(sql "SELECT pg_relation_filepath('t')")"
    run ! sql CHECKPOINT
    reap strace
    server_said 'could not write block'
    wait_for 20 reported '.[-1].phase == 0'
    reported 'all(.question == null)'
    checkpoint_spread
    holds "$(delay sync) >= 0.02 * $(files_synced)"
}

@test "with direct I/O the module says so, never waits and changes no nap" {
    ((PG_MAJOR >= 16)) || skip "debug_io_direct came with PostgreSQL 16"
    cluster_set "debug_io_direct = data" "checkpoint_timeout = 30s" \
        "checkpoint_completion_target = 0.9"
    script flags=1 nap_usec=200000 write_target=1
    dirty_buffers
    trace "$(checkpointer)" --trace="$NAP_CALL",pwrite64
    checkpoint_begin
    has_napped() { (($(naps | wc -l) > 10)); }
    wait_for 60 has_napped
    # Taken before CHECKPOINT interrupts one.
    lengths=$(naps | sort -nu)
    sql CHECKPOINT
    wait_for 20 reported 'any(.phase == 2) and .[-1].phase == 0'
    reported '.[0].phase == 0 and all(.exemption == 4 and .question == null)'
    [[ $lengths == 100 ]]
    (($(times_said 'ckptd .*debug_io_direct') == 1))
}

@test "a checkpoint takes its flushes back once its margin is spent" {
    DIRTY=dirty_old_buffers hold write flags=2
    trace "$(checkpointer)" --trace=sync_file_range,pwrite64
    fill_segments 3 # over 3% of max_wal_size
    wait_for 60 checkpoint_is_over
    reap strace
    [[ $(grep -oE 'sync_file_range|pwrite64' "$LAB/trace" | head -n 1) == sync_file_range ]]
    holds "$(grep -c sync_file_range "$LAB/trace") >= $(grep -c 'pwrite64(.*/base/' "$LAB/trace") / 32"
}
