#!/usr/bin/env bats
# Clusters of two major versions on one slow disk, found by the daemon as they come and go.

load ../helpers

setup() {
    lab_open
    disk_create 400
    printf '%s\n' "[daemon]" "runtime_dir = $LAB/run" "state_dir = $LAB/state" "probes = on" >"$LAB/ckptd.ini"
}

# with NAME COMMAND...: for that cluster, which has its own server and socket.
# shellcheck disable=SC2034,SC2030 # they are for the command
with() (
    cluster_use "$LAB/mnt/$1"
    PGHOST=$LAB/pg-$1
    install -d -o postgres "$PGHOST"
    [[ $1 == far ]] || PG_BIN=$TEST_NEWEST_BIN PG_MAJOR=18
    "${@:2}"
)

teardown() {
    [[ -n ${BATS_TEST_COMPLETED:-} ]] || { ctl status; tail -n 8 "$LAB"/*.log "$LAB"/pg*/*.log; } || true
    disk_model instant
    with far cluster_stop immediate
    with near cluster_stop immediate
    lab_close
}

# prepare TIMEOUT TARGET: a table with a row on each page, and so few buffers that backends write it.
# shellcheck disable=SC2031 # called through with
prepare() {
    quick_checkpoints
    cluster_set "checkpoint_timeout = $1" "checkpoint_completion_target = $2" "shared_buffers = 1MB"
    cluster_preload_module
    mv "$LAB/lib" "$PGHOST/lib"
    cluster_set "dynamic_library_path = '$PGHOST/lib:\$libdir'"
    cluster_start
    sql "CREATE TABLE t WITH (fillfactor = 10) AS
        SELECT n, repeat('x', 500) FROM generate_series(1, 3000) n" "VACUUM FREEZE t" CHECKPOINT
}

of() {
    status ".clusters[] | select(.name == \"$1\") | $2"
}

clusters_are() {
    status_is "(.clusters | map([.name, .module]) | sort) == $1 and (.devices | length) == 1"
}

@test "PostgreSQL 15 and 18 share a disk, the nearer deadline first, and neither starves" {
    cluster_copy "$TEST_TEMPLATE" "$LAB/mnt/far"
    cluster_copy "$TEST_NEWEST_TEMPLATE" "$LAB/mnt/near"
    unset PGDATA
    # The one with the later deadline is first on the disk, and first to reach its fsyncs.
    with far prepare 1h 0.002
    with near prepare 30min 0.006
    disk_model cloud iops=60
    daemon_start
    wait_for 30 clusters_are '[["far", "attached"], ["near", "attached"]]'
    wait_for 90 status_is '.clusters | all(.dirty_bytes_basis == "exact")'

    ctl pause
    for name in far near; do
        with $name sql "UPDATE t SET n = -n WHERE n % 2 = 0"
    done
    for name in far near; do
        spawn $name with $name sql "SELECT pg_backup_start('test', false)"
    done
    wait_for 30 status_is '.clusters | all(.phase == "write" and .checkpoint.paced)'
    ctl resume
    wait_for 90 status_is '.clusters | all(.phase == "sync" and .checkpoint.sync_delay_usec > 0)'
    before=$(of far .drained_bytes)
    wait_for 120 has_exited "$(pid_of near)"
    echo "# while near synced, far drained $(($(of far .drained_bytes) - before)) bytes, and has $(of far .dirty_bytes) left" >&3
    [[ $(of far ".phase == \"sync\" and .drained_bytes > $before + 300000") == true ]]
    wait_for 120 has_exited "$(pid_of far)"
    run -1 grep -i error "$LAB"/{far,near}.log

    disk_model instant
    with far cluster_stop
    wait_for 30 clusters_are '[["near", "attached"]]'
    with far cluster_start
    wait_for 30 clusters_are '[["far", "attached"], ["near", "attached"]]'
    daemon_stop
}
