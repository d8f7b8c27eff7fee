#!/usr/bin/env bats
# Which checkpoints the module lets wait, by why they run and by who asked.

load module

BACKUPS=8 # the lease's flag

fast_backup() {
    sql "SELECT pg_backup_start('fast', true)" >/dev/null
}

base_backup() {
    "$PG_BIN/pg_basebackup" --checkpoint=fast --format=tar --wal-method=none --no-sync --pgdata=- >/dev/null
}

hold_fast_backup() {
    script flags=$BACKUPS sync_waits=-1
    dirty_buffers
    spawn backup fast_backup
    wait_for 60 reported '.[-1].question == "sync" and .[-1].sync_delay_usec > 3e5'
    ! checkpoint_is_over
}

was_not_paced() {
    wait_for 20 reported 'any(.phase == 2)' && reported 'all(.question == null)'
}

@test "a checkpoint that is behind from its start is paced, whatever log_checkpoints is" {
    # With that target PostgreSQL never naps.
    cluster_set "checkpoint_completion_target = 0" "log_checkpoints = off"
    script sync_waits=1
    dirty_buffers
    checkpoint_spread
    holds "$(delay sync) >= 0.02 * $(files_synced)"
    reported 'map(select(.phase > 0)) | length > 0 and all(.is_spread == 1)'
}

@test "a backup's fast checkpoint is paced only if the daemon asks for that" {
    for backup in fast_backup base_backup; do
        script flags=$BACKUPS sync_waits=1
        dirty_buffers
        "$backup"
        holds "$(delay sync) >= 0.02 * $(files_synced)"

        script sync_waits=-1
        dirty_buffers
        "$backup"
        was_not_paced
    done
}

@test "no statement's checkpoint is taken for a backup's" {
    script
    install -d -o postgres "$LAB/space"
    sql "CREATE TABLESPACE space LOCATION '$LAB/space'" "CREATE DATABASE other"
    copy="CREATE DATABASE copy$( ((PG_MAJOR < 15)) || echo " STRATEGY file_copy")"
    for statement in CHECKPOINT "DO \$\$ BEGIN CHECKPOINT; END \$\$" "$copy" \
        "ALTER DATABASE other SET TABLESPACE space" "DROP DATABASE other"; do
        script flags=$BACKUPS write_waits=-1 sync_waits=-1
        dirty_buffers 500
        sql "$statement"
        was_not_paced
    done

    # A dropped table's file stays until a checkpoint, and keeps its tablespace from being dropped.
    script flags=$BACKUPS write_waits=-1 sync_waits=-1
    sql "CREATE TABLE gone (i int) TABLESPACE space" "DROP TABLE gone" "DROP TABLESPACE space"
    was_not_paced
}

@test "a CHECKPOINT that asks to be spread is paced, and one that asks to be fast frees it" {
    ((PG_MAJOR >= 19)) || skip "CHECKPOINT has had options since PostgreSQL 19"
    script sync_waits=-1
    dirty_buffers
    spawn backup sql "CHECKPOINT (MODE SPREAD)"
    wait_for 60 reported '.[-1].question == "sync" and .[-1].sync_delay_usec > 3e5'
    sql "CHECKPOINT (MODE FAST, FLUSH_UNLOGGED)"
    wait_for 20 checkpoint_is_over
}

@test "CHECKPOINT, DROP DATABASE and a shutdown each free a backup's checkpoint" {
    script
    sql "CREATE DATABASE other"
    for statement in CHECKPOINT "DROP DATABASE other"; do
        hold_fast_backup
        sql "$statement"
        wait_for 20 checkpoint_is_over
        reported 'map(.sync_delay_usec) | max < 20e6'
    done
    hold_fast_backup
    cluster_stop
    reported 'map(.sync_delay_usec) | max < 20e6'
}

@test "a statement that fails or is killed leaves backups paced" {
    script
    run ! sql "DROP DATABASE absent"
    spawn locker sql BEGIN "COMMENT ON DATABASE template1 IS 'held'" "SELECT pg_sleep(600)"
    is_waiting() { [[ $(sql "SELECT count(*) FROM pg_stat_activity WHERE wait_event = '$1'") == 1 ]]; }
    wait_for 20 is_waiting PgSleep
    spawn dropper sql "DROP DATABASE template1"
    wait_for 20 is_waiting object
    sql "SELECT pg_terminate_backend(pid, 20000) FROM pg_stat_activity WHERE wait_event = 'object'"
    hold_fast_backup
}

# bats test_tags=slow
@test "a backup that hurries one checkpoint and waits for the next has one limit for both" {
    cluster_set "checkpoint_timeout = 30s" "checkpoint_completion_target = 0.01"
    hold sync flags=$BACKUPS
    dirty_buffers 500
    fast_backup
    last=$(delay sync)
    hurried=$(reports 'map(select(.question == "sync" and .is_spread == 0).sync_delay_usec) | (max - .[0]) / 1e6')
    holds "$hurried > 10 && $hurried < 0.6 * 30 + 0.5 && $last < 1"
}
