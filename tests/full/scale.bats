#!/usr/bin/env bats
# A very large cluster, without probes. lab/bench/scale has its start-up time and its memory.

load ../helpers

setup() {
    lab_open
    need_block_device
}

@test "among 100,000 files and 10 TB of sparse segments, one that is written is drained" {
    need_dirty_pages
    pretend_cluster "$LAB/data"
    (cd "$PGDATA/base/5" && seq 1 10000 | xargs truncate --size=1G &&
        seq 10001 100000 | xargs truncate --size=8K)
    allocate "$PGDATA/base/5/9999" 64
    daemon_configure "probes = off"
    daemon_start
    # Dirtied again and again, in case the kernel gets there first.
    has_drained() {
        dirty_pages "$PGDATA/base/5/9999" 500 16
        grep -q '/9999>, [1-9][0-9]*, [0-9]*, SYNC_FILE_RANGE_WRITE' "$LAB/trace"
    }
    trace "$(pid_of ckptd)" --trace=sync_file_range --trace-path="$PGDATA/base/5/9999"
    wait_for 600 has_drained
    reap strace
    wait_for 600 status_is '.alerts == [] and (.clusters[0] | .drained_bytes > 0 and .dirty_bytes == 0)'
    daemon_stop
}
