#!/usr/bin/env bats
# NVMe's native multipath, whose visible disk keeps no statistics before Linux 6.2.

load ../helpers

setup() {
    lab_open
}

@test "a namespace with two paths is measured by its paths, even without probes" {
    modprobe --dirname /kernel nvme
    has_two_paths() { [[ -b /dev/nvme0n1 && $(echo /sys/block/nvme0c*n1 | wc -w) == 2 ]]; }
    wait_for 60 has_two_paths
    mkfs.ext4 -q -E nodiscard,lazy_itable_init=0,lazy_journal_init=0 /dev/nvme0n1
    mount --mkdir /dev/nvme0n1 "$LAB/mnt"
    pretend_cluster "$LAB/mnt/data"
    daemon_configure "probes = off" "policy = observe"
    daemon_start
    wait_for 20 status_is '.devices[0].name == "nvme0n1"'

    allocate "$PGDATA/base/5/1" 20
    wait_for 20 status_is '.devices[0] | .writes.bytes >= 20 * 1048576 and .in_flight == 0'
    status_is '.devices[0].writes.bytes < 22 * 1048576 and .alerts == []'
    daemon_stop
    umount "$LAB/mnt"
}
