#!/usr/bin/env bats
# What an operator may do in the middle of a checkpoint, while the daemon grants nothing.

load held

setup() {
    open_cluster
    cluster_preload_module
}

@test "a fast shutdown is not delayed in either phase" {
    for phase in write sync; do
        hold "$phase"
        cluster_stop
        undelayed_since 'received fast shutdown request'
        "$PG_BIN/pg_controldata" "$PGDATA" | grep 'state: *shut down$'
    done
}

@test "a fast base backup is not delayed in either phase, and is whole" {
    for phase in write sync; do
        hold "$phase"
        timeout 120 "$PG_BIN/pg_basebackup" --pgdata="$LAB/$phase" --checkpoint=fast --no-sync
        undelayed_since 'command: BASE_BACKUP'
        "$PG_BIN/pg_verifybackup" "$LAB/$phase"
    done
}

@test "DROP DATABASE is not delayed in either phase" {
    cluster_start
    sql "CREATE DATABASE write" "CREATE DATABASE sync"
    for phase in write sync; do
        PGDATABASE=$phase dirty_buffers 500
        hold "$phase"
        promptly "DROP DATABASE $phase"
        undelayed_since 'statement: DROP DATABASE'
    done
}

@test "DROP TABLESPACE is not delayed in either phase" {
    install -d -o postgres -g postgres "$LAB/space"
    cluster_start
    for phase in write sync; do
        sql "CREATE TABLESPACE s LOCATION '$LAB/space'" "CREATE TABLE u TABLESPACE s AS SELECT 1"
        hold "$phase"
        # The table's empty file stays until a checkpoint, so the drop needs one, and a barrier.
        promptly "DROP TABLE u" "DROP TABLESPACE s"
        undelayed_since 'statement: DROP TABLESPACE'
        [[ -z $(ls "$LAB/space") ]]
    done
}

# It is the checkpointer that frees those commits, when it reads the new setting.
@test "a reload that gives up a synchronous standby frees commits at once, in either phase" {
    cluster_set "synchronous_commit = local"
    cluster_start
    for phase in write sync; do
        sql "ALTER SYSTEM SET synchronous_standby_names = 'gone'" "SELECT pg_reload_conf()"
        hold "$phase"
        spawn commit sql "SET synchronous_commit = on" "INSERT INTO t VALUES ('waits')"
        wait_for 30 sql_is "SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
        sql "ALTER SYSTEM RESET synchronous_standby_names" "SELECT pg_reload_conf()"
        wait_for 90 has_exited "$(pid_of commit)"
        undelayed_since 'received SIGHUP'
        wait_for 90 checkpoint_is_over
    done
}

@test "archive_timeout switches the segment in either phase" {
    cluster_set "archive_mode = on" "archive_command = 'true'" "archive_timeout = 20s"
    for phase in write sync; do
        script "${phase}_waits=-1"
        give_work
        # The timeout starts anew here.
        sql "SELECT pg_switch_wal()"
        checkpoint_begin
        wait_for 90 reported ".[-1].question == \"$phase\""
        switched=$EPOCHREALTIME
        sql "INSERT INTO t VALUES ('last')"
        segment=$(sql "SELECT pg_walfile_name(pg_current_wal_lsn())")
        wait_for 90 test -e "$PGDATA/pg_wal/archive_status/$segment.done"
        # PostgreSQL counts in whole seconds.
        holds "$(delay_since "$switched") < 20 + 2"
        wait_for 90 checkpoint_is_over
    done
}

# recovered PHASE ATTACHMENTS TIME: with no loss, and no delay since the crash. Then it is paced.
recovered() {
    wait_for 120 sql_is "SELECT count(*) = 14000 FROM t"
    wait_for 30 said_more 'ckptd is attached' "$2"
    holds "$(delay_since "$3") < 2"
    give_work
    checkpoint_begin
    wait_for 90 is_held "$1"
    reap script KILL
    wait_for 90 checkpoint_is_over
}

# The daemon asks to pace fast checkpoints, which must not extend to the one that ends recovery.
@test "a backend's crash in either phase restarts the server, and the module attaches again" {
    for phase in write sync; do
        hold "$phase" flags=1
        before=$(times_said 'ckptd is attached')
        restarts=$(times_said reinitializing)
        kill -s KILL "$(sql "SELECT pid FROM pg_stat_activity WHERE wait_event = 'CheckpointDone'")"
        wait_for 60 said_more reinitializing "$restarts"
        recovered "$phase" "$before" "$(when_said 'terminating any other active')"
    done
}

@test "a held checkpointer does not outlive a killed postmaster, in either phase" {
    for phase in write sync; do
        hold "$phase"
        before=$(times_said 'ckptd is attached')
        postmaster=$(head -n 1 "$PGDATA/postmaster.pid")
        children=$(pgrep --parent "$postmaster")
        kill -s KILL "$postmaster"
        killed=$EPOCHREALTIME
        for child in $children; do
            wait_for 90 has_exited "$child"
        done
        wait_for 60 test ! -e "/proc/$postmaster"
        cluster_start
        recovered "$phase" "$before" "$killed"
    done
}

# The most files in pg_wal while 64 MB is written. The load pauses whenever the checkpointer is at
# work, so the figure shows its naps and its waits, and not the speed of this machine's disk.
peak_wal_files() {
    sql "SET synchronous_commit = off" "CREATE TEMPORARY TABLE peak (files int)" \
        "DO \$\$ DECLARE start pg_lsn := pg_current_wal_insert_lsn(); BEGIN
        WHILE pg_current_wal_insert_lsn() - start < 64 * 2^20 LOOP
            PERFORM pg_sleep(0.01), pg_stat_clear_snapshot();
            CONTINUE WHEN NOT EXISTS (SELECT FROM pg_stat_activity
                WHERE backend_type = 'checkpointer' AND
                wait_event IN ('CheckpointerMain', 'CheckpointWriteDelay', 'Extension'));
            INSERT INTO t SELECT repeat('x', 1000) FROM generate_series(1, 40);
            INSERT INTO peak SELECT count(*) FROM pg_ls_waldir();
            COMMIT;
        END LOOP; END \$\$" "SELECT max(files) FROM peak"
}

# piles_up_no_more_wal_than_stock COMPLETION_TARGET CHECKPOINTS [KEY=VALUE...]: over more than so
# many checkpoints.
piles_up_no_more_wal_than_stock() {
    small_wal_segments
    cluster_set "max_wal_size = 24MB" "min_wal_size = 2MB" "checkpoint_timeout = 5min" \
        "checkpoint_completion_target = $1" "shared_preload_libraries = ''"
    cluster_start
    dirty_buffers 1
    stock=$(peak_wal_files)
    cluster_stop

    cluster_preload_module
    script write_waits=-1 sync_waits=-1 "${@:3}"
    paced=$(peak_wal_files)
    echo "# at most $stock files of WAL in stock, and $paced when paced" >&3
    reported 'any(.question == "write") and any(.question == "sync")'
    said_more 'checkpoint starting: wal' "$2"
    # Either run may have made one file ahead of need, by where a checkpoint happened to end.
    holds "$paced <= $stock + 1"
}

@test "back-to-back checkpoints pile up no more WAL than stock's, though nothing is granted" {
    piles_up_no_more_wal_than_stock 0.9 7
}

@test "nor do they at a completion target of 0.5, which leaves them less room" {
    # Held or unhurried, the writes would use it all, and no fsync would be held.
    piles_up_no_more_wal_than_stock 0.5 5 write_target=1 write_waits=0
}
