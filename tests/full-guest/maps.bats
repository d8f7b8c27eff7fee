#!/usr/bin/env bats
# The count of dirty pages, where it is hard to keep.

load ../helpers
load ../guest/probes

kernel_dirty_bytes() {
    awk '$1 == "nr_dirty" { print $2 * 4096 }' /proc/vmstat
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
    DISK_INODES=40000 watch ext4 observe
    python3 -c 'import os, sys
for number in range(35000):
    fd = os.open(f"{sys.argv[1]}/{number}", os.O_WRONLY | os.O_CREAT)
    os.write(fd, bytes(4096))
    os.close(fd)' "$PGDATA/base/5"
    wait_for 60 status_is '.clusters[0] | .unmapped_bytes > 0 and .dirty_bytes_basis == "lower_bound" and
        .dirty_bytes + .unmapped_bytes + .writeback.bytes == 35000 * 4096'
    (($(grep -c "maps were full" "$LAB/ckptd.log") == 1))
    contains "$(ctl status)" "maps had no room"

    daemon_configure "probes = on"
    ctl reload
    wait_for 400 status_is '.clusters[0] | .unmapped_bytes == 0 and .dirty_bytes_basis == "exact" and .dirty_bytes < 1e6'
    # A file gets its blocks only when it is written back.
    filefrag -v "$PGDATA"/base/5/{0,34999} >"$LAB/extents"
    run ! grep delalloc "$LAB/extents"
    daemon_stop
}
