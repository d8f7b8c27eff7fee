#!/usr/bin/env bats
# The check that `make lint` makes of the include graph, on a copy of the sources.

load ../helpers

setup() {
    lab_open
    tar -C "$LAB_TREE" -cf - base bpf core daemon pg protocol tools | tar -C "$LAB" -xf -
}

# rejects FILE HEADER TEXT
rejects() {
    echo "#include \"$2\"" >>"$LAB/$1"
    run -1 "$LAB_TREE/scripts/check-layers" "$LAB"
    contains "$output" "$3"
    sed -i '$d' "$LAB/$1"
}

@test "the layers' check passes the sources, and fails a step backwards, a cycle or a stray folder" {
    "$LAB_TREE/scripts/check-layers" "$LAB"
    rejects daemon/pacing/step.c daemon/manager.h "daemon/pacing/ may not use daemon/manager.h"
    rejects tools/ckptctl/main.c daemon/host/log.h "tools/ckptctl/ may not use daemon/host/log.h"
    rejects pg/hooks.c ../base/clock.h "pg/ may not use base/clock.h"
    rejects daemon/pacing/drain.c step.h "these modules include each other: daemon/pacing/"
    mkdir "$LAB/daemon/misc"
    rejects daemon/misc/util.c stdio.h "its folder has no place"
}
