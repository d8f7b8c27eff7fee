#!/usr/bin/env bats
# The module in a standby, whose primary is a stock server.

load held

setup() {
    open_cluster
    mv "$PGDATA" "$LAB/primary"
    on primary small_wal_segments
    on primary cluster_set "wal_keep_size = 256MB" "wal_init_zero = off"
    on primary cluster_start
    follow_primary
    cluster_preload_module
}

# A restartpoint needs a checkpoint to start from.
give_work() {
    if sql_is "SELECT pg_is_in_recovery()"; then
        on primary dirty_buffers 14000
        on primary sql CHECKPOINT
        has_replayed
    else
        dirty_buffers 14000
    fi
}

# The query that asked for the restartpoint has a snapshot, which replay would wait 30 s for.
cancel_backup() {
    sql_is "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'CheckpointDone'"
    wait_for 30 has_exited "$(pid_of backup)"
}

@test "the daemon paces a restartpoint that the standby starts by itself" {
    cluster_set "max_wal_size = 64MB" "checkpoint_completion_target = 0.0001"
    stingy_daemon
    cluster_start
    wait_for 30 daemon_is_attached
    give_work
    until server_said 'restartpoint starting: wal'; do
        on primary sql "SELECT pg_logical_emit_message(true, 'test', '')" "SELECT pg_switch_wal()"
        has_replayed
    done
    wait_for 90 daemon_holds write
    run -1 server_said 'restartpoint complete'

    lift_ceiling
    wait_for 90 server_said 'restartpoint complete'
}

@test "a restartpoint's writes and fsyncs wait for leases, and its own log line shows it" {
    for phase in write sync; do
        hold "$phase" release="$LAB/$phase"
        reported '.[-1] | .is_spread == 1 and .exemption == 0 and .deadline_usec > 0'
        touch "$LAB/$phase"
        wait_for 90 checkpoint_is_over
        wait_for 30 reported '.[-1].phase == 0'
        took=$(grep 'restartpoint complete' "$PGHOST/server.log" | tail -n 1 |
            grep -oP " $phase=\K[0-9.]+")
        holds "$took + 0.01 >= $(reports ".[-1].${phase}_delay_usec / 1e6")"
    done
}

# The median, over 41 transactions, of the seconds by which "paced" replays one later than "stock".
# Each makes and drops files, so the two startup processes have requests for their checkpointers.
extra_lag() {
    on primary promptly "CREATE TEMPORARY TABLE seen (round int, name text, at timestamptz)" \
        "DO \$\$ DECLARE lsn pg_lsn; BEGIN FOR i IN 1..41 LOOP
            DROP TABLE IF EXISTS u;
            CREATE TABLE u AS SELECT repeat('x', 1000) FROM generate_series(1, 200);
            COMMIT;
            lsn := pg_current_wal_flush_lsn();
            WHILE (SELECT count(*) FROM seen WHERE round = i) < 2 LOOP
                PERFORM pg_sleep(0.001), pg_stat_clear_snapshot();
                INSERT INTO seen SELECT i, application_name, clock_timestamp()
                    FROM pg_stat_replication WHERE replay_lsn >= lsn AND
                    application_name NOT IN (SELECT name FROM seen WHERE round = i);
            END LOOP;
        END LOOP; END \$\$" \
        "SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY extract(epoch FROM p.at - s.at))
            FROM seen p JOIN seen s USING (round) WHERE p.name = 'paced' AND s.name = 'stock'"
}

@test "replay goes on during a held restartpoint, and lags no more than a stock standby's" {
    on stock follow_primary
    # So few buffers that the queue of sync requests would fill, if it were not emptied.
    on stock cluster_set "cluster_name = stock" "shared_buffers = 4MB"
    cluster_set "cluster_name = paced" "shared_buffers = 4MB" "checkpoint_flush_after = 8kB"
    on stock cluster_start
    for phase in write sync; do
        hold "$phase"
        cancel_backup
        on stock has_replayed
        on primary sql "DO \$\$ BEGIN FOR i IN 1..300 LOOP
            CREATE TABLE v AS SELECT 1; DROP TABLE v; END LOOP; END \$\$"
        has_replayed
        lag=$(extra_lag)
        echo "# held in the $phase phase, the median extra lag is $lag s" >&3
        holds "$lag < 0.05"
        [[ $(sql "SELECT count(*) FROM t") == 14000 ]]
        wait_for 10 is_held "$phase"
        promptly CHECKPOINT
    done
}

# Here no checkpoint is asked for, as it is on a primary. Only the barrier can end the wait.
@test "replaying DROP DATABASE or DROP TABLESPACE does not wait for a held restartpoint" {
    cluster_set "allow_in_place_tablespaces = on"
    for phase in write sync; do
        on primary sql "SET allow_in_place_tablespaces = on" "CREATE TABLESPACE s LOCATION ''" \
            "CREATE DATABASE d"
        for object in "DATABASE d" "TABLESPACE s"; do
            hold "$phase"
            cancel_backup
            on primary sql "DROP $object"
            has_replayed
            promptly CHECKPOINT
        done
    done
}

promote_during() {
    hold "$1"
    on primary cluster_stop immediate
    sql_is "SELECT pg_promote(true, 90)"
    sql "INSERT INTO t VALUES ('new')"
    if ((PG_MAJOR >= 19)) && [[ $1 == sync ]]; then
        # It waits for a barrier, which the checkpointer serves only after its fsyncs.
        undelayed_since 'received promote request'
    else
        # The promotion did not need the restartpoint to end.
        wait_for 10 is_held "$1"
    fi
    promptly CHECKPOINT
    undelayed_since 'statement: CHECKPOINT'
    sql_is "SELECT timeline_id = 2 FROM pg_control_checkpoint()"

    rm "$LAB/backup.log"
    hold "$1" release="$LAB/release"
    touch "$LAB/release"
    wait_for 90 checkpoint_is_over
    [[ $(sql "SELECT pg_is_in_recovery()") == f ]]
}

@test "promotion and CHECKPOINT pass a held write phase, and pacing resumes on the new primary" {
    promote_during write
}

@test "promotion and CHECKPOINT pass a held sync phase, and pacing resumes on the new primary" {
    promote_during sync
}

@test "a standby's shutdown is not delayed in either phase, even if fast checkpoints are paced" {
    for phase in write sync; do
        hold "$phase" flags=1
        cancel_backup
        # This gives the shutdown a restartpoint of its own to make.
        give_work
        cluster_stop
        undelayed_since 'received fast shutdown request'
        contains "$("$PG_BIN/pg_controldata" "$PGDATA")" "shut down in recovery"
    done
    (($(times_said 'restartpoint starting: shutdown') == 2))
}
