#!/usr/bin/env bats
# The count of dirty pages, where it is hard to keep.

load ../helpers
load ../guest/probes

@test "a backlog that overflows the first map is still counted" {
    watch ext4 observe
    dirty_pages "$PGDATA/base/5/1" 9000 32
    # The first map holds 8,192 chunks. The second may lose a few in a burst.
    wait_for 20 status_is '.clusters[0].dirty_bytes / 8192 | . > 8600 and . <= 9000'
    sync "$PGDATA/base/5/1"
    wait_for 20 status_is '.clusters[0].dirty_bytes == 0'
}
