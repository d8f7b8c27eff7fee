#!/usr/bin/env bats
# Patroni and pgBackRest, on a server whose checkpoint the real daemon is holding.

load held
load patroni

setup() {
    open_cluster
}

backrest() {
    as_postgres timeout 300 pgbackrest --config="$LAB/backrest/pgbackrest.conf" \
        --config-include-path="$LAB/backrest/none" --stanza=lab "$@"
}

configure_backrest() {
    install -d -o postgres -g postgres "$LAB/backrest" "$LAB/backrest/none"
    cat >"$LAB/backrest/pgbackrest.conf" <<END
[global]
repo1-path=$LAB/backrest/repo
repo1-retention-full=9
repo1-bundle=y
lock-path=$LAB/backrest/lock
spool-path=$LAB/backrest/spool
log-level-file=off
log-path=$LAB/backrest
compress-type=lz4
archive-timeout=120
[lab]
pg1-path=$PGDATA
pg1-socket-path=$PGHOST
END
    cluster_set "archive_mode = on" "archive_command = 'pgbackrest --stanza=lab \
--config=$LAB/backrest/pgbackrest.conf --config-include-path=$LAB/backrest/none archive-push %p'"
}

@test "pgBackRest takes a fast backup past a held checkpoint and a paced one, and restores them" {
    ((PG_MAJOR <= 15)) || [[ $(pgbackrest version) != *" 2.45" ]] ||
        skip "pgBackRest 2.45 does not know PostgreSQL $PG_MAJOR"
    cluster_preload_module
    configure_backrest
    stingy_daemon
    cluster_start
    backrest stanza-create
    wait_for 30 daemon_is_attached
    sql "CREATE TABLE early AS SELECT generate_series(1, 1000) AS i"
    give_work
    checkpoint_begin
    wait_for 90 daemon_holds write
    backrest backup --type=full --start-fast
    wait_for 30 checkpoint_is_over

    give_work
    spawn backrest backrest backup --type=diff
    wait_for 90 daemon_holds write
    sql "INSERT INTO t VALUES ('during the backup')"
    lift_ceiling
    wait "$(pid_of backrest)"

    cluster_stop immediate
    find "$PGDATA" -mindepth 1 -delete
    backrest restore --type=immediate --target-action=promote
    cluster_start
    wait_for 90 sql_is "SELECT NOT pg_is_in_recovery()"
    [[ $(sql "SELECT count(*) FROM t" "SELECT sum(i) FROM early") == $'14001\n500500' ]]
    wait_for 60 daemon_is_attached
}

@test "Patroni fails over to a standby whose restartpoint is held, and pacing resumes there" {
    choose_ports_and_secret
    primary() { PGPORT=${PORTS[5]} on primary "$@"; }

    # Both load the module, since a rewind copies the settings. The daemon watches only the standby.
    cluster_preload_module
    mv "$PGDATA" "$LAB/primary"
    on primary cluster_start
    on primary sql "ALTER ROLE postgres PASSWORD '$SECRET'"
    follow_primary
    : >"$PGDATA/postgresql.auto.conf"
    on primary cluster_stop
    stingy_daemon

    export PGPORT=${PORTS[6]}
    raft_settings 2 >"$LAB/witness.yml"
    launch witness patroni_raft_controller
    primary start_patroni 0
    wait_for 120 grep -q 'the leader with the lock' "$LAB/patroni0.log"
    start_patroni 1
    wait_for 120 sql_is "SELECT status = 'streaming' FROM pg_stat_wal_receiver"
    wait_for 30 daemon_is_attached

    primary dirty_buffers 14000
    lsn=$(primary sql CHECKPOINT "SELECT pg_current_wal_flush_lsn()")
    wait_for 90 sql_is "SELECT pg_last_wal_replay_lsn() >= '$lsn'"
    checkpoint_begin
    wait_for 90 daemon_holds write

    timeline=$(primary sql "SELECT timeline_id FROM pg_control_checkpoint()")
    reap patroni0 KILL
    primary cluster_stop immediate
    daemon_holds write
    wait_for 120 sql_is "SELECT NOT pg_is_in_recovery()"
    # This is Patroni's own CHECKPOINT, without which the old primary could not be rewound.
    wait_for 90 sql_is "SELECT timeline_id > $timeline FROM pg_control_checkpoint()"
    server_said 'statement: CHECKPOINT'
    [[ $(sql "SELECT count(*) FROM t") == 14000 ]]

    give_work
    checkpoint_begin
    wait_for 90 daemon_holds write
    grep 'checkpoint starting' "$PGHOST/server.log" | tail -n 1 | grep 'starting: force wait'
}
