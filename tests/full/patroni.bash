# shellcheck shell=bash
# Two members under Patroni and a witness, which keep their state by Raft, on loopback.

free_ports() {
    python3 -c '
import socket, sys
sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(int(sys.argv[1]))]
print(*(s.getsockname()[1] for s in sockets))
' "$1"
}

# Three for Raft, two for the members' REST API, and two for their servers.
choose_ports_and_secret() {
    read -r -a PORTS < <(free_ports 7)
    SECRET=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')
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

# launch NAME PROGRAM: with $LAB/NAME.yml, and through the command in $ENTER, if there is one.
launch() {
    spawn "$1" "${ENTER[@]}" env --chdir=/ HOME="$LAB" setpriv --reuid=postgres --regid=postgres --clear-groups \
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
  dcs:
    ttl: 30
    loop_wait: 2
    retry_timeout: 10
    postgresql: {use_pg_rewind: true, parameters: {${SHARED_PARAMETERS:-}}}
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
