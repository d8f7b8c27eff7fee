#!/usr/bin/env bats
# docs/patroni.md, by its own commands. Each member is a host of its own as far as ckptd can tell:
# it has its own processes, /run and /etc, and a daemon that finds the server by itself.

load held
load patroni

RUNBOOK=$LAB_TREE/docs/patroni.md

setup() {
    open_cluster
    need_block_device
    choose_ports_and_secret
    mkdir "$LAB/bin"
    ln -s "$BUILD/ckptctl" "$BUILD/ckptd" "$LAB/bin"
    install -m 755 /dev/stdin "$LAB/bin/sudo" <<'END'
#!/bin/bash
[[ $1 != -u ]] || exec setpriv --reuid="$2" --regid="$2" --clear-groups "${@:3}"
exec "$@"
END
    install -m 755 /dev/stdin "$LAB/bin/systemctl" <<'END'
#!/bin/bash
case $* in
"enable --now ckptd") ckptd >>"$PGHOST/ckptd.log" 2>&1 3>&- & echo $! >/run/ckptd.pid ;;
"reload ckptd") kill -s HUP "$(cat /run/ckptd.pid)" ;;
"disable --now ckptd") kill "$(cat /run/ckptd.pid)" ;;
*) exit 1 ;;
esac
END
}

# The ids in the members' postmaster.pid mean other processes out here, so no server is stopped by
# those. It ends with its namespace.
teardown() {
    [[ -n ${BATS_TEST_COMPLETED:-} ]] || tail -n 8 "$LAB"/*.log "$LAB"/pg-*/*.log | cut -c 1-300 || true
    local file
    for file in "$LAB"/*.init; do
        [[ ! -s $file ]] || { kill -s KILL "$(cat "$file")" && wait_for 60 has_exited "$(cat "$file")"; } || true
    done
    unset PGDATA
    lab_close
}

# boot N: the namespaces of that member. A shell is their first process, since it reaps orphans.
boot() {
    local own=$LAB/host$1
    mkdir -p "$own"/{upper/ckptd,work}
    printf '%s\n' "[daemon]" "probes = off" "state_dir = $own/state" >"$own/upper/ckptd/ckptd.ini"
    spawn "host$1" unshare --mount --ipc --pid --kill-child --mount-proc bash -ec "
        mount -t overlay -o lowerdir=/etc,upperdir=$own/upper,workdir=$own/work etc /etc
        mount -t tmpfs run /run
        mount -t tmpfs shm /dev/shm
        touch $own/ready
        sleep infinity & wait"
    wait_for 20 test -e "$own/ready"
    pgrep --parent "$(pid_of "host$1")" >"$own.init"
}

# at N COMMAND...: with libpq and $ENTER pointed at that member.
at() {
    local ENTER=(nsenter --target "$(cat "$LAB/host$1.init")" --mount --ipc --pid)
    PGPORT=${PORTS[$1 + 5]} on "node$1" "${@:2}"
}

inside() {
    "${ENTER[@]}" env PATH="$LAB/bin:$PG_BIN:$PATH" SCOPE=lab REPLICA="${REPLICA:-}" \
        PATRONICTL_CONFIG_FILE="$LAB/patroni0.yml" "$@"
}

ctl() {
    inside ckptctl "$@"
}

both() {
    at 0 "$@"
    at 1 "$@"
}

# follow HEADING [NUMBER]: runs that block of commands, or the first, under the runbook's heading.
follow() {
    local commands
    commands=$(awk -v heading="$1" -v wanted="${2:-1}" '
        /^## / { here = index($0, heading); block = 0 }
        /^```$/ { open = 0 }
        open && here && block == wanted
        /^```sh$/ { open = 1; block++ }' "$RUNBOOK")
    [[ -n $commands ]] || fail "the runbook has no such commands: $*" || return
    echo "$1 ${2:-1}" >>"$LAB/followed"
    inside timeout 180 bash -e -o pipefail -c "$commands"
}

# shows FILTER: soon, of the member's one cluster, and with no alert.
shows() {
    wait_for 90 status_is ".alerts == [] and (.clusters | length == 1 and (.[0] | $1))" ||
        fail "$(ctl status)"
}

doctor_says() {
    ctl doctor --json >"$LAB/findings" || true
    json_is "any(.findings[]; $1)" "$LAB/findings" || fail "$(cat "$LAB/findings")"
}

loads() {
    wait_for 90 sql_is "SELECT current_setting('shared_preload_libraries') = '$1'"
}

streams() {
    wait_for 120 sql_is "SELECT status = 'streaming' FROM pg_stat_wal_receiver"
}

# members_are FILTER: of what Patroni lists.
members_are() {
    at 0 inside patronictl list --format json | json_is "length == 2 and all($1)" 2>/dev/null
}

all_await_restart() {
    wait_for 60 members_are '."Pending restart" == "*"'
}

all_are_settled() {
    wait_for 90 members_are '(.State | IN("running", "streaming")) and ."Pending restart" != "*"'
}

# ceiling RATE
ceiling() {
    inside sh -c "printf '[daemon]\nmax_rate = $1\n' >/etc/ckptd/ckptd.ini.d/rate.ini"
    ctl reload
}

hold_checkpoint() {
    ceiling 16kB
    give_work
    checkpoint_begin
    wait_for 90 daemon_holds write
}

# The libraries are in the file that Patroni inherits, and their workers take every slot.
start_members() {
    install -D -m 755 "$BUILD/pg$PG_MAJOR/ckptd.so" "$LAB/lib/ckptd.so"
    cluster_set "dynamic_library_path = '$LAB/lib:\$libdir'" "max_worker_processes = 2" \
        "shared_preload_libraries = 'pg_stat_statements, pg_prewarm'"
    mv "$PGDATA" "$LAB/node0"
    on node0 cluster_start
    on node0 sql "ALTER ROLE postgres PASSWORD '$SECRET'"
    install -d -o postgres -g postgres -m 700 "$LAB/node1"
    as_postgres "$PG_BIN/pg_basebackup" --host="$LAB/pg-node0" --pgdata="$LAB/node1" \
        --checkpoint=fast --no-sync
    as_postgres touch "$LAB/node1/standby.signal"
    on node0 cluster_stop

    boot 0
    boot 1
    raft_settings 2 >"$LAB/witness.yml"
    launch witness patroni_raft_controller
    SHARED_PARAMETERS="max_worker_processes: 2" at 0 start_patroni 0
    wait_for 120 grep -q 'the leader with the lock' "$LAB/patroni0.log"
    at 1 start_patroni 1
    at 1 streams
}

@test "the runbook brings ckptd into a Patroni cluster, through a switchover and a reinit, and out again" {
    start_members

    both follow Observe
    at 0 shows '[.name, .role, .policy, .module] == ["node0", "primary", "observe", "absent"]'
    at 1 shows '[.name, .role, .policy, .module] == ["node1", "standby", "observe", "absent"]'
    at 1 doctor_says '.subject == "module" and (.fix | startswith("Run patronictl edit-config -p " +
        "shared_preload_libraries=\u0027pg_stat_statements, pg_prewarm,ckptd\u0027, and then patronictl restart"))'

    both follow "Let the daemon act"
    both shows '.policy == "adaptive"'

    at 0 follow "Add the module"
    all_await_restart
    both shows '.module == "absent"'
    at 0 doctor_says '.subject == "shared_preload_libraries" and (.fix | contains("patronictl restart"))'

    primary_checkpointer=$(at 0 checkpointer)
    at 0 follow "Restart the replicas"
    at 1 loads "pg_stat_statements, pg_prewarm,ckptd"
    at 1 shows '.role == "standby" and .module == "attached" and .waits != null'
    at 1 doctor_says '.message == "The module is attached."'
    at 0 shows ".module == \"absent\" and .checkpointer_pid == $primary_checkpointer"
    at 1 streams

    REPLICA=node1 at 0 follow "Switch over"
    at 1 shows '.role == "primary" and .module == "attached" and .waits != null'
    at 0 shows '.role == "standby" and .module == "attached" and .waits != null'
    at 0 streams
    all_are_settled

    # A restartpoint, so that the replica has a history to keep.
    lsn=$(at 1 sql "CREATE TABLE kept AS SELECT 42 AS n" CHECKPOINT "SELECT pg_current_wal_flush_lsn()")
    at 0 wait_for 90 sql_is "SELECT pg_last_wal_replay_lsn() >= '$lsn'"
    at 0 sql CHECKPOINT
    at 0 shows '.last_checkpoint.buffers > 0'
    recorded=$(at 0 status '.clusters[0].last_checkpoint.start_usec')
    at 0 ctl pause --cluster node0
    as_postgres touch "$LAB/node0/of-the-old-directory"
    old_checkpointer=$(at 0 checkpointer)
    REPLICA=node0 at 0 follow Reinitialise
    at 0 shows ".checkpointer_pid != $old_checkpointer and .waits != null and
        [.name, .role, .module, .paused] == [\"node0\", \"standby\", \"attached\", true]"
    [[ ! -e $LAB/node0/of-the-old-directory ]]
    at 0 ctl history --json | json_is "any(.. | objects; .start_usec == $recorded)"
    at 0 ctl resume
    at 0 streams
    drained=$(at 0 status '.clusters[0].drained_bytes')
    lsn=$(at 1 give_work && at 1 sql CHECKPOINT "SELECT pg_current_wal_flush_lsn()")
    at 0 wait_for 90 sql_is "SELECT pg_last_wal_replay_lsn() >= '$lsn'"
    at 0 checkpoint_spread
    at 0 shows ".checkpoint.paced and .drained_bytes > $drained"

    # A switchover goes through a checkpoint that would be held for a quarter of an hour.
    at 1 hold_checkpoint
    REPLICA=node0 at 0 follow "Switch over"
    at 0 shows '.role == "primary"'
    at 1 streams
    at 1 ceiling none
    reap backup

    at 0 hold_checkpoint
    at 0 follow "Back out" 1
    at 0 shows .paused
    wait_for 60 checkpoint_is_over

    at 0 follow "Back out" 2
    both shows '.module == "absent"'
    at 0 doctor_says '.fix // "" | startswith("Run patronictl edit-config -p ckptd.enabled=on.")'

    at 0 follow "Back out" 3
    all_await_restart
    at 0 follow "Restart the replicas"
    at 1 streams
    REPLICA=node1 at 0 follow "Switch over"
    both loads pg_stat_statements,pg_prewarm
    all_are_settled
    both follow "Back out" 4
    both wait_for 20 inside test ! -e /run/ckptd/pace.sock
    both sql_is "SELECT n = 42 FROM kept"

    (($(sort -u "$LAB/followed" | wc -l) == $(grep -c '^```sh$' "$RUNBOOK")))
}
