#!/usr/bin/env bats
# NVMe's native multipath, whose visible disk keeps no statistics before Linux 6.2.

load ../helpers

setup() {
    lab_open
}

has_two_paths() {
    (($(echo /dev/nvme?n1 /sys/block/nvme?c*n1 | grep -v '[?]' | wc -w) == 3))
}

@test "a namespace with two paths is measured by its paths, even without probes" {
    modprobe --dirname /kernel nvme
    wait_for 60 has_two_paths
    disk=$(echo /dev/nvme?n1) # it is named after the controller that came up first
    mkfs.ext4 -q -E nodiscard,lazy_itable_init=0,lazy_journal_init=0 "$disk"
    mount --mkdir "$disk" "$LAB/mnt"
    pretend_cluster "$LAB/mnt/data"
    daemon_configure "probes = off" "policy = observe"
    daemon_start
    wait_for 20 status_is ".devices[0].name == \"${disk#/dev/}\""

    allocate "$PGDATA/base/5/1" 20
    wait_for 20 status_is '.devices[0] | .writes.bytes >= 20 * 1048576 and .in_flight == 0'
    status_is '.devices[0].writes.bytes < 22 * 1048576 and .alerts == []'
    daemon_stop
    umount "$LAB/mnt"
}
