#!/usr/bin/env bats
# A cluster whose mount hangs. strace holds up the calls, and lets them go when it ends.

load ../helpers

setup() {
    lab_open
    need_block_device
    export CKPTD=$BUILD/ckptd # the leak checker does not work under strace
    for name in stuck good; do
        pretend_cluster "$LAB/$name"
        mkdir "$PGDATA/global"
        touch "$PGDATA/postmaster.pid"
        finish_checkpoint "$name" 1
    done
    unset PGDATA # there is no server for the teardown to stop
    printf '%s\n' "[daemon]" "runtime_dir = $LAB/run" "state_dir = $LAB/state" "probes = off" \
        "policy = observe" >"$LAB/ckptd.ini"
}

# A daemon that hangs must fail a test, and not hang it.
ctl() {
    timeout 10 "$BUILD/ckptctl" --socket "$LAB/run/ckptd.sock" "$@"
}

configure() {
    local name
    for name; do
        printf '%s\n' "[cluster $name]" "data_directory = $LAB/$name" >>"$LAB/ckptd.ini"
    done
}

# finish_checkpoint NAME LSN: writes the head of a pg_control of PostgreSQL 15's.
finish_checkpoint() {
    python3 -c 'import struct, sys
sys.stdout.buffer.write(struct.pack("QI28xQ72x", 1, 1300, int(sys.argv[1])))' "$2" \
        >"$LAB/$1/global/pg_control"
}

# The daemon may not have read the first one yet, so each try makes another.
records_checkpoints() {
    finish_checkpoint "$1" $((++LSN + 1))
    [[ $(ctl history --json --cluster "$1" | jq '.checkpoints | length') -gt 0 ]]
}

# start_hung NAME... -- COMMAND...: every look at those directories hangs, from the start.
start_hung() {
    local paths=()
    while [[ $1 != -- ]]; do
        paths+=(--trace-path="$LAB/$1")
        shift
    done
    spawn ckptd strace --daemonize --interruptible=anywhere --follow-forks --output=/dev/null \
        "${paths[@]}" --inject=%%stat:delay_enter=600s "${@:2}"
}

end_hang() {
    local tracer
    tracer=$(awk '/^TracerPid:/ && $2 { print $2 }' "/proc/$(pid_of ckptd)/status")
    [[ -z $tracer ]] || kill -s KILL "$tracer"
}

teardown() {
    [[ -n ${BATS_TEST_COMPLETED:-} ]] || tail -n 8 "$LAB"/*.log
    [[ ! -e $LAB/ckptd.pid ]] || end_hang || true
    lab_close
}

watched_are() {
    status_is ".clusters | map(select(.directories != []).name) | sort | join(\" \") == \"$*\""
}

alerts_of() {
    status_is ".alerts | any(.message | contains(\"no answer from $LAB/$1\"))"
}

# has_threads NAME COUNT
has_threads() {
    [[ $(cat "/proc/$(pid_of ckptd)"/task/*/comm | grep -cx "$1") == "$2" ]]
}

@test "a data directory that hangs holds up neither the start, nor a reload, nor the other clusters" {
    configure stuck good
    start_hung stuck -- "$CKPTD" --config "$LAB/ckptd.ini"
    wait_for 30 watched_are good
    alerts_of stuck

    for name in new1 new2 new3; do
        (pretend_cluster "$LAB/$name")
        configure "$name"
        ctl reload
        wait_for 20 status_is ".clusters[-1] | .name == \"$name\" and .directories != []"
    done
    wait_for 20 has_threads discovery 2

    end_hang
    wait_for 30 watched_are good new1 new2 new3 stuck
    wait_for 30 status_is '.alerts == []'
    wait_for 20 has_threads discovery 1
    daemon_stop
}

@test "many data directories that hang do not hide the one after them" {
    for name in many{1..40}; do
        (pretend_cluster "$LAB/$name")
    done
    configure many{1..40} good
    start_hung many{1..40} -- "$CKPTD" --config "$LAB/ckptd.ini"
    wait_for 30 watched_are good
    wait_for 20 has_threads discovery 41
    end_hang
    wait_for 30 status_is '.alerts == [] and (.clusters | all(.directories != []))'
    wait_for 20 has_threads discovery 1
    daemon_stop
}

@test "a cluster that begins to hang stays watched, and the others' checkpoints are recorded" {
    configure stuck good
    daemon_start
    trace "$(pid_of ckptd)" --trace-path="$LAB/stuck" --inject=%%stat:delay_enter=600s
    wait_for 30 alerts_of stuck
    watched_are good stuck
    wait_for 30 records_checkpoints good
    ctl reload
    wait_for 20 has_threads control 2

    # strace keeps a thread from being reaped, so the status is there only once it has gone.
    kill "$(pid_of ckptd)"
    wait_for 20 has_exited "$(pid_of ckptd)"
    reap strace KILL
    wait "$(pid_of ckptd)"
    rm "$LAB/ckptd.pid"
}

@test "a control file that hangs is named, and read again when it answers" {
    configure stuck good
    daemon_start
    trace "$(pid_of ckptd)" --trace-path="$LAB/stuck/global/pg_control" \
        --inject=pread64:delay_enter=600s
    wait_for 30 alerts_of stuck/global/pg_control
    wait_for 30 records_checkpoints good
    reap strace KILL
    wait_for 30 records_checkpoints stuck
    wait_for 30 status_is '.alerts == []'
    daemon_stop
}

@test "the search goes on past a running cluster that hangs" {
    cp /usr/bin/sleep "$LAB/postgres"
    # In a PID namespace, so that it finds only these.
    # shellcheck disable=SC2016 # for the shell inside
    spawn ckptd unshare --pid --fork --kill-child --mount-proc bash -c 'for name in stuck good; do
        (cd "$0/$name" && exec "$0/postgres" 600) &
        done
        strace --interruptible=anywhere --follow-forks --output=/dev/null --trace-path="$0/stuck" \
            --inject=fstatfs:delay_enter=600s "$1" --config "$0/ckptd.ini" &
        until [[ -e $0/answers ]]; do sleep 0.1; done
        kill -s KILL $!
        wait' "$LAB" "$CKPTD"
    wait_for 30 watched_are good
    wait_for 30 alerts_of stuck
    touch "$LAB/answers"
    wait_for 30 watched_are good stuck
    wait_for 30 status_is '.alerts == []'
}
