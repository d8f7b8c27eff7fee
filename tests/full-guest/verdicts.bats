#!/usr/bin/env bats
# Each kind of stall is caused for real, and every stall that is reported is marked.

load ../helpers
load faults
load causes

# trial CAUSE MODEL VERDICT [PROCESS]: adds a line to $MARKS for each stall, or for the lack of one.
trial() {
    "cause_$1" "$2"
    trial_end
    jq --raw-output --arg cause "$1 on ${2%% *}" --arg verdict "$3" --arg process "${4:-}" '
        (if . == [] then {verdict: "no stall"} else .[] end) |
        (.verdict == $verdict and ($process == "" or .process == $process)) as $right |
        "\(if $right then "right" else "WRONG" end): \($cause): \(.verdict)" +
        (if $right then "" else " \(tojson)" end)' "$LAB/stalls" | tee -a "$MARKS" | sed 's/^/# /' >&3

    [[ $3 == checkpoint ]] || json_is 'all(.verdict != "checkpoint")' "$LAB/stalls"
}

setup_file() {
    export MARKS=$BATS_FILE_TMPDIR/marks
}

# The first trials are on a device that has not been measured, and the later ones on one that has.
trials_on() {
    observe
    trial latency "$1" device
    trial checkpoint "$1" checkpoint
    trial flusher "$1" flusher
    trial direct_writer "$1" other_process fio
    trial buffered_writer "$1" other_process dd
    trial writer_beside_checkpoint "$1" other_process fio
    trial overload "$1" overload
    trial checkpoint "$1" checkpoint
    trial cgroup_limit "$1" unknown
    trial freeze "$1" device
    trial less_capacity "$1" device
    daemon_stop
}

@test "stalls on an array, without the module" {
    join_cgroup
    serve_commits
    trials_on "$RAID"
}

@test "stalls on a volume, with the module" {
    join_cgroup
    serve_commits module
    trials_on "$VOLUME"
}

@test "stalls from dirty throttling, with WAL on a disk of its own" {
    serve_commits
    reap commits
    cluster_stop
    mv "$PGDATA/pg_wal" "$LAB/wal"
    ln -s "$LAB/wal" "$PGDATA/pg_wal"
    cluster_start
    commit_steadily
    observe
    trial throttling cloud throttling
    trial throttling cloud throttling
    grep -q '^right: throttling' "$MARKS"
}

@test "queries that wait for a lock during a checkpoint make no stall" {
    serve_commits module
    observe
    start_gentle_checkpoint
    trial_begin
    sql "BEGIN" "LOCK log" "SELECT pg_sleep(6)" "COMMIT"
    checkpoint_is_running
    end_gentle_checkpoint
    trial_end
    json_is 'all(.verdict != "checkpoint")' "$LAB/stalls"
    [[ $(cat "$LAB/stalls") != "[]" ]] || contains "$(ctl stalls --since 10s | tr '\n' ' ')" "look at locks"
}

@test "a load beyond the device is reported as overloaded, with demand beside capacity" {
    serve_commits module
    daemon_configure "probes = on" "commit_latency_target = 100ms"
    leave_pages_dirty
    disk_model cloud iops=25 bytes_per_second=500000
    daemon_start
    # The first sweep must not have to compete with PostgreSQL's own flushes.
    wait_for 20 status_is '.clusters[0] | .flushes_deferred and .dirty_bytes_basis == "lower_bound"'
    disk_model cloud iops=25
    spawn updates bash -c "while $PG_BIN/psql -c 'UPDATE wide SET v = v + 1 WHERE id % 2 = 0 AND random() < 0.1'; do :; done"
    wait_for 120 status_is '.clusters[0].limited_by == "overload" and
        (.devices[0] | .overloaded and .demand.iops > .capacity.iops and .capacity.iops > 0)'
    ctl status | tee "$LAB/status" | sed 's/^/# /' >&3
    grep -E 'Demand +[0-9]+ requests.*overloaded' "$LAB/status"
    run -1 ctl doctor
    contains "$(tr -s ' \n' ' ' <<<"$output")" "is overloaded: the demand is"
    report_says() {
        ctl report | grep -i "overloaded" | grep -qi "capacity"
    }
    wait_for 60 report_says
}

@test "nine verdicts in ten are right" {
    [[ -s $MARKS ]] || skip "no trial has run"
    echo "# $(grep -c ^right "$MARKS") of $(wc -l <"$MARKS") right" >&3
    holds "$(grep -c ^right "$MARKS") >= 0.9 * $(wc -l <"$MARKS")"
}
