#!/usr/bin/env bats
# The daemon fails in the middle of a checkpoint. The cost is read from the module's own figure.

load held

setup() {
    open_cluster
    cluster_preload_module
}

# serve write|sync. A ceiling would hold an fsync only until its pages were cleaned.
serve() {
    if [[ $1 == write ]]; then
        stingy_daemon
    else
        need_block_device
        daemon_configure "probes = off" "policy = fsync-pause" "fsync_pause = 60s"
        daemon_start
        favour ckptd
    fi
    cluster_start
}

daemon_hold() {
    wait_for 30 daemon_is_attached
    give_work
    checkpoint_begin
    wait_for 90 daemon_holds "$1"
}

total_delay() {
    status '.clusters[0].checkpoint | (.write_delay_usec + .sync_delay_usec) / 1e6'
}

# survives PHASE SIGNAL: the checkpoint ends with no daemon, and the next one is paced again.
survives() {
    local began=$EPOCHREALTIME before signalled
    before=$(total_delay)
    kill -s "$2" "$(pid_of ckptd)"
    signalled=$EPOCHREALTIME
    wait_for 90 checkpoint_is_over

    if [[ $2 == STOP ]]; then
        kill -s CONT "$(pid_of ckptd)"
    else
        reap ckptd
        daemon_start
        favour ckptd
    fi
    wait_for 30 status_is '.clusters[0] | .module == "attached" and .phase == "idle"'
    holds "$(total_delay) >= $before && $(total_delay) - $before - ($signalled - $began) < 1"
    daemon_hold "$1"
}

@test "the daemon is killed, stopped and restarted in the write phase: each costs under a second" {
    serve write
    daemon_hold write
    for signal in KILL STOP TERM; do
        survives write "$signal"
    done
}

@test "the daemon is killed, stopped and restarted in the sync phase: each costs under a second" {
    serve sync
    daemon_hold sync
    for signal in KILL STOP TERM; do
        survives sync "$signal"
    done
}

@test "a daemon that was stopped between checkpoints costs the next one under a second" {
    serve write
    wait_for 30 daemon_is_attached
    give_work
    kill -s STOP "$(pid_of ckptd)"
    checkpoint_spread
    kill -s CONT "$(pid_of ckptd)"
    wait_for 30 status_is '.clusters[0] | .phase == "idle" and .checkpoint.files_synced > 0'
    holds "$(total_delay) < 1"
    daemon_hold write
}

@test "a daemon that starts in the middle of a checkpoint paces the rest of it" {
    cluster_set "checkpoint_completion_target = 0.002"
    cluster_start
    give_work
    checkpoint_begin
    wait_for 60 server_said 'checkpoint starting: force wait'
    stingy_daemon
    wait_for 90 daemon_holds write
}

# goes_wrong PHASE CAUSE KEY=VALUE...: a daemon that has held the phase, until it is mended.
goes_wrong() {
    local began failures
    hold "$1" fault="$LAB/fault" "${@:3}"
    failures=$(times_said "$2")
    touch "$LAB/fault"
    began=$EPOCHREALTIME
    wait_for 90 checkpoint_is_over
    said_more "$2" "$failures"

    rm "$LAB/fault"
    wait_for 30 reported '.[-2:] | all(.phase == 0)'
    wait_for 30 last_said_attached
    holds "$(delay_since "$began") < 1"
}

last_said_attached() {
    grep 'ckptd is' "$PGHOST/server.log" | tail -n 1 | grep -q attached
}

@test "a daemon that falls silent in either phase costs under a second" {
    for phase in write sync; do
        goes_wrong "$phase" 'did not answer in time' stall=1
    done
}

@test "a daemon that turns to nonsense in either phase costs under a second" {
    goes_wrong write 'makes no sense' garble=4
    for kind in 0 1 2 3 4 5; do
        goes_wrong sync 'makes no sense' garble="$kind"
    done
}

@test "a daemon that orders the longest wait and then falls silent costs under a second" {
    hold sync fault="$LAB/fault" stall=1 wait_usec=1000000
    touch "$LAB/fault"
    wait_for 90 checkpoint_is_over
    mended=$EPOCHREALTIME
    rm "$LAB/fault"
    wait_for 30 reported ".[-1] | .phase == 0 and .time > $mended"
    # The last question went unanswered, so the daemon's last word was on the one before.
    holds "$(delay_since "$(reports 'map(select(.question))[-2].time')") < 1"
}
