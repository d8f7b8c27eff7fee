#!/usr/bin/env bats
# Patroni and pgBackRest, on a server whose checkpoint the real daemon is holding.

load held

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

free_ports() {
    python3 -c '
import socket, sys
sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(int(sys.argv[1]))]
print(*(s.getsockname()[1] for s in sockets))
' "$1"
}

# raft_settings N: of the Nth of three members. The third is only there to keep the quorum.
raft_settings() {
    install -d -o postgres -g postgres -m 700 "$LAB/raft$1"
    cat <<END
raft:
  data_dir: $LAB/raft$1
  password: "$SECRET"
  self_addr: 127.0.0.1:${PORTS[$1]}
  partner_addrs: [127.0.0.1:${PORTS[($1 + 1) % 3]}, 127.0.0.1:${PORTS[($1 + 2) % 3]}]
END
}

# launch NAME PROGRAM: with $LAB/NAME.yml.
launch() {
    spawn "$1" env --chdir=/ HOME="$LAB" setpriv --reuid=postgres --regid=postgres --clear-groups \
        "$2" "$LAB/$1.yml"
}

# start_patroni N: it takes over the cluster in $PGDATA, at the port $PGPORT.
start_patroni() {
    printf '%s\n' "local all all trust" "local replication all trust" \
        "host all,replication all 127.0.0.1/32 scram-sha-256" >"$PGDATA/pg_hba.conf"
    cat >"$LAB/patroni$1.yml" <<END
scope: lab
name: node$1
$(raft_settings "$1")
watchdog: {mode: "off"}
restapi:
  listen: 127.0.0.1:${PORTS[$1 + 3]}
  connect_address: 127.0.0.1:${PORTS[$1 + 3]}
  authentication: {username: lab, password: "$SECRET"}
bootstrap:
  dcs: {ttl: 30, loop_wait: 2, retry_timeout: 10, postgresql: {use_pg_rewind: true}}
postgresql:
  listen: 127.0.0.1:$PGPORT
  connect_address: 127.0.0.1:$PGPORT
  use_unix_socket: true
  data_dir: $PGDATA
  bin_dir: $PG_BIN
  pgpass: $LAB/raft$1/pgpass
  authentication:
    superuser: {username: postgres, password: "$SECRET"}
    replication: {username: postgres, password: "$SECRET"}
  parameters:
    unix_socket_directories: $PGHOST
    logging_collector: "on"
    log_directory: $PGHOST
    log_filename: server.log
END
    launch "patroni$1" patroni
}

@test "Patroni fails over to a standby whose restartpoint is held, and pacing resumes there" {
    read -r -a PORTS < <(free_ports 7)
    SECRET=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')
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
