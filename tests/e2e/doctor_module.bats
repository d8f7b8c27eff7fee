#!/usr/bin/env bats
# doctor, on what keeps the module from loading or from doing all of its work.

load module

setup() {
    open_module_lab
    need_block_device
    export CKPTCTL=$BUILD/sanitized/ckptctl
    daemon_configure "probes = off"
    daemon_start
}

# findings SUBJECT: prints those about it.
findings() {
    { ctl doctor --json || true; } | jq --arg subject "$1" '.findings | map(select(.subject == $subject))'
}

@test "the advice to add the module keeps the libraries that are listed, and can be pasted" {
    cluster_set "shared_preload_libraries = 'pg_stat_statements'"
    cluster_start
    wait_for 30 status_is '.clusters[0].checkpointer_pid != null'
    findings module >"$LAB/findings"
    json_is "map([.value, .file]) == [[\"pg_stat_statements,ckptd\", \"$PGDATA/postgresql.conf\"]]" \
        "$LAB/findings"

    cluster_set "$(jq --raw-output '.[0].fix | capture("^Set (?<line>.*) in /").line' "$LAB/findings")"
    cluster_stop
    cluster_start
    wait_for 30 status_is '.clusters[0].module == "attached"'
    [[ $(sql "SHOW shared_preload_libraries") == pg_stat_statements,ckptd ]]
}

@test "a sampler that has no slot is named, with the value that gives it one" {
    cluster_set "max_worker_processes = 1"
    cluster_start
    wait_for 30 status_is '.clusters[0].module == "attached"'
    findings max_worker_processes | json_is 'map([.level, .value]) == [["advice", "2"]]'

    cluster_set "max_worker_processes = 2"
    cluster_stop
    cluster_start
    wait_for 30 status_is '.clusters[0] | .module == "attached" and .waits != null'
    findings max_worker_processes | json_is '. == []'
}
