#!/usr/bin/env bats
# The count of dirty pages, where it is hard to keep.

load ../helpers
load ../guest/probes

kernel_dirty_bytes() {
    awk '$1 == "nr_dirty" { print $2 * 4096 }' /proc/vmstat
}

write_small_files() {
    python3 -c 'import os, sys
for number in range(35000):
    fd = os.open(f"{sys.argv[1]}/{number}", os.O_WRONLY | os.O_CREAT)
    os.write(fd, bytes(4096))
    os.close(fd)' "$PGDATA/base/5"
}

@test "on XFS, large folios are counted as the kernel counts them, and cleared whole" {
    watch xfs observe
    dd if=/dev/zero of="$PGDATA/base/5/1" bs=1M count=64 conv=fsync status=none
    disk_remount
    cat "$PGDATA/base/5/1" >/dev/null # reading ahead makes them
    sync
    dirty_pages "$PGDATA/base/5/1" 100 80 37
    kernel=$(kernel_dirty_bytes)
    ((kernel > 4 * 100 * 8192)) || fail "The kernel has made no large folios."
    wait_for 20 dirty_bytes_near "$kernel"
    echo "# 100 pages: the probes counted $(status '.clusters[0].dirty_bytes') bytes, the kernel $kernel" >&3
    sync "$PGDATA/base/5/1"
    wait_for 20 status_is '.clusters[0].dirty_bytes == 0'
}

@test "a backlog that overflows the first map is still counted" {
    watch ext4 observe
    dirty_pages "$PGDATA/base/5/1" 9000 32
    # The first map holds 8,192 chunks. The second may lose a few in a burst.
    wait_for 20 status_is '.clusters[0].dirty_bytes / 8192 | . > 8600 and . <= 9000'
    sync "$PGDATA/base/5/1"
    wait_for 20 status_is '.clusters[0].dirty_bytes == 0'
}

@test "when the map of files is full, ckptd says so, keeps the sum, and drains it all" {
    DISK_INODES=40000 disk_create 320
    pretend_cluster "$LAB/mnt/data"
    write_small_files
    sync
    daemon_configure "probes = on" "policy = observe"
    daemon_start
    write_small_files
    wait_for 60 status_is '.clusters[0] | .unmapped_bytes > 0 and .dirty_bytes_basis == "lower_bound" and
        .dirty_bytes + .unmapped_bytes + .writeback.bytes == 35000 * 4096'
    (($(grep -c "maps were full" "$LAB/ckptd.log") == 1))
    contains "$(ctl status)" "maps had no room"

    # The maps hold 128 MB of these 137.
    run -1 ctl check --backlog-warning 132MB
    holds "$(ctl metrics | awk '/^ckptd_backlog_bytes/ { print $NF }') > 132 * 2 ^ 20"

    daemon_configure "probes = on"
    ctl reload
    wait_for 400 status_is '.clusters[0] | .unmapped_bytes == 0 and .dirty_bytes_basis == "exact" and .dirty_bytes < 1e6'
    (($(kernel_dirty_bytes) < 10000000))
    daemon_stop
}

@test "new pages that nobody can drain are counted, and do not keep the drain from the rest" {
    watch ext4 adaptive
    allocate "$PGDATA/base/5/2" 8
    wait_for 60 status_is '.clusters[0].dirty_bytes_basis == "exact"'
    dirty_pages "$PGDATA/base/5/1" 4096 1
    dirty_pages "$PGDATA/base/5/2" 1024 1
    wait_for 60 status_is '.clusters[0] | .dirty_bytes == 4096 * 8192 and .writeback_bytes == 0'
    status_is '.clusters[0] | .drained_bytes < 10e6 and .dirtiest_files[0].dirty_bytes == 4096 * 8192'
    sync "$PGDATA/base/5/1"
    wait_for 20 status_is '.clusters[0].dirty_bytes == 0'
}

# The drain has to skip such a page, and the kernel raises no second event for it.
@test "a page that is dirtied again under writeback keeps its mark, and is drained" {
    watch ext4 adaptive
    allocate "$PGDATA/base/5/1" 16
    wait_for 60 status_is '.clusters[0].dirty_bytes_basis == "exact"'
    kill -s STOP "$(pid_of ckptd)"
    dirty_pages "$PGDATA/base/5/1" 128 1
    disk_model cloud latency_usec=15000000
    python3 -c 'import ctypes, os, sys
zero = ctypes.c_long(0)
sys.exit(ctypes.CDLL(None).sync_file_range(os.open(sys.argv[1], 0), zero, zero, 2))' "$PGDATA/base/5/1"
    disk_model instant
    spawn reader bash -c "while dd if=$DISK of=/dev/null bs=4k count=1 iflag=direct; do sleep 0.05; done"
    dirty_pages "$PGDATA/base/5/1" 2048 1
    kill -s CONT "$(pid_of ckptd)"
    wait_for 60 status_is '.clusters[0] | .drained_bytes > 15e6 and .writeback_bytes >= 1e6'

    wait_for 90 status_is '.clusters[0].writeback.bytes == (128 + 2048) * 8192'
}
