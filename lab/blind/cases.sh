# shellcheck shell=bash
# Thirty stalls, model-labelled without sight of how ckptd decides. `run` has the helpers.
#
# prepare_NN, if there is one, runs on the instant disk before the daemon starts. case_NN_* causes
# the stall and returns when it should end. MODEL is the case's disk.

# number, policy, right verdict (a+b: both at once), disk
# shellcheck disable=SC2034 # read by run
CASES=(
    "01 observe  reads                    cloud iops=650 bytes_per_second=140000000 latency_usec=900"
    "02 adaptive standby                  ssd iops=30000 bytes_per_second=600000000"
    "03 observe  checkpoint               volatile bytes_per_second=24000000 seek_usec=2500"
    "04 adaptive bulk_load+lock           cloud iops=4000 bytes_per_second=33000000"
    "05 observe  other_process            ssd iops=7000 bytes_per_second=28000000 slowdown=2"
    "06 adaptive device                   raid bytes_per_second=180000000 seek_usec=3000 cache_bytes=33554432"
    "07 observe  flusher                  cloud iops=2500 bytes_per_second=32000000"
    "08 adaptive overload                 cloud iops=3000 bytes_per_second=4500000"
    "09 observe  backup                   ssd iops=9000 bytes_per_second=45000000 slowdown=2"
    "10 observe  reads+other_process      cloud iops=700 bytes_per_second=90000000"
    "11 adaptive lock                     raid bytes_per_second=240000000 seek_usec=2000"
    "12 observe  wal_segment              cloud iops=6000 bytes_per_second=17000000 latency_usec=300"
    "13 adaptive bulk_load                volatile bytes_per_second=38000000 seek_usec=3000"
    "14 observe  checkpoint               cloud iops=3500 bytes_per_second=27000000"
    "15 observe  flusher+standby          ssd iops=8000 bytes_per_second=24000000 slowdown=2"
    "16 adaptive other_process            volatile bytes_per_second=30000000 seek_usec=2000"
    "17 observe  throttling               ssd iops=1800 bytes_per_second=200000000 slowdown=1"
    "18 adaptive backup                   cloud iops=2000 bytes_per_second=22000000 latency_usec=800"
    "19 observe  device                   ssd iops=18000 bytes_per_second=420000000"
    "20 observe  checkpoint+other_process cloud iops=600 bytes_per_second=120000000"
    "21 adaptive reads                    raid bytes_per_second=120000000 seek_usec=7000"
    "22 observe  lock                     ssd iops=40000 bytes_per_second=800000000"
    "23 observe  flusher                  raid bytes_per_second=26000000 seek_usec=6000 cache_bytes=6291456"
    "24 adaptive device+lock              cloud iops=6000 bytes_per_second=250000000"
    "25 observe  overload                 volatile bytes_per_second=4000000 seek_usec=800"
    "26 adaptive other_process            raid bytes_per_second=32000000 seek_usec=3000 cache_bytes=10485760"
    "27 observe  bulk_load+backup         cloud iops=4000 bytes_per_second=36000000"
    "28 observe  standby                  volatile bytes_per_second=400000000 seek_usec=200"
    "29 observe  checkpoint               raid bytes_per_second=30000000 seek_usec=4500 cache_bytes=4194304"
    "30 adaptive bulk_load                ssd iops=12000 bytes_per_second=40000000 slowdown=2"
)

# One query, whose prefetching fills the disk's queue.
prepare_01() { evict_archive; }
case_01_report_prefetches() {
    prefetching_report 256
    sleep 4
}

# The replica still receives and flushes, but commits wait for its replay. The scans are a decoy.
prepare_02() {
    start_replica
    set_settings "synchronous_commit = remote_apply"
    evict_archive
}
case_02_replay_paused() {
    PGPORT=5433 sql "SELECT pg_wal_replay_pause()"
    clients 1 3 '\set part random(1, 8)' "SELECT max(tag + 0) FROM archive WHERE part = :part"
    sleep 3.4
    PGPORT=5433 sql "SELECT pg_wal_replay_resume()"
    sleep 0.2
}

# Most of the pages have left the buffers, so the checkpoint is one fsync after another.
prepare_03() {
    local tenant statements=()
    for tenant in {1..40}; do
        statements+=("CREATE TABLE scratch.tenant_$tenant AS
            SELECT id, repeat('x', 900) AS body FROM generate_series(1, 3000) id")
    done
    sql "${statements[@]}" "SELECT pg_prewarm('pgbench_accounts')"
}
case_03_fsync_for_each_tenant() {
    query CHECKPOINT
    sleep 4.5
}

# The traffic waits behind the rewrite's WAL, and as many readers for its lock.
prepare_04() {
    fill_table orders 190000
    settle
}
case_04_key_widened_to_bigint() {
    query "ALTER TABLE scratch.orders ALTER id TYPE bigint"
    sleep 0.2
    clients 8 100 "SELECT id FROM scratch.orders LIMIT 1"
    sleep 4
}

prepare_05() {
    start_neighbour "shared_buffers = 256MB" "checkpoint_flush_after = 0" "bgwriter_lru_maxpages = 0"
    PGPORT=5433 sql "CREATE TABLE events AS SELECT repeat('x', 900) FROM generate_series(1, 130000)"
}
case_05_neighbour_checkpoints() {
    job "$PG_BIN/psql" --no-psqlrc --port=5433 --command=CHECKPOINT
    sleep 4.5
}

# The controller turns its cache off, and every write then waits for a degraded array.
case_06_cache_battery_fails() {
    disk_model raid bytes_per_second=40000000 seek_usec=70000 cache_bytes=4096
    sleep 4
}

# The cursor's rows lie in a temporary file, which nothing would ever fsync.
prepare_07() {
    query "DECLARE export CURSOR WITH HOLD FOR SELECT * FROM archive" "SELECT pg_sleep(40)"
    wait_for 20 is_any_session "wait_event = 'PgSleep'"
}
case_07_held_cursor_written_back() {
    job sync --file-system "$PGDATA"
    sleep 4
}

# The same transactions at the same rate, but a release makes each of them keep a 50 kB document.
prepare_08() {
    sql "CREATE TABLE scratch.audit (document text)" \
        "ALTER TABLE scratch.audit ALTER document SET STORAGE EXTERNAL"
}
case_08_auditing_switched_on() {
    add_trigger "INSERT INTO scratch.audit VALUES (repeat(NEW.aid::text, 8500))"
    sleep 4.5
}

# From a warm cache and with little to checkpoint, so that the harm is in syncing the copy.
prepare_09() { vmtouch -q -t "$PGDATA/base"; }
case_09_base_backup_to_same_disk() {
    job "$PG_BIN/pg_basebackup" --format=tar --pgdata="$JUNK/base" --checkpoint=fast --wal-method=none \
        --no-manifest
    sleep 5.5
}

# Each keeps some fifty requests queued.
prepare_10() { evict_archive; }
case_10_report_and_virtual_machine() {
    foreign_io --name=guest --rw=randwrite --bs=16k --iodepth=48
    prefetching_report 56
    sleep 4.2
}

# No session holds the lock: the coordinator died between the two phases.
case_11_orphaned_prepared_transaction() {
    sql BEGIN "LOCK pgbench_history IN SHARE MODE" "PREPARE TRANSACTION 'closing'"
    sleep 3.3
    sql "ROLLBACK PREPARED 'closing'"
}

# The disk takes this WAL with ease, until each segment must first be written as zeros.
prepare_12() {
    set_settings "wal_recycle = off"
    sql "SELECT pg_switch_wal()" "SELECT pg_logical_emit_message(true, 'pad', repeat('x', 6000000))"
    take_future_segments
}
case_12_recycling_switched_off() {
    clients 3 150 "SELECT pg_logical_emit_message(true, 'outbox', repeat('x', 42000))"
    sleep 6.3
}

# This strategy copies through the WAL, and asks for no checkpoint.
prepare_13() {
    sql "CREATE DATABASE staging"
    PGDATABASE=staging sql "CREATE TABLE fixtures AS
        SELECT repeat('x', 900) FROM generate_series(1, 200000)"
    settle
}
case_13_database_cloned() {
    query "CREATE DATABASE preview TEMPLATE staging STRATEGY wal_log"
    sleep 4
}

# The script never gets as far as its snapshot: one fsync has the whole table to write.
prepare_14() {
    set_settings "checkpoint_flush_after = 0"
    dirty_accounts 50
}
case_14_checkpoint_before_snapshot() {
    query "SELECT pg_backup_start('snapshot', true)"
    sleep 4.3
}

# The traffic commits locally and waits for the disk. Only the payments wait for the standby.
prepare_15() {
    start_standbys "FIRST 1 (north)" north
    set_settings "synchronous_commit = local"
    sql "CREATE TABLE scratch.payments (amount int)"
    fill_table workspace 170000 UNLOGGED
}
case_15_writeback_and_hung_standby() {
    kill -s STOP "$(pid_of standby-north)"
    clients 8 200 "SET synchronous_commit = on;" "INSERT INTO scratch.payments VALUES (1)"
    sleep 0.2
    job sync --file-system "$PGDATA"
    sleep 4.3
    kill -s CONT "$(pid_of standby-north)"
}

# Each file has a short-lived process of its own. The spread checkpoint is a decoy that barely writes.
case_16_packages_unpacked() {
    local file
    query "SELECT pg_backup_start('decoy', false)"
    for file in {1..13}; do
        dd if=/dev/zero of="$JUNK/library.$file" bs=64k count=140 conv=fsync status=none
    done
}

# The server's own scattered pages are far over the new limit, and drain slowly.
prepare_17() {
    dirty_accounts 110
    sql "SELECT count(pg_prewarm(inhrelid)) FROM pg_inherits WHERE inhparent = 'archive'::regclass"
}
case_17_dirty_limit_lowered() {
    local seen=0 _
    disk_limit_dirty $((4 << 20))
    for _ in {1..8}; do
        sleep 0.45
        if is_server_throttled; then seen=$((seen + 1)); fi
    done
    ((seen >= 4)) || fail "The server was throttled in only $seen of 8 samples."
}

# The repository is in memory, so it only reads, and not through the server.
prepare_18() {
    pgbackrest stanza-create --no-online "${BACKREST[@]}"
    evict_archive
}
case_18_pgbackrest_reads_cold_files() {
    job pgbackrest backup --no-online --force --type=full --process-max=4 --compress-type=none \
        --exclude=pg_wal/ "${BACKREST[@]}"
    sleep 4.3
}

# The copy is a decoy, held to a hundredth of what the disk gives.
case_19_firmware_hiccups() {
    foreign_io --name=shipper --rw=read --bs=128k --rate=4m
    disk_model "$MODEL pause_usec=650000 pause_every_usec=120000"
    sleep 4.5
}

# The checkpoint's writes and the broker's get about half of the requests each.
prepare_20() { dirty_accounts 170; }
case_20_checkpoint_and_message_broker() {
    query CHECKPOINT
    sleep 0.2
    foreign_io --name=broker --rw=randwrite --bs=64k --iodepth=48
    sleep 4.3
}

# Each transaction looks up a few old rows, which cost nothing while they were cached.
prepare_21() {
    vmtouch -q -t "$PGDATA/base"
    add_trigger "PERFORM max(body) FROM archive
        WHERE ctid = (SELECT format(''(%s,1)'', NEW.aid % 2700)::tid)"
}
case_21_page_cache_lost() {
    drop_archive_from_page_cache
    sleep 4
}

# One row in sixteen is held, so the sessions are caught one by one. The log is a decoy.
case_22_batch_waits_for_its_client() {
    foreign_io --name=logger --rw=write --bs=64k --rate=15m
    idle_in_transaction "SELECT count(*) FROM (SELECT FROM pgbench_accounts WHERE aid <= 62000 FOR UPDATE) a"
    sleep 4.6
}

# The vacuum ended before the daemon began, and left its pages to the kernel.
prepare_23() {
    fill_table sessions 130000
    sql "DELETE FROM scratch.sessions WHERE id % 14 = 0"
    settle
    sql "VACUUM (FREEZE) scratch.sessions"
}
case_23_vacuumed_pages_written_back() {
    job sync --file-system "$PGDATA"
    sleep 4
}

# The volume grows slower by the second. The workers commit nothing, and their leader is idle.
case_24_failing_path_and_stuck_leader() {
    local msec
    idle_in_transaction "SELECT pg_advisory_xact_lock(7)"
    sleep 0.2
    clients 8 150 "SELECT pg_advisory_xact_lock_shared(7)"
    for msec in 90 160 280 450; do
        disk_model "$MODEL latency_usec=${msec}000"
        sleep 1
    done
}

# Random keys: each one-row insert logs a whole page of each of four indexes.
prepare_25() {
    local column
    sql "CREATE TABLE scratch.tokens AS SELECT md5('a' || i)::uuid a, md5('b' || i)::uuid b,
        md5('c' || i)::uuid c, md5('d' || i)::uuid d FROM generate_series(1, 250000) i"
    for column in a b c d; do
        sql "CREATE INDEX ON scratch.tokens ($column) WITH (fillfactor = 70)"
    done
    settle
}
case_25_rush_of_sign_ups() {
    clients 32 450 "INSERT INTO scratch.tokens
        VALUES (gen_random_uuid(), gen_random_uuid(), gen_random_uuid(), gen_random_uuid())"
    sleep 4
}

# The kernel does the writing, but of a file that is not the cluster's, and whose writer is gone.
case_26_core_dump_written_back() {
    dd if=/dev/zero of="$JUNK/core" bs=1M count=190 status=none
    job sync --file-system "$JUNK"
    sleep 4.3
}

# The dump's reads and the backfill's WAL get about half of the bandwidth each.
prepare_27() {
    fill_table customers 90000
    settle
    evict_archive
}
case_27_backfill_during_dump() {
    job "$PG_BIN/pg_dump" --no-sync --table='archive_*' --file="$LAB_SCRATCH/dump"
    sleep 0.2
    query "UPDATE scratch.customers SET body = upper(body)"
    sleep 4.5
}

# Both must answer, and one of them does so only a few times a second.
prepare_28() { start_standbys "ANY 2 (north, south)" north south; }
case_28_one_of_a_quorum_lags() {
    local south _
    south=$(pid_of standby-south)
    for _ in {1..14}; do
        kill -s STOP "$south"
        sleep 0.27
        kill -s CONT "$south"
        sleep 0.005
    done
}

# A spread checkpoint, but over only three seconds, which is more than the arm can keep up with.
prepare_29() {
    set_settings "checkpoint_timeout = '30s'" "checkpoint_completion_target = 0.1"
    dirty_accounts 150
}
case_29_checkpoint_barely_spread() {
    query "SELECT pg_backup_start('spread', false)"
    sleep 5
}

# The file is in memory, so only the server's own writes reach the disk.
prepare_30() {
    sql "CREATE TABLE scratch.feed (id int, body text)" \
        "\\copy (SELECT id, repeat('x', 900) FROM generate_series(1, 230000) id) TO '$LAB_SCRATCH/feed'"
}
case_30_feed_copied_in() {
    query "\\copy scratch.feed FROM '$LAB_SCRATCH/feed'"
    sleep 4.3
}
