#!/usr/bin/env bats
# doctor, on a real server whose settings are wrong.

load module

setup() {
    open_module_lab
    need_block_device
    export CKPTCTL=$BUILD/sanitized/ckptctl
    daemon_configure "probes = off"
}

start() {
    daemon_start
    cluster_start
    wait_for 30 status_is '.clusters[0].module == "attached"'
}

# finds SUBJECT FILTER: some finding about that satisfies it.
finds() {
    ctl doctor --json >"$LAB/findings" || true
    json_is --arg subject "$1" "[.findings[] | select(.subject == \$subject)] | any($2)" "$LAB/findings" ||
        fail "$(jq '.findings[] | select(.cluster)' "$LAB/findings")"
}

change() {
    sql "ALTER SYSTEM SET $1 = '$2'" "SELECT FROM pg_reload_conf()"
}

@test "checkpoints that were too frequent are a problem with a value, however many calm ones follow" {
    cluster_set "max_wal_size = 48MB" "min_wal_size = 32MB"
    start
    by_wal() {
        dirty_buffers 40000
        status_is '.clusters[0].checkpoint_counts | any(.cause == "wal" and .count >= 3)'
    }
    wait_for 90 by_wal
    server_said 'checkpoints are occurring too frequently'
    for _ in {1..12}; do sql "INSERT INTO t VALUES ('')" CHECKPOINT; done
    finds max_wal_size ".level == \"problem\" and .value == \"1GB\" and .file == \"$PGDATA/postgresql.conf\""

    change max_wal_size 1GB
    finds max_wal_size '.level == "ok"'
}

@test "a value with which the server would not start is a problem, in the server's words" {
    start
    cluster_set "max_wal_size = 4 gigs"
    finds configuration '.level == "problem" and (.message | contains("syntax error") and contains("gigs"))'
    run -1 ctl doctor
}

@test "the running value counts, and a reload that is pending is named" {
    cluster_set "fsync = off"
    start
    cluster_set "fsync = on"
    finds fsync '.level == "problem" and (.fix | contains("The files say on"))'
    finds fsync '.message | contains("running with fsync = off") and contains("A reload is pending")'
    sql "SELECT FROM pg_reload_conf()"
    is_on() { [[ $(sql "SHOW fsync") == on ]]; }
    wait_for 30 is_on
    run -1 finds fsync true
}

@test "a fix goes where the setting is made now" {
    start
    change full_page_writes off
    finds full_page_writes '.level == "problem" and (.fix | startswith("Run ALTER SYSTEM SET full_page_writes"))'
    finds bgwriter_lru_maxpages '.value == "100" and (.fix | contains("postgresql.conf, line"))'
    as_postgres touch "$PGDATA/patroni.dynamic.json"
    finds bgwriter_lru_maxpages '.fix | contains("patronictl edit-config -p bgwriter_lru_maxpages=100")'
}

@test "WAL that is mostly page images gets advice on compression and on the interval" {
    cluster_set "checkpoint_timeout = 5min"
    start
    run -1 finds wal_compression true
    sql "CREATE TABLE t AS SELECT repeat('x', 1000) FROM generate_series(1, 50000)" "VACUUM FULL t" \
        "VACUUM FULL t"
    wait_for 30 finds wal_compression '.value == "lz4" or .value == "on"' 2>/dev/null
    finds checkpoint_timeout '.value == "15min"'
}

@test "check is critical for a stopped cluster that it is asked about" {
    start
    wait_for 30 status_is '.clusters[0].checkpointer_pid != null'
    run -0 ctl check --cluster lab
    cluster_stop
    wait_for 30 status_is '.clusters[0].checkpointer_pid == null'
    run -2 ctl check --cluster lab
    contains "$output" "CRITICAL - lab is not running"
}

@test "a reload logs each change, with the old value and the new" {
    daemon_start
    daemon_configure "probes = off" "policy = observe" "max_rate = 64MB"
    ctl reload
    grep -q 'policy of cluster "lab" has changed from adaptive to observe' "$LAB/ckptd.log"
    grep -q 'max_rate has changed from none to 64MB' "$LAB/ckptd.log"
    (($(grep -c 'has changed from' "$LAB/ckptd.log") == 3))
}
