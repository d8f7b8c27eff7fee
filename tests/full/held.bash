# shellcheck shell=bash
# For tests that do something to a server while its checkpoint is held.

# shellcheck source=tests/helpers.bash
. "$BATS_TEST_DIRNAME/../helpers.bash"

teardown() {
    [[ -d ${LAB:-} ]] || return 0
    local file
    if [[ -z ${BATS_TEST_COMPLETED:-} ]]; then
        tail -n 8 "$LAB"/*.log "$LAB"/pg*/*.log 2>/dev/null | cut -c 1-500
        grep -E 'ckptd is|not paced' "$LAB/pg/server.log" | tail -n 8
    fi
    # A failover manager would start again what is stopped, so it goes first.
    for file in "$LAB"/*.pid; do
        reap "$(basename "$file" .pid)" KILL
    done
    for file in "$LAB"/*/postmaster.pid; do
        PGDATA=${file%/*} cluster_stop immediate || true
    done
    lab_close
}

# on NAME COMMAND...: against another cluster than the paced one, in $LAB/NAME.
on() {
    local -x PGDATA=$LAB/$1 PGHOST=$LAB/pg-$1
    install -d -o postgres -g postgres "$PGHOST"
    "${@:2}"
}

# A spread checkpoint's schedule is 3.5 s long, and the module's nearest margin is 43 minutes away.
# So a held checkpoint that ends was let go.
long_margins() {
    quick_checkpoints
    cluster_set "checkpoint_timeout = 1d" "checkpoint_completion_target = 0.00004" \
        "max_wal_size = 64GB" "log_statement = all" "log_replication_commands = on"
}

open_cluster() {
    lab_open
    mkdir -m 755 "$LAB/run"
    # A daemon that a busy disk holds up for half a second is dropped, so its log is in memory.
    LAB_SCRATCH=$(mktemp -d /dev/shm/ckptd-lab.XXXXXX)
    ln -s "$LAB_SCRATCH/script.log" "$LAB/script.log"
    cluster_copy "$TEST_TEMPLATE" "$LAB/data"
    long_margins
}

small_wal_segments() {
    as_postgres "$PG_BIN/pg_resetwal" --wal-segsize=1 "$PGDATA" >/dev/null
}

sql_is() {
    [[ $(sql "$1" 2>/dev/null) == t ]]
}

# promptly SQL: fails, where it would have waited for a margin.
promptly() {
    sql "SET statement_timeout = '90s'" "$@"
}

times_said() {
    grep -c -- "$1" "$PGHOST/server.log" || true
}

# said_more TEXT COUNT
said_more() {
    (($(times_said "$1") > $2))
}

# when_said TEXT: the time at which the server last logged it.
when_said() {
    grep -- "$1" "$PGHOST/server.log" | tail -n 1 | grep -oE '^[0-9.]+'
}

# favour NAME: so that it answers in time on a loaded machine.
favour() {
    renice -n -10 -p "$(pid_of "$1")" &>/dev/null || true
}

# The scripted daemon

# script KEY=VALUE...: starts one in place of any other, and the server if need be.
script() {
    reap script KILL
    [[ -e $PGDATA/postmaster.pid ]] || cluster_start
    : >"$LAB/script.log"
    local before
    before=$(times_said 'ckptd is attached')
    spawn script python3 "$LAB_TREE/tests/e2e/scripted_daemon.py" "$LAB/run/pace.sock" "$@"
    favour script
    wait_for 30 said_more 'ckptd is attached' "$before"
}

# reports FILTER: applies a jq filter to the reports so far, less one that is half written.
reports() {
    jq --null-input --raw-input "[inputs | fromjson?] | $1" "$LAB/script.log"
}

reported() {
    [[ $(reports "$1") == true ]]
}

# is_held write|sync: it is asking now, and is past its schedule, so it will not nap again.
is_held() {
    reported ".[-1] | .question == \"$1\" and .time > $EPOCHREALTIME - 0.1 and
        .$1_delay_usec > 5e5 and .elapsed_usec > 3.6e6"
}

# hold write|sync [KEY=VALUE...]: leaves a checkpoint in that phase, where it is granted nothing.
hold() {
    script "$1_waits=-1" "${@:2}"
    give_work
    checkpoint_begin
    wait_for 90 is_held "$1"
}

give_work() {
    dirty_buffers 14000
}

# delay_since TIME: the seconds that the module says it has waited since, in whichever checkpoints.
delay_since() {
    reports "(map(.time <= $1) | rindex(true)) as \$first | .[\$first:] |
        map(.write_delay_usec + .sync_delay_usec) | [.[:-1], .[1:]] | transpose |
        map(if .[1] < .[0] then .[1] else .[1] - .[0] end) | (add // 0) / 1e6"
}

# undelayed_since TEXT: since the server logged that. The bound allows for what the server does
# before the news reaches the checkpointer.
undelayed_since() {
    local time
    time=$(when_said "$1") || fail "the server has not said: $1" || return
    holds "$(delay_since "$time") < 2"
}

# The real daemon

# With so low a ceiling, what give_work leaves would take a quarter of an hour.
stingy_daemon() {
    need_block_device
    daemon_configure "probes = off" "max_rate = 16kB"
    daemon_start
    favour ckptd
}

daemon_is_attached() {
    status_is '.clusters[0].module == "attached"'
}

# daemon_holds write|sync
daemon_holds() {
    status_is ".clusters[0] | .phase == \"$1\" and .checkpoint.paced and
        .checkpoint.$1_delay_usec > 2e6"
}

lift_ceiling() {
    daemon_configure "probes = off"
    kill -s HUP "$(pid_of ckptd)"
}

# Standbys

# follow_primary: makes $PGDATA a standby of the cluster "primary", and does not start it.
follow_primary() {
    install -d -o postgres -g postgres -m 700 "$PGDATA"
    as_postgres "$PG_BIN/pg_basebackup" --host="$LAB/pg-primary" --pgdata="$PGDATA" \
        --checkpoint=fast --write-recovery-conf --no-sync
}

has_replayed() {
    local lsn
    lsn=$(on primary sql "SELECT pg_current_wal_flush_lsn()")
    wait_for 90 sql_is "SELECT pg_last_wal_replay_lsn() >= '$lsn'"
}
