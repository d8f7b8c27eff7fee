#!/usr/bin/env bats
# Each kind of stall is caused for real, with a server, a disk and a daemon of its own.

load ../helpers
load faults
load causes

teardown() {
    restore_writeback
    lift_cgroup_limit
    mend_and_close
}

# on_array [measured]: without the module.
on_array() {
    MODEL=$RAID
    join_cgroup
    serve_commits
    observe
    [[ -z ${1:-} ]] || measure "$MODEL"
}

# on_volume [measured]: with the module.
on_volume() {
    MODEL=$VOLUME
    join_cgroup
    serve_commits module
    observe
    [[ -z ${1:-} ]] || measure "$MODEL"
}

# trial CAUSE VERDICT [PROCESS]
trial() {
    "cause_$1" "$MODEL"
    trial_end
    verdict_is "${@:2}"
    daemon_stop
}

@test "verdict on an array: latency that rises is the device's" {
    on_array
    trial latency device
}

@test "verdict on an array: a checkpoint is blamed for its burst" {
    on_array
    trial checkpoint checkpoint
}

@test "verdict on an array: the flusher is blamed for its burst" {
    on_array
    trial flusher flusher
}

@test "verdict on an array: a direct writer is named" {
    on_array
    trial direct_writer other_process fio
}

@test "verdict on an array: a buffered writer is named, and not the flusher" {
    on_array measured
    trial buffered_writer other_process dd
}

@test "verdict on an array: a writer is named, and not the checkpoint beside it" {
    on_array measured
    trial writer_beside_checkpoint other_process fio
}

@test "verdict on an array: the cluster's own load is an overload" {
    on_array measured
    trial overload overload
}

@test "verdict on an array: a checkpoint is blamed once the capacity is known too" {
    on_array measured
    trial checkpoint checkpoint
}

@test "verdict on an array: a cgroup's limit is not the device's" {
    on_array measured
    trial cgroup_limit unknown
}

@test "verdict on an array: a freeze is the device's" {
    on_array measured
    trial freeze device
}

@test "verdict on an array: capacity that falls is the device's" {
    on_array measured
    trial less_capacity device
}

@test "verdict on a volume: latency that rises is the device's" {
    on_volume
    trial latency device
}

@test "verdict on a volume: a checkpoint is blamed for its burst" {
    on_volume
    trial checkpoint checkpoint
}

@test "verdict on a volume: the flusher is blamed for its burst" {
    on_volume
    trial flusher flusher
}

@test "verdict on a volume: a direct writer is named" {
    on_volume
    trial direct_writer other_process fio
}

@test "verdict on a volume: a buffered writer is named, and not the flusher" {
    on_volume measured
    trial buffered_writer other_process dd
}

@test "verdict on a volume: a writer is named, and not the checkpoint beside it" {
    on_volume measured
    trial writer_beside_checkpoint other_process fio
}

@test "verdict on a volume: the cluster's own load is an overload" {
    on_volume measured
    trial overload overload
}

@test "verdict on a volume: a checkpoint is blamed once the capacity is known too" {
    on_volume measured
    trial checkpoint checkpoint
}

@test "verdict on a volume: a cgroup's limit is not the device's" {
    on_volume measured
    trial cgroup_limit unknown
}

@test "verdict on a volume: a freeze is the device's" {
    on_volume measured
    trial freeze device
}

@test "verdict on a volume: capacity that falls is the device's" {
    on_volume measured
    trial less_capacity device
}

@test "verdict with WAL on a disk of its own: the dirty limit is called throttling" {
    serve_commits
    reap commits
    cluster_stop
    mv "$PGDATA/pg_wal" "$LAB/wal"
    ln -s "$LAB/wal" "$PGDATA/pg_wal"
    cluster_start
    commit_steadily
    observe
    # The kernel does not always hold the writers of WAL. A stall that it does cause must be right.
    for _ in 1 2 3; do
        cause_throttling
        trial_end
        json_is 'length == 0' "$LAB/stalls" 2>/dev/null || break
    done
    verdict_is throttling
}

@test "verdict: queries that wait for a lock during a checkpoint are not its stall" {
    serve_commits module
    observe
    start_gentle_checkpoint
    trial_begin
    waiting=$(sql "BEGIN" "LOCK log" "SELECT FROM pg_sleep(6)" \
        "SELECT count(*) FROM pg_locks WHERE relation = 'log'::regclass AND NOT granted" "COMMIT")
    ((waiting == 2))
    checkpoint_is_running
    end_gentle_checkpoint
    trial_end
    json_is "any(.verdict == \"lock\") and all(.slow_usec < $BRIEF_USEC and .verdict != \"checkpoint\")" "$LAB/stalls" ||
        fail "$(cat "$LAB/stalls")"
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
    # The table is small, so the load is beyond the device only if its pages may not wait for long.
    echo 1000 >/proc/sys/vm/dirty_expire_centisecs
    echo 500 >/proc/sys/vm/dirty_writeback_centisecs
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
