#!/usr/bin/env bats
# What sessions wait for, as the module's sampler tells the real daemon. None of it needs the probes.

load module

setup() {
    open_module_lab
    export CKPTD=$BUILD/sanitized/ckptd CKPTCTL=$BUILD/sanitized/ckptctl
    cluster_set "compute_query_id = on"
    daemon_configure "probes = off"
}

# shellcheck disable=SC2120 # most have the usual way
start() {
    need_block_device
    daemon_start
    "${1:-cluster_start}"
    wait_for 30 status_is '.clusters[0].waits != null'
    sql "CREATE TABLE t AS SELECT 1 AS n"
}

stalls_for() {
    wait_for 30 status_is ".clusters[0].stall | .verdict == \"$1\" and .waited_usec > 1.2e6"
}

# stall_is FILTER: of the longest, once it has ended.
stall_is() {
    wait_for 30 status_is '.clusters[0].stall == null'
    ctl stalls --json >"$LAB/stalls"
    json_is ".stalls | max_by(.waited_usec) | $1" "$LAB/stalls" || fail "$(cat "$LAB/stalls")"
}

stalls_say() {
    contains "$(ctl stalls "${@:2}" | tr -s ' \n' ' ')" "$1"
}

# hold_lock SQL: in a transaction that stays open until `release`. Sets HOLDER.
hold_lock() {
    mkfifo "$LAB/commands"
    exec 8<>"$LAB/commands"
    spawn holder "$PG_BIN/psql" --no-psqlrc --quiet --tuples-only --no-align --file="$LAB/commands"
    echo "BEGIN; $1; SELECT pg_backend_pid();" >&8
    wait_for 30 grep -q '^[0-9]' "$LAB/holder.log"
    HOLDER=$(grep '^[0-9]' "$LAB/holder.log")
}

release() {
    echo "END;" >&8
}

@test "a pile-up behind a table's lock names the holder, the table and no query's text" {
    start
    hold_lock "SELECT FROM t WHERE n = 424242"
    spawn middle sql "ALTER TABLE t ADD m int"
    wait_for 30 is_waiting_in relation
    spawn reader1 sql "SELECT 424242 FROM t"
    spawn reader2 sql "SELECT 424242 FROM t"
    wait_for 30 status_is '.clusters[0].stall.waits.lock.sessions == 3'
    stalls_for lock
    release
    stall_is ".verdict == \"lock\" and .confidence == \"sure\" and .waits.lock.query_id != null and
        (.who | .pid == $HOLDER and .idle and .backend_type == \"client backend\" and
            .relation == \"public.t in database postgres\")"
    stalls_say "Who Process $HOLDER, client backend, idle in its transaction."
    stalls_say "a pile-up behind a lock" --verdict LOCK
    stalls_say "No such stall" --verdict standby
    run -2 ctl stalls --verdict locks
    contains "$output" "lock, standby"
    ctl stalls --csv | python3 -c 'import csv, sys
row = list(csv.DictReader(sys.stdin))[-1]
assert (row["verdict"], row["pid"], row["second_verdict"]) == ("lock", sys.argv[1], ""), row' "$HOLDER"
    contains "$(ctl metrics)" 'ckptd_session_stuck_seconds_total{cluster="lab",kind="lock"}'
    daemon_stop
    run -1 grep -r 424242\ FROM "$LAB/state"
}

@test "a stall that still runs is recorded when the daemon stops, or gives up its cluster" {
    start
    hold_lock "LOCK t"
    spawn reader sql "SELECT FROM t"
    stalls_for lock
    daemon_stop
    daemon_start
    stalls_for lock
    sed -i 's/^\[cluster lab/[cluster renamed/' "$LAB/ckptd.ini"
    ctl reload
    wait_for 30 status_is '.clusters[0].name == "renamed"'
    ctl stalls --json >"$LAB/stalls"
    json_is '[.stalls[] | select(.cluster == "lab" and .verdict == "lock").attached] == [true, true]' "$LAB/stalls"
    daemon_stop
}

@test "an advisory lock is waited for on purpose, and is no stall" {
    start
    hold_lock "SELECT FROM pg_advisory_xact_lock(1)"
    spawn waiter sql "SELECT pg_advisory_xact_lock(1)"
    wait_for 30 is_waiting_in advisory
    ctl watch --count 4 >/dev/null
    status_is '.clusters[0] | .stall.verdict != "lock" and (.waits[] | select(.kind == "lock").session_usec == 0)'
}

@test "a synchronous standby that stops is named, although a table's lock is waited for too" {
    start
    as_postgres "$PG_BIN/pg_basebackup" --pgdata="$PGHOST/standby" --write-recovery-conf --no-sync \
        --checkpoint=fast --dbname="application_name=east"
    cluster_spawn standby "$PGHOST/standby" 5433
    sql "ALTER SYSTEM SET synchronous_standby_names = 'east'" "SELECT FROM pg_reload_conf()"
    is_sync() { [[ $(sql "SELECT sync_state FROM pg_stat_replication") == sync ]]; }
    wait_for 30 is_sync
    receiver=$(PGPORT=5433 server_process walreceiver)
    kill -STOP "$receiver"
    spawn first sql "ALTER TABLE t ADD m int"
    wait_for 30 is_waiting_in SyncRep || true
    spawn second sql "UPDATE t SET n = 3"
    wait_for 30 status_is '.clusters[0].stall.waited_usec > 4e6' || true
    kill -CONT "$receiver"
    stall_is '.verdict == "standby" and .confidence == "sure" and .waited_usec > 4e6 and
        .who.name == "east" and .who.backend_type == "walsender"'
    stalls_say "waiting for a synchronous standby (east)"
    reap standby QUIT
}

@test "without the module, stalls and status say what cannot be seen" {
    need_block_device
    cluster_set "ckptd.sample_waits = off"
    daemon_start
    cluster_start
    wait_for 30 status_is '.clusters[0] | .module == "attached" and .role == "primary"'
    status_is '.clusters[0] | .waits == null and .replay_bytes == null'
    stalls_say "Waits for locks, reads or a standby need the module."
    [[ -z $(server_process "ckptd sampler") ]]
}

@test "status has the WAL that a crash would replay" {
    start
    dirty_buffers
    wait_for 30 status_is '.clusters[0].replay_bytes > 7e6'
    contains "$(ctl status | tr -s ' ')" "Server primary; a crash would replay"
    sql CHECKPOINT
    wait_for 30 status_is '.clusters[0].replay_bytes < 1e5'
}

@test "pg_monitor sees the status, checkpoints and stalls in SQL, others do not, and no backend connects" {
    start cluster_start_with_extension
    run -1 sql "CREATE SCHEMA ckptd" "CREATE EXTENSION ckptd"
    sql "DROP SCHEMA ckptd" "CREATE EXTENSION ckptd"
    sql "CREATE ROLE watcher LOGIN IN ROLE pg_monitor" "CREATE ROLE stranger LOGIN" CHECKPOINT
    hold_lock "LOCK t"
    spawn reader sql "TABLE t"
    stalls_for lock
    [[ $(PGUSER=watcher sql "SELECT name, role, stall_verdict FROM ckptd.status") == "lab|primary|lock" ]]
    release
    stall_is '.verdict == "lock"'

    [[ $(PGUSER=watcher sql "SELECT pid, relation, remedy LIKE 'End or shorten%' FROM ckptd.stalls
        WHERE verdict = 'lock' AND waited > '1 s' AND started < now()") == "$HOLDER|t|t" ]]
    [[ $(PGUSER=watcher sql "SELECT cause, requested_by FROM ckptd.checkpoints") == "immediate|statement" ]]
    [[ $(sql "SELECT ckptd.relation_in('/a/' || pg_relation_filepath('t') || '.1')") == t ]]
    run -1 env PGUSER=stranger "$PG_BIN/psql" --no-psqlrc --command="TABLE ckptd.status"
    contains "$output" "permission denied"

    trace "$(head -n 1 "$PGDATA/postmaster.pid")" --trace=connect
    sql "TABLE ckptd.status" "TABLE ckptd.backlog" >/dev/null
    reap strace
    run -1 grep pace.sock "$LAB/trace"

    daemon_stop
    run -1 sql "TABLE ckptd.status"
    contains "$output" "the ckptd daemon does not answer"
}
