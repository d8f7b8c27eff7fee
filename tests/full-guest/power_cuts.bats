#!/usr/bin/env bats
# Power cuts, and a control for their check. The two filesystems share TEST_CUTS cuts.

load ../helpers
load power_cuts

: "${TEST_CUTS:=50}"

@test "on ext4, power cuts in paced checkpoints lose no commit and damage no page" {
    survives_cuts ext4 $(((TEST_CUTS + 1) / 2))
}

@test "on XFS, power cuts in paced checkpoints lose no commit and damage no page" {
    survives_cuts xfs $((TEST_CUTS / 2))
}

# cut_after_a_checkpoint IMAGE: sets COMMITS.
cut_after_a_checkpoint() {
    wait_for 120 has_acknowledged $(($(acknowledged) + 12))
    checkpoint_spread
    COMMITS=$(acknowledged)
    disk_model snapshot "$1"
}

@test "the same check fails if one table's fsync is skipped, or if a commit is missing" {
    small_cluster_on ext4
    cluster_preload_module
    cluster_set "checkpoint_flush_after = 0"
    cluster_start
    attach "policy = observe"
    start_ledger
    cut_after_a_checkpoint "$LAB/sound"
    sound=$COMMITS

    trace "$(checkpointer)" \
        --trace=fsync --trace-path="$(file_of wide)" --inject=fsync:retval=0
    cut_after_a_checkpoint "$LAB/skipped"
    reap strace
    grep -q INJECTED "$LAB/trace"
    stop_all

    cp --sparse=always "$LAB/sound" "$LAB/early"
    survives "$LAB/sound" "$sound"
    run ! survives "$LAB/skipped" "$COMMITS"
    contains "$output" "wrong rows in wide"
    cluster_use "$LAB/copy/data"
    discard_copy
    run ! survives "$LAB/early" "$COMMITS"
    contains "$output" "lost commits"
}
