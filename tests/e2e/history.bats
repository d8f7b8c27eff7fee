#!/usr/bin/env bats
# The history and the doctor, with a real server.

load ../helpers

setup() {
    lab_open
    need_block_device
    export CKPTD=$BUILD/sanitized/ckptd CKPTCTL=$BUILD/sanitized/ckptctl
    cluster_copy "$TEST_TEMPLATE" "$LAB/data"
    quick_checkpoints
    daemon_configure "probes = off"
}

serve_with_module() {
    cluster_preload_module
    daemon_start
    cluster_start
    wait_for 30 status_is '.clusters[0].module == "attached"'
}

history_is() {
    [[ $(ctl history --json | tee "$LAB/history.log" | jq ".checkpoints | $1") == true ]]
}

finding() {
    { ctl doctor --json || true; } | json_is ".findings | any(.subject == \"$1\" and ($2))"
}

@test "the history agrees with log_checkpoints, for each cause and through a restart of the daemon" {
    serve_with_module
    dirty_buffers 3000
    checkpoint_spread
    sql CHECKPOINT
    wait_for 20 history_is 'length == 2'
    daemon_stop
    daemon_start
    wait_for 30 status_is '.clusters[0].module == "attached"'
    cluster_set "max_wal_size = 32MB" "min_wal_size = 32MB"
    sql "SELECT pg_reload_conf()"
    dirty_buffers 80000
    cluster_stop
    wait_for 20 history_is 'last.cause == "shutdown"'

    # The log rounds up to the millisecond.
    same_lines <(ctl history --json | jq --raw-output '.checkpoints[] | [.buffers, .segments_added,
            .segments_removed, .segments_recycled, (.write_usec, .sync_usec, .total_usec | . / 1000 | ceil),
            .files, (.longest_fsync_usec / 1000 | ceil)] | join(" ")') \
        <(perl -ne 'print join(" ", map { s/\.//r + 0 } @{^CAPTURE}), "\n" if /complete: (?:[a-z -]+: )?wrote (\d+) .* (\d+) WAL.* (\d+) removed, (\d+) recycled; write=(\S+) s, sync=(\S+) s, total=(\S+) s; sync files=(\d+), longest=(\S+) s/' "$PGHOST/server.log")
    history_is 'map(.cause) | .[0:3] == ["request", "immediate", "wal"]'
    history_is 'map(.requested_by) | .[0:3] == ["backup", "statement", null]'
    history_is ".[0].start_usec / 1e6 - $(grep -m 1 'checkpoint starting' "$PGHOST/server.log" | cut -d ' ' -f 1) | fabs < 1"
    history_is 'all(.commit_p99_usec == null)'

    ctl history --csv | python3 -c 'import csv, json, sys
rows, records = list(csv.DictReader(sys.stdin)), json.load(open(sys.argv[1]))["checkpoints"]
assert len(rows) == len(records)
for row, record in zip(rows, records):
    assert set(record) - set(row) == {"id", "time_usec", "start_usec"}
    assert all(row[key] == str("" if record[key] is None else record[key]) for key in set(row) & set(record))
' <(ctl history --json)
    (($(ctl history --limit 2 | grep -cE '^[0-9:]{8} ') == 2))
    finding max_wal_size '.level == "problem" and (.message | test("too small at 32 MB")) and .value != null'
    daemon_stop
}

@test "a pause frees a held checkpoint at once, and its row has the delay" {
    daemon_configure "probes = off" "max_rate = 16kB"
    serve_with_module
    dirty_buffers 14000
    checkpoint_begin
    wait_for 60 status_is '.clusters[0] | .checkpoint.write_delay_usec > 1e6 and .limited_by == "max_rate"'
    ctl pause
    held=$(status '.clusters[0].checkpoint.write_delay_usec')
    wait_for 60 checkpoint_is_over
    wait_for 20 history_is "map(.delay_usec >= $held and .delay_usec < $held + 1e6 and
        .policy == \"paused\" and .buffers > 100) == [true]"
}

@test "without log_checkpoints each has its cause and figures, even if the next follows at once" {
    cluster_set "log_checkpoints = off" "checkpoint_completion_target = 0.9"
    serve_with_module
    dirty_buffers 3000
    checkpoint_begin
    wait_for 30 status_is '.clusters[0].phase == "write"'
    dirty_buffers 500
    sql "SELECT pg_backup_start('fast', true)"
    dirty_buffers 3000
    checkpoint_begin
    wait_for 30 status_is '.clusters[0].phase == "write"'
    cluster_stop
    wait_for 20 history_is 'map([.cause, .requested_by, .total_usec > 0]) ==
        [["request", "backup", true], ["immediate", "backup", true], ["request", "backup", true],
         ["shutdown", null, true]]'
    (($(ctl history | grep -cE '^[0-9:]{8} backup ') == 3))
}

@test "without the module a checkpoint has a row, with null for what cannot be known" {
    cluster_start
    daemon_start
    ctl watch --count 3 >/dev/null
    dirty_buffers 3000
    before=$(date +%s)
    sql CHECKPOINT
    wait_for 20 history_is 'length == 1'
    history_is ".[0] | .start_usec / 1e6 >= $before - 1 and .start_usec <= .time_usec and
        .time_usec / 1e6 <= $(date +%s.%N) and .wal_bytes > 3e6 and
        ([.cause, .buffers, .segments_added, .write_usec, .sync_usec, .total_usec, .files, .delay_usec] | all(. == null))"
    status_is ".clusters[0].checkpointer_pid == $(checkpointer)"
    daemon_stop
}

@test "the start of a checkpoint is read from pg_control as the server reads it" {
    daemon_start
    cluster_start
    wait_for 30 status_is '.clusters[0].role == "primary"'
    sql CHECKPOINT
    start=$(sql "SELECT extract(epoch FROM checkpoint_time)::int8 FROM pg_control_checkpoint()")
    wait_for 30 history_is "last.start_usec == $start * 1e6"
}

@test "a pg_control of an unknown version gets one line, and its cluster is still watched" {
    printf '\x34\x08' | dd of="$PGDATA/global/pg_control" bs=1 seek=8 conv=notrunc status=none
    daemon_start
    wait_for 30 grep -q 'cluster "lab" has a pg_control of version 2100' "$LAB/ckptd.log"
    trace "$(pid_of ckptd)" --trace=pread64 --trace-path="$PGDATA/global/pg_control"
    has_read_again() { (($(grep -c pread64 "$LAB/trace") > 4)); }
    wait_for 30 has_read_again
    reap strace
    (($(grep -c pg_control "$LAB/ckptd.log") == 1))
    status_is '.clusters[0] | .role == null and (.directories | length == 2)'
    daemon_stop
}

@test "doctor reads the settings as the server would, and gives a fix with each finding" {
    echo "backend_flush_after = 256kB" >"$PGDATA/more.conf"
    cluster_set "include 'more.conf'" "checkpoint_flush_after = 256kB"
    as_postgres "$PG_BIN/pg_ctl" start --wait --silent --log="$PGHOST/server.log" -o "-k $PGHOST -c fsync=off"
    sql "ALTER SYSTEM SET checkpoint_flush_after = 0" "SELECT pg_reload_conf()"
    daemon_start
    run -1 ctl doctor --json
    json_is '.findings | all((.level == "ok") == (.fix == null)) and
        (map(select(.cluster == "lab" and .level != "ok") | .subject) == ["module", "fsync",
            "checkpoint_flush_after", "backend_flush_after", "checkpoint_completion_target",
            "bgwriter_lru_maxpages"])' <<<"$output"
    finding probes '.level == "advice"'
    finding filesystem '.level == "ok"'
    sql "ALTER SYSTEM SET shared_preload_libraries = ckptd"
    finding module '.level == "problem"'
    sql "ALTER SYSTEM RESET shared_preload_libraries"

    # The cluster's user chooses that program, so it must not run as root.
    printf '%s\n' '#!/bin/sh' "id -u >$PGHOST/user" | install -m 755 /dev/stdin "$LAB/server"
    echo "$LAB/server" >"$PGDATA/postmaster.opts"
    finding settings '.message | test("not been checked")'
    [[ $(cat "$PGHOST/user") == $(id -u postgres) ]]
    rm "$PGHOST/user"
    chown nobody "$PGDATA/postmaster.opts"
    chmod 644 "$PGDATA/postmaster.opts"
    finding settings '.message | test("not been checked")'
    [[ ! -e $PGHOST/user ]]

    daemon_stop
    finding daemon '.level == "problem" and (.message | test("systemctl start ckptd"))'
    finding kernel '.message | test("Linux")'
}

# advice_after EXPIRY_SECONDS AGE_SECONDS POLICY VERDICT...: the subjects that such stalls raise.
advice_after() {
    mkdir -p "$LAB/state/history"
    head -n 1 "$LAB_TREE/tests/data/history-format-1/stalls.jsonl" |
        jq -c --argjson time $((($(date +%s) - $2) * 1000000)) --arg policy "$3" '. as $row |
            $ARGS.positional | to_entries[] | $row + {id: (.key + 1), cluster: "lab", time_usec: $time,
            policy: $policy, verdict: .value}' --args "${@:4}" >"$LAB/state/history/stalls.jsonl"
    daemon_start
    (LOAD_EXPIRY=$1 load_with_expiry "$CKPTCTL" --socket "$LAB/run/ckptd.sock" doctor --json) >"$LAB/doctor" || true
    daemon_stop
    advice=$(jq --raw-output '[.findings[] | select(.cluster == "lab") | .subject |
        select(test("expire|bgwriter_flush"))] | join(" ")' "$LAB/doctor")
}

@test "doctor names the settings that help where commits stall in spite of the drain, and only there" {
    cluster_start
    advice_after 30 60 adaptive flusher flusher
    [[ $advice == "vm.dirty_expire_centisecs bgwriter_flush_after" ]]
    advice_after 600 60 adaptive flusher flusher
    [[ $advice == bgwriter_flush_after ]]
    advice_after 30 60 adaptive flusher other_process
    [[ $advice == "" ]]
    advice_after 30 60 observe flusher flusher
    [[ $advice == "" ]]
    advice_after 30 90000 adaptive flusher flusher
    [[ $advice == "" ]]
}

@test "the memory that a long answer took is given back" {
    mkdir -p "$LAB/state/history"
    head -n 1 "$LAB_TREE/tests/data/history-format-1/checkpoints.jsonl" |
        jq -c '. as $row | range(1; 1001) | $row + {id: .}' >"$LAB/state/history/checkpoints.jsonl"
    CKPTD=$BUILD/ckptd daemon_start
    memory_kb() {
        awk '/^RssAnon:/ { print $2 }' "/proc/$(pid_of ckptd)/status"
    }
    is_back() {
        (($(memory_kb) <= resting_kb + 256))
    }
    resting_kb=$(memory_kb)
    for _ in 1 2 3; do
        ctl history --json --since 1970-01-02T00:00:00Z | json_is '.checkpoints | length == 1000'
    done
    wait_for 20 is_back || fail "from $resting_kb kB to $(memory_kb)"
}

@test "a history of format 1 opens whole, however long it is" {
    mkdir "$LAB/state"
    cp -r "$LAB_TREE/tests/data/history-format-1" "$LAB/state/history"
    daemon_start
    same_lines <(ctl history --json | jq -c '.checkpoints[]') <(jq -c . "$LAB/state/history/checkpoints.jsonl")
    same_lines <(ctl stalls --json | jq -c '.stalls[]') <(jq -c . "$LAB/state/history/stalls.jsonl")
    same_lines <(echo '{"method":"timeline"}' | socat -t 20 - "UNIX-CONNECT:$LAB/run/ckptd.sock" | jq -c '.points[]') \
        <(jq -c . "$LAB/state/history/points.jsonl")
    contains "$(ctl stalls)" "another process's I/O (fio)"

    jq -c --null-input 'range(1; 2501) | {id: ., time_usec: (. * 1e6), cluster: "=gone"}' \
        >"$LAB/state/history/checkpoints.old.jsonl"
    ctl history --json --cluster =gone | json_is '.checkpoints | map(.id) == [range(1; 2501)]'
    ctl history --csv --since 1970-01-01T00:01:40Z --until "1970-01-01 00:01:41Z" >"$LAB/csv"
    [[ $(cut -d , -f 2,3 "$LAB/csv" | tail -n +2) == \
        $'1970-01-01T00:01:40.000Z,"\'=gone"\n1970-01-01T00:01:41.000Z,"\'=gone"' ]]
    daemon_stop
}

@test "a torn last line hides no record, of any kind" {
    mkdir "$LAB/state"
    cp -r "$LAB_TREE/tests/data/history-format-1" "$LAB/state/history"
    truncate --size=-40 "$LAB"/state/history/*.jsonl
    last_whole() {
        tail -n 2 "$LAB/state/history/$1.jsonl" | head -n 1 | jq -c '[.]'
    }
    daemon_start
    (($(ctl history --limit 1 | grep -cE '^[0-9:]{8} ') == 1))
    same_lines <(ctl history --limit 1 --json | jq -c .checkpoints) <(last_whole checkpoints)
    same_lines <(ctl stalls --limit 1 --json | jq -c .stalls) <(last_whole stalls)
    same_lines <(echo '{"method":"timeline","limit":1}' | socat -t 20 - "UNIX-CONNECT:$LAB/run/ckptd.sock" |
        jq -c .points) <(last_whole points)
    daemon_stop
}
