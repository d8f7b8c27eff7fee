#!/usr/bin/env bats
# Traces that were recorded from a real daemon, run through today's core.

load ../helpers

setup() {
    lab_open
    export CKPTCTL=$BUILD/sanitized/ckptctl
}

# replayed NAME FILTER
replayed() {
    zcat "$LAB_TREE/tests/data/$1.trace.gz" | ctl replay --json - | tee /dev/stderr | jq --exit-status "$2"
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
