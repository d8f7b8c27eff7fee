#!/usr/bin/env bats
# A cluster under a cgroup's io.max, on a disk that could take far more.

load ../helpers

GROUP=/sys/fs/cgroup/ckptd-test

setup() {
    lab_open
    disk_create 320
    echo "+io +memory" >/sys/fs/cgroup/cgroup.subtree_control
    make_group
}

make_group() {
    mkdir -p "$GROUP/inner"
    echo "+io +memory" >"$GROUP/cgroup.subtree_control"
}

limit() {
    echo "$(cat "$(disk_sysfs)/dev") $*" >"$GROUP/io.max"
}

in_group() (
    echo "$BASHPID" >"$GROUP/inner/cgroup.procs"
    "$@"
)

# A file that is on the disk. Its writeback is charged to the cgroup that first dirties it.
table_file() {
    allocate "$1" 60
    chown postgres "$1"
}

cluster_is() {
    status_is ".clusters[] | select(.name == \"$1\") | $2"
}

@test "a cgroup's limit is its cluster's capacity, and not its neighbour's" {
    pretend_cluster "$LAB/mnt/free"
    chown -R postgres "$PGDATA"
    table_file "$PGDATA/base/5/9"
    cluster_copy "$TEST_TEMPLATE" "$LAB/mnt/data"
    in_group table_file "$PGDATA/base/5/9"
    quick_checkpoints
    cluster_preload_module
    in_group cluster_start
    sql "CREATE TABLE t (v int)" CHECKPOINT
    limit wiops=60
    daemon_configure "probes = on"
    printf '%s\n' "[cluster free]" "data_directory = $LAB/mnt/free" >>"$LAB/ckptd.ini"
    daemon_start
    base=${DISK#/dev/}
    status_is ".devices | map([.name, .io_max.iops, .capacity.iops]) | sort ==
        [[\"$base\", null, null], [\"$base@lab\", 60, 60]]"
    wait_for 90 status_is '.clusters | all(.dirty_bytes_basis == "exact")'

    in_group dirty_pages "$PGDATA/base/5/9" 1800 4
    dirty_pages "$LAB/mnt/free/base/5/9" 1800 4
    wait_for 60 cluster_is free '.dirty_bytes < 1e6 and .drained_bytes > 10e6'
    wait_for 20 cluster_is lab '.limited_by == "io_max"'
    # Had the backlog been handed to the kernel, these would have waited for all of it.
    sql "INSERT INTO t VALUES (1)" "INSERT INTO t VALUES (2)"
    cluster_is lab '.dirty_bytes > 1e6 and .drained_bytes > 1e6'
    contains "$(ctl status)" "under the io.max"
    rate=$(status ".devices[] | select(.io_max).drain_iops")
    echo "# $rate of 60 requests a second; the longest commit took $(status '.clusters[0].commits.longest_usec') µs" >&3
    holds "$rate > 30 && $rate < 66"
    checkpoint_spread
    wait_for 20 cluster_is lab '.checkpoint.paced and .phase == "idle"'

    # As a restart by systemd does, and unseen by the daemon.
    kill -s STOP "$(pid_of ckptd)"
    cluster_stop
    wait_for 20 rmdir "$GROUP/inner" "$GROUP"
    make_group
    limit wiops=60
    in_group cluster_start
    kill -s CONT "$(pid_of ckptd)"
    reads_usage() { grep -qs wios "$(find "/proc/$(pid_of ckptd)/fd" -lname "$GROUP/io.stat")"; }
    wait_for 30 reads_usage

    limit wiops=max wbps=5000000
    wait_for 30 status_is '.devices | any(.io_max == {iops: null, bytes_per_second: 5000000})'
    limit wbps=max
    wait_for 30 status_is ".devices | map(.name) == [\"$base\"]"
    written=$(status '.devices[0].writes.count')
    sql "INSERT INTO t VALUES (3)"
    wait_for 20 status_is ".devices[0].writes.count > $written"
    daemon_stop
}

group_dirty_bytes() {
    awk '$1 == "file_dirty" { print $2 }' "$GROUP/memory.stat"
}

@test "under a memory limit, the flusher wakes at the amount that ckptd has worked out, and the drain hurries first" {
    cluster_copy "$TEST_TEMPLATE" "$LAB/mnt/data"
    in_group table_file "$PGDATA/base/5/9"
    cluster_set "shared_buffers = 4MB" "autovacuum = off"
    in_group cluster_start
    echo 60000 >/proc/sys/vm/dirty_expire_centisecs
    echo 100 >/proc/sys/vm/dirty_writeback_centisecs
    daemon_configure "probes = on" "policy = observe"
    daemon_start
    cluster_is lab '.cgroup_dirty_threshold_bytes == null'

    echo 120M >"$GROUP/memory.max"
    wait_for 60 cluster_is lab '.cgroup_dirty_threshold_bytes > 0'
    # The kernel shares the amount among disks by what each has lately written.
    in_group dirty_pages "$PGDATA/base/5/9" 3000 2
    sync --file-system "$PGDATA"
    pages=$(($(status '.clusters[0].cgroup_dirty_threshold_bytes') / 8192))
    contains "$(ctl doctor || true)" "memory limit"

    in_group dirty_pages "$PGDATA/base/5/9" $((pages * 6 / 10)) 2
    wait_for 20 cluster_is lab ".dirty_bytes >= $((pages * 6 * 8000 / 10))"
    ctl watch --count 4 >/dev/null
    echo "# $(group_dirty_bytes) bytes stay dirty, under a threshold of $((pages * 8192))" >&3
    (($(group_dirty_bytes) >= pages * 6 * 8000 / 10))

    in_group dirty_pages "$PGDATA/base/5/9" $((pages * 14 / 10)) 2
    is_written_down() { (($(group_dirty_bytes) < pages * 8192)); }
    wait_for 20 is_written_down

    sync --file-system "$PGDATA"
    disk_model cloud iops=20
    daemon_configure "probes = on"
    ctl reload
    in_group dirty_pages "$PGDATA/base/5/9" $((pages * 9 / 10)) 2
    wait_for 20 status_is '.devices[0].drain_mode == "hurrying"'
}
