#!/usr/bin/env bats
# Traces that were recorded from a real daemon, run through today's core.

load ../helpers

setup() {
    lab_open
    export CKPTCTL=$BUILD/sanitized/ckptctl
}

# replayed NAME FILTER
replayed() {
    zcat "$LAB_TREE/tests/data/$1.trace.gz" | ctl replay --json - | tee /dev/stderr | json_is "$2"
}

@test "a checkpoint and then fio stall a volume of 80 requests a second" {
    replayed two-stalls '(.stalls | map(.verdict) == ["checkpoint", "other_process"] and last.process == "fio") and
        (.devices[0].capacity.iops | . > 64 and . < 96)'
}

@test "a trace that was cut short is replayed, and a damaged one is refused by line" {
    zcat "$LAB_TREE/tests/data/two-stalls.trace.gz" >"$LAB/whole"
    head -c 9000 "$LAB/whole" >"$LAB/cut"
    contains "$(ctl replay "$LAB/cut")" " steps in "
    sed '9s/"values":\[[0-9]*/"values":[-1/' "$LAB/whole" >"$LAB/damaged"
    refused "damaged:9: a value is missing or makes no sense" ctl replay "$LAB/damaged"
    refused "if it is compressed" ctl replay "$LAB_TREE/tests/data/two-stalls.trace.gz"
    refused "is empty" ctl replay /dev/null
    refused "No such file" ctl replay "$LAB/none"
}

@test "a paced checkpoint replays to the very leases that the daemon gave" {
    need_block_device
    cluster_copy "$TEST_TEMPLATE" "$LAB/data"
    cluster_preload_module
    quick_checkpoints
    daemon_configure "probes = off" "policy = fsync-pause" "fsync_pause = 40ms"
    CKPTD=$BUILD/sanitized/ckptd daemon_start
    spawn recorder "$CKPTCTL" --socket "$LAB/run/ckptd.sock" trace
    wait_for 20 grep -q '"step"' "$LAB/recorder.log"
    cluster_start
    wait_for 30 status_is '.clusters[0].module == "attached"'
    sql "CREATE TABLE t AS SELECT repeat('x', 1000) FROM generate_series(1, 3000)"
    checkpoint_spread
    wait_for 20 status_is '.clusters[0] | .phase == "idle" and .leases_deferred > 0'

    given=$(status '.clusters | map({name, leases_granted, leases_deferred}) | tojson')
    replays_alike() {
        ctl replay --json "$LAB/recorder.log" | json_is ".clusters == $given"
    }
    wait_for 20 replays_alike
    contains "$(ctl replay "$LAB/recorder.log")" " deferred"
    reap recorder
    sed -E '/^\{"report"/s/("values":\[[0-9]+),[0-9]+/\1,7/' "$LAB/recorder.log" >"$LAB/damaged"
    refused "a value is missing or makes no sense" ctl replay "$LAB/damaged"
    daemon_stop
}
