#!/usr/bin/env bats
# The pods of deploy/, with the users, capabilities, mounts and arguments that the manifests give.

load ../helpers
load pods

POD='(.[] | select(.kind == "DaemonSet").spec.template.spec)'
DAEMON="$POD.containers[0]"

setup_file() {
    [[ -d $RUNC ]] || fail "Run make test-full, which fetches runc."
    manifests_read
    image_build ckptd
    image_build postgres
    # As the official image has it.
    install -d -o 999 -g 999 "$(image postgres)/var/run/postgresql"
}

teardown_file() {
    umount "$(image ckptd)/usr" "$(image postgres)/usr"
}

setup() {
    ulimit -l unlimited # as the runtime's service must have it before Linux 5.11
    lab_open
    disk_create 320
    cluster_copy "$TEST_TEMPLATE" "$LAB/mnt/data/postgres-0"
    quick_checkpoints
    chown -R 999:999 "$LAB/mnt/data"
    unset PGDATA # its postmaster.pid has a process id that means another process out here
    export PGHOST
    PGHOST=$(image postgres)/var/run/postgresql
    container_run postgres --detach
    wait_for 60 "$PG_BIN/pg_isready" --quiet
}

teardown() {
    [[ -n ${BATS_TEST_COMPLETED:-} ]] || { ctl status; tail -n 8 "$LAB"/*.log; } || true
    containers_delete
    chroot "$(image ckptd)" sh -c "$(recipe_runs ckptd | grep ^setcap)"
    lab_close
}

# From the node, since that is much quicker here than an exec.
ctl() {
    "$BUILD/ckptctl" --socket "$LAB/node/run/ckptd/ckptd.sock" "$@"
}

start_pod() {
    container_run directories
    container_run ckptd --detach
    wait_for 120 probe ckptd startupProbe
}

is_attached() {
    status_is '.clusters | map([.name, .module, .waits != null]) == [["postgres-0", "attached", true]]'
}

exporter_says() {
    nsenter --target "$(container_pid exporter)" --net socat -t 10 - \
        "TCP:127.0.0.1:$(container exporter '.ports[0].containerPort'),shut-none" \
        <<<$'GET /metrics HTTP/1.0\r\n\r' | grep "$1"
}

@test "the DaemonSet's pod proves its probes, and paces a server in another pod within that pod's limits" {
    start_pod
    wait_for 60 is_attached
    status_is '.alerts == [] and .probes.reason == null and (.probes.signals | length > 0 and all(. == "proven"))'

    daemon=/proc/$(container_pid ckptd)
    for kind in mnt net cgroup ipc; do
        [[ $(readlink "$daemon/ns/$kind") != $(readlink "/proc/self/ns/$kind") ]]
    done
    grep -qP '^Uid:\t19187\t19187' "$daemon/status"
    grep -qP '^NoNewPrivs:\t1' "$daemon/status"
    grep -qP '^Seccomp_filters:\t2' "$daemon/status"
    grep -qP '^\S+ / \S+ ro,' "$daemon/mounts"

    sql "CREATE TABLE t AS SELECT 0 AS v, repeat('x', 1000) FROM generate_series(1, 7000)" CHECKPOINT \
        "UPDATE t SET v = 1"
    checkpoint_spread
    wait_for 30 status_is '.clusters[0] | .checkpoint.paced and .leases_granted > 0 and .drained_bytes > 0 and
        .last_checkpoint.cause == "request" and .writeback.bytes > 5e6 and .wal_flushes.count > 0'
    [[ $(sql "CREATE EXTENSION ckptd" "SELECT name FROM ckptd.status") == postgres-0 ]]

    # A tenth of the container's 2 GiB, less what is in use.
    status_is '.clusters[0].cgroup_dirty_threshold_bytes | . > 1.5e8 and . < 2.2e8'
    echo "$(cat "$(disk_sysfs)/dev") wiops=500" >/sys/fs/cgroup/kubepods/burstable/pod-postgres/io.max
    wait_for 30 status_is '.devices | any(.io_max.iops == 500)'

    container_run exporter --detach
    wait_for 60 exporter_says '^ckptd_up 1'
    exporter_says 'cluster="postgres-0"' >/dev/null
    run -1 runc exec exporter ckptctl pause
    contains "$output" "root"
    runc exec ckptd ckptctl pause
    status_is '.clusters[0].paused'

    # A new pod, as after an update.
    container_stop ckptd
    exporter_says '^ckptd_up 0'
    start_pod
    wait_for 60 is_attached
    status_is '.clusters[0].paused'

    probe ckptd livenessProbe
    runc kill ckptd STOP
    run ! probe ckptd livenessProbe
}

# without CAPABILITY: starts the pod with neither its manifest nor its image giving that.
without() {
    local command
    command=$(recipe_runs ckptd | grep ^setcap | sed -E "s/cap_${1,,},|,cap_${1,,}//")
    chroot "$(image ckptd)" sh -c "$command"
    EDIT="$DAEMON.securityContext.capabilities.add -= [\"$1\"]" start_pod
}

@test "the pod needs each of its privileges" {
    # First, while the node's directories are still root's.
    EDIT="$POD.initContainers[0].securityContext.capabilities.add = []" run -1 container_run directories
    run -1 container_run ckptd
    grep -q 'cannot write to' "$LAB/ckptd.log"

    for capability in BPF PERFMON; do
        without $capability
        status_is '.probes.state == "off"'
        container_stop ckptd
    done
    for capability in SYS_PTRACE DAC_READ_SEARCH; do
        without $capability
        status_is '.probes.state == "on"'
        wait_for 60 grep -q 'keeps asking to be paced' "$LAB/ckptd.log"
        status_is '.clusters == []'
        container_stop ckptd
    done

    # The manifest's capabilities do not reach a user other than root unless the file has them too.
    chroot "$(image ckptd)" setcap -r /usr/local/sbin/ckptd
    start_pod
    status_is '.probes.state == "off" and .clusters == []'
    container_stop ckptd
    chroot "$(image ckptd)" sh -c "$(recipe_runs ckptd | grep ^setcap)"

    EDIT="$POD.hostPID = false" start_pod
    wait_for 60 grep -q 'keeps asking to be paced' "$LAB/ckptd.log"
    status_is '.clusters == []'
    container_stop ckptd

    EDIT="del($DAEMON.volumeMounts[] | select(.name == \"cgroups\"))" start_pod
    wait_for 60 is_attached
    status_is '.clusters[0].cgroup_dirty_threshold_bytes == null'
    grep -q "its limits cannot be seen; mount the host's /sys/fs/cgroup" "$LAB/ckptd.log"
}
