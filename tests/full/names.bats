#!/usr/bin/env bats
# Discovery, in a PID namespace that has only these clusters.

load ../helpers

setup() {
    lab_open
    need_block_device
    printf '%s\n' "[daemon]" "runtime_dir = $LAB/run" "state_dir = $LAB/state" "probes = off" >"$LAB/ckptd.ini"
    cp /usr/bin/sleep "$LAB/postgres"
    for version in 15 16; do
        pretend_cluster "$LAB/$version/main"
        touch "$PGDATA/postmaster.pid"
    done
    unset PGDATA
}

# run_with VERSION...: those clusters start in that order, and then the daemon.
run_with() {
    # shellcheck disable=SC2016 # for the shell inside
    spawn ckptd unshare --pid --fork --kill-child --mount-proc bash -c 'for version; do
        (cd "$0/$version/main" && exec "$0/postgres" 600) &
        done; exec "'"$BUILD"'/sanitized/ckptd" --config "$0/ckptd.ini"' "$LAB" "$@"
    wait_for 60 status_is ".clusters | length == $#"
}

clusters_are() {
    status_is ".clusters | map([.name, (.data_directory | split(\"/\")[-2]), .paused]) | sort == $1"
}

@test "a discovered cluster keeps its name and its pause, whichever is found first" {
    run_with 15 16
    clusters_are '[["main", "15", false], ["main-2", "16", false]]'
    ctl pause --cluster main-2
    wait_for 30 grep -qs main-2 "$LAB/state/names.json"
    reap ckptd KILL
    wait_for 30 flock --nonblock "$LAB/run/lock" true
    wait_for 30 flock --nonblock "$LAB/state/state.lock" true

    run_with 16
    clusters_are '[["main-2", "16", true]]'
}

@test "names of format 1 are kept" {
    mkdir "$LAB/state"
    sed "s|/var/lib/postgresql|$LAB|" "$LAB_TREE/tests/data/names-format-1.json" >"$LAB/state/names.json"
    run_with 15 16
    clusters_are '[["main", "16", false], ["main-2", "15", false]]'
}
