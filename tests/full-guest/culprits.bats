#!/usr/bin/env bats
# Stalls whose verdict has to name who caused them, each caused for real. The server has the module.

load ../helpers
load faults
load causes

setup() {
    lab_open
    serve_commits module
}

teardown() {
    restore_writeback
    mend_and_close
}

# watch_on MODEL [POLICY [TARGET]]: a daemon that had seen the disk answer at once would rightly
# say that it has slowed.
watch_on() {
    disk_model "$1"
    daemon_configure "probes = on" "policy = ${2:-observe}" "commit_latency_target = ${3:-100ms}"
    daemon_start
    wait_for 60 status_is '.clusters[0].waits != null'
}

longest_is() {
    json_is "max_by(.waited_usec) | $1" "$LAB/stalls" || fail "$(cat "$LAB/stalls")"
}

stalls_say() {
    contains "$(ctl stalls | tr -s ' \n' ' ')" "$1"
}

@test "sessions that queue behind a fast checkpoint are a stall, although no one flush is slow" {
    sql "CREATE TABLE sparse WITH (fillfactor = 10) AS
        SELECT i, repeat('x', 500) FROM generate_series(1, 6000) i" "VACUUM sparse" CHECKPOINT \
        "UPDATE sparse SET i = i WHERE i % 2 = 0"
    spawn crowd "$PG_BIN/pgbench" --no-vacuum --client=16 --rate=30 --time=600 --file="$LAB/commit.sql"
    disk_without_wbt
    watch_on "cloud iops=220" observe 800ms # so a full queue takes 600 ms
    trial_begin
    sql CHECKPOINT
    trial_end
    longest_is '.verdict == "checkpoint" and .who.backend_type == "checkpointer" and
        .waits.wal.sessions > 4 and .waited_usec > 2 * .slow_usec'
}

@test "a checkpoint's fsync of what was dirty before the daemon started is the checkpoint's" {
    sql "CREATE TABLE early AS SELECT repeat('x', 1000) FROM generate_series(1, 25000)" \
        "SELECT count(*) FROM wide" "SELECT count(*) FROM wide WHERE id > 0" >/dev/null
    watch_on "$VOLUME"
    trial_begin
    sql CHECKPOINT
    trial_end
    longest_is '.verdict == "checkpoint" and .shares.checkpoint > 0.8'
}

@test "the cluster's own bulk load is named by backend and relation, and the remedy is not a policy" {
    watch_on "$VOLUME" adaptive
    trial_begin
    loader=$(sql "SELECT pg_backend_pid()" "CREATE TABLE loaded AS
        SELECT repeat('x', 1000) FROM generate_series(1, 30000)")
    trial_end
    longest_is ".verdict == \"bulk_load\" and (.who | .pid == $loader and
        .backend_type == \"client backend\" and .relation == \"public.loaded in database postgres\")"
    stalls_say "Raise max_wal_size"
}

@test "a base backup onto the same disk is named, with the way to limit it" {
    watch_on "$VOLUME" adaptive
    install -d -o postgres "$LAB/mnt/backups"
    trial_begin
    as_postgres "$PG_BIN/pg_basebackup" --pgdata="$LAB/mnt/backups/1" --checkpoint=fast --format=tar
    trial_end
    longest_is '.verdict == "backup" and .who.name == "pg_basebackup"'
    stalls_say "--max-rate"
}

@test "a dump's reads beside a query's are shown as mixed, and a migration that it holds up as a lock" {
    for table in dumped queried; do
        sql "CREATE TABLE $table AS SELECT repeat('x', 1000) FROM generate_series(1, 20000)" \
            "VACUUM FREEZE $table" CHECKPOINT
    done
    watch_on "cloud iops=80 bytes_per_second=1000000"
    for row in "reads TABLE queried" "lock ALTER TABLE dumped ADD n int"; do
        vmtouch -q -e "$PGDATA/$(sql "SELECT pg_relation_filepath('dumped')")"* \
            "$PGDATA/$(sql "SELECT pg_relation_filepath('queried')")"*
        disk_model "cloud iops=80 bytes_per_second=1000000"
        trial_begin
        spawn dump "$PG_BIN/pg_dump" --table=dumped --no-sync --file=/dev/null
        wait_for 60 is_dumping
        spawn statement sql "${row#* }"
        ticks_pass 12
        trial_end
        longest_is "[., .also] | (map(.verdict) | sort) == [\"backup\", \"${row%% *}\"]"
        reap statement
        reap dump
    done
    longest_is '[., .also] | all(.who.name == "pg_dump")'
}

is_dumping() {
    [[ $(sql "SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'COPY%'") == 1 ]]
}

@test "an unwatched cluster is named by directory, process and type, also the second time" {
    (cluster_copy "$TEST_TEMPLATE" "$LAB/mnt/other")
    cluster_spawn other "$LAB/mnt/other" 5433
    PGPORT=5433 sql "CREATE TABLE o WITH (fillfactor = 10) AS
        SELECT i, repeat('x', 500) FROM generate_series(1, 2400) i" CHECKPOINT
    watch_on "$RAID"
    for _ in 1 2; do
        disk_model "$RAID"
        PGPORT=5433 sql "UPDATE o SET i = i WHERE i % 4 = 0"
        trial_begin
        PGPORT=5433 sql CHECKPOINT
        trial_end
        longest_is ".verdict == \"other_process\" and (.who | .data_directory == \"$LAB/mnt/other\" and
            .pid == $(PGPORT=5433 checkpointer) and .backend_type == \"checkpointer\")"
    done
    stalls_say "another cluster's I/O ($LAB/mnt/other)"
    reap other QUIT
}

@test "while observing an unmeasured disk, a checkpoint and the flusher together are what pacing would remove" {
    watch_on instant
    leave_pages_dirty
    sql "TRUNCATE small" "INSERT INTO small SELECT 0, repeat('x', 500) FROM generate_series(1, 400)"
    status_is '.devices[0].capacity == null'
    disk_model "$VOLUME"
    trial_begin
    hurry_flusher
    sql CHECKPOINT
    restore_writeback
    trial_end
    longest_is '.verdict == "checkpoint" or .verdict == "flusher"'
    stalls_say "Set policy = adaptive"
    forecasts() { ctl report --json | json_is '.clusters[0].forecast.with_module.least > 0.5'; }
    wait_for 30 forecasts
    ctl report >"$LAB/report"
    run -1 grep -e '<b>No\.' -e 'cannot cure' "$LAB/report"
}

@test "the backlog is shown by table, in ckptctl files and in SQL" {
    cluster_stop
    cluster_start_with_extension
    watch_on instant
    leave_pages_dirty
    names() { ctl files --json | json_is '.clusters[0].dirtiest_files[0].relation == "public.wide in database postgres"'; }
    wait_for 30 names
    sql "CREATE EXTENSION ckptd"
    [[ $(sql "SELECT relation FROM ckptd.backlog ORDER BY dirty_bytes DESC LIMIT 1") == wide ]]
}
