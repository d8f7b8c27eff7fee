# shellcheck shell=bash
# Thirty stalls, model-labelled without sight of how ckptd decides. `run` has the helpers.
#
# prepare_NN, if there is one, runs on the instant disk before the daemon starts. case_NN_* causes
# the stall and returns when it should end. MODEL is the case's disk.

# number, policy, right verdict (a+b: both at once), disk
# shellcheck disable=SC2034 # read by run
CASES=(
    "01 observe  checkpoint               cloud iops=500 bytes_per_second=60000000"
    "02 adaptive lock                     ssd iops=30000 bytes_per_second=400000000"
    "03 observe  bulk_load                raid bytes_per_second=30000000 seek_usec=3000"
    "04 adaptive other_process            ssd iops=1000 spare_bytes=16000000 slowdown=5"
    "05 observe  reads                    cloud iops=700 latency_usec=900"
    "06 observe  flusher                  cloud iops=2000 bytes_per_second=32000000"
    "07 adaptive device                   raid bytes_per_second=150000000 cache_bytes=33554432"
    "08 observe  lock+bulk_load           volatile bytes_per_second=35000000 seek_usec=1000"
    "09 observe  backup                   raid bytes_per_second=70000000 seek_usec=2000"
    "10 adaptive standby                  cloud iops=6000 bytes_per_second=250000000"
    "11 observe  wal_segment              cloud iops=1500 bytes_per_second=10000000"
    "12 observe  checkpoint+other_process cloud iops=600 bytes_per_second=90000000"
    "13 adaptive overload                 cloud iops=400 bytes_per_second=3500000"
    "14 observe  other_process            raid bytes_per_second=32000000 cache_bytes=8388608"
    "15 adaptive bulk_load                ssd iops=8000 bytes_per_second=40000000 slowdown=4"
    "16 observe  unknown                  raid bytes_per_second=120000000 seek_usec=4000"
    "17 adaptive reads+other_process      ssd iops=800 bytes_per_second=150000000 slowdown=2"
    "18 observe  checkpoint               raid bytes_per_second=35000000 seek_usec=4000 cache_bytes=8388608"
    "19 observe  throttling               raid bytes_per_second=28000000 cache_bytes=8388608"
    "20 adaptive backup                   cloud iops=2500 bytes_per_second=35000000"
    "21 observe  device+lock              ssd iops=12000"
    "22 observe  flusher                  volatile bytes_per_second=40000000 seek_usec=3000 cache_bytes=16777216"
    "23 adaptive lock                     volatile bytes_per_second=180000000 seek_usec=2000"
    "24 observe  standby+checkpoint       cloud iops=450 latency_usec=1000"
    "25 adaptive reads                    ssd iops=5000 bytes_per_second=40000000 slowdown=3"
    "26 observe  other_process            volatile bytes_per_second=45000000 cache_bytes=33554432"
    "27 observe  bulk_load+backup         cloud iops=3500 bytes_per_second=30000000"
    "28 observe  device                   cloud iops=4000 bytes_per_second=160000000"
    "29 observe  bulk_load                volatile bytes_per_second=28000000 seek_usec=800 cache_bytes=25165824"
    "30 observe  flusher+other_process    raid bytes_per_second=60000000 seek_usec=2500"
)

prepare_01() { dirty_accounts 165; }
case_01_scattered_checkpoint() {
    query CHECKPOINT
    sleep 4
}

# The log shipper is a decoy: the disk has room for twenty of it.
case_02_migration_behind_report() {
    foreign_io --name=shipper --rw=write --bs=128k --iodepth=1 --rate=20m
    query BEGIN "SELECT abalance FROM pgbench_accounts WHERE aid = 1" "SELECT pg_sleep(15)" END
    sleep 0.4
    query BEGIN "ALTER TABLE pgbench_accounts ADD COLUMN note text" ROLLBACK
    sleep 3.2
}

case_03_copy() {
    copy_events
    sleep 4
}

case_04_random_writer() {
    foreign_io --name=keystore --rw=randwrite --bs=16k --iodepth=64
    sleep 4
}

prepare_05() { evict_archive; }
case_05_bitmap_scan() {
    search_archive 100
    sleep 4
}

prepare_06() { leave_dirty_table; }
case_06_old_table_written_back() {
    job sync --file-system "$PGDATA"
    sleep 4
}

case_07_controller_hangs() {
    disk_model "$MODEL pause_usec=700000 pause_every_usec=200000"
    sleep 4
}

# The lock has nothing to do with the load, and holds up other sessions than the disk does.
case_08_load_and_forgotten_transaction() {
    count_visits
    idle_in_transaction "UPDATE visits SET n = n + 1"
    query "CREATE TABLE scratch.history AS SELECT * FROM pgbench_accounts, generate_series(1, 2) year"
    sleep 4
}

# From a warm cache, so that the copy is soon over and its final sync does the harm.
prepare_09() { vmtouch -q -t "$PGDATA/base"; }
case_09_base_backup_to_same_disk() {
    job "$PG_BIN/pg_basebackup" --pgdata="$JUNK/backup" --checkpoint=fast --wal-method=none
    sleep 5.5
}

prepare_10() { start_standby; }
case_10_standby_hangs() {
    kill -s STOP "$(pid_of standby)"
    sleep 3
    kill -s CONT "$(pid_of standby)"
}

# The padding puts the first missing segment just beyond the calm seconds.
prepare_11() {
    sql "CREATE TABLE scratch.documents (body text)" \
        "ALTER TABLE scratch.documents ALTER body SET STORAGE EXTERNAL" "SELECT pg_switch_wal()" \
        "SELECT pg_logical_emit_message(true, 'pad', repeat('x', 5000000))"
    take_future_segments
}
case_11_no_segments_left() {
    clients 4 150 "INSERT INTO scratch.documents VALUES (repeat('x', 18000))"
    sleep 5
}

prepare_12() { dirty_accounts 220; }
case_12_checkpoint_and_indexer() {
    foreign_io --name=indexer --rw=randwrite --bs=8k --iodepth=48
    query CHECKPOINT
    sleep 4
}

case_13_rush_hour() {
    job "${TRAFFIC[@]}" --client=64 --rate=1200 --time=20
    sleep 4.5
}

prepare_14() {
    (
        cluster_create "$JUNK/neighbour"
        cluster_set "shared_buffers = 192MB" "autovacuum = off"
    )
    cluster_spawn neighbour "$JUNK/neighbour" 5433
    # Nearly empty pages make many dirty buffers with little WAL.
    PGPORT=5433 sql "CREATE TABLE orders (id int, body text) WITH (fillfactor = 20)" \
        "INSERT INTO orders SELECT i, repeat('x', 200) FROM generate_series(1, 110000) i"
}
case_14_neighbour_checkpoints() {
    PGPORT=5433 query CHECKPOINT
    sleep 4
}

prepare_15() { vmtouch -q -t "$PGDATA/base"; }
case_15_vacuum_full() {
    query "VACUUM FULL archive"
    sleep 4
}

# Milliseconds were taken for microseconds. The disk is idle while the commits sleep.
case_16_commit_delay() {
    set_settings "commit_siblings = 0" "commit_delay = 100000"
    sleep 3.5
    set_settings "commit_delay = 0"
}

prepare_17() { evict_archive; }
case_17_search_and_scanner() {
    foreign_io --name=scanner --rw=randread --bs=8k --iodepth=48
    search_archive 48
    sleep 4
}

# Nothing reaches the disk until the fsyncs at the end.
prepare_18() {
    set_settings "checkpoint_flush_after = 0"
    dirty_accounts 50
}
case_18_fsync_storm() {
    query CHECKPOINT
    sleep 4
}

# A limit is set far below what is dirty already. The kernel notices when a new process writes.
prepare_19() { leave_dirty_table; }
case_19_dirty_limit_lowered() {
    local seen=0 _
    disk_limit_dirty $((12 << 20))
    job dd if=/dev/zero of="$JUNK/log" bs=4k count=64 status=none
    for _ in {1..8}; do
        sleep 0.45
        if is_server_throttled; then seen=$((seen + 1)); fi
    done
    ((seen >= 4)) || fail "The server was throttled in only $seen of 8 samples."
}

prepare_20() { evict_archive; }
case_20_parallel_dump() {
    dump_archive 4
    sleep 4
}

case_21_slow_disk_and_locked_table() {
    count_visits
    idle_in_transaction "LOCK TABLE visits"
    disk_model "$MODEL latency_usec=180000"
    sleep 4
}

# Reading the archive pushes the changed pages out of the buffers and into the page cache.
prepare_22() {
    dirty_accounts 165
    sql "SELECT pg_prewarm(inhrelid) FROM pg_inherits WHERE inhparent = 'archive'::regclass"
}
case_22_evicted_pages_written_back() {
    job sync --file-system "$PGDATA"
    sleep 4
}

# The clients get stuck one by one, as each meets a locked row.
case_23_rows_left_locked() {
    idle_in_transaction "SELECT count(*) FROM (SELECT FROM pgbench_accounts WHERE aid <= 80000 FOR UPDATE) locked"
    sleep 4
}

prepare_24() {
    dirty_accounts 275
    start_standby
}
case_24_checkpoint_and_flaky_standby() {
    local standby _
    standby=$(pid_of standby)
    query CHECKPOINT
    for _ in {1..9}; do
        kill -s STOP "$standby"
        sleep 0.42
        kill -s CONT "$standby"
        sleep 0.03
    done
}

prepare_25() { evict_archive; }
case_25_month_end_reports() {
    local part
    for part in 1 3 5 7; do
        query "SET max_parallel_workers_per_gather = 0" \
            "SELECT sum(length(body)) FROM archive WHERE part IN ($part, $part + 1)"
    done
    sleep 4
}

# The kernel's flusher does the writing, but the file is not the cluster's, and its writer is gone.
case_26_download_written_back() {
    dd if=/dev/zero of="$JUNK/image.iso" bs=64k count=2800 status=none
    job sync --file-system "$JUNK"
    sleep 4
}

prepare_27() { evict_archive; }
case_27_load_during_dump() {
    dump_archive 1
    copy_events
    sleep 4.5
}

case_28_volume_degraded() {
    disk_model "$MODEL latency_usec=75000"
    sleep 4
}

prepare_29() {
    sql "CREATE TABLE scratch.prices AS SELECT * FROM pgbench_accounts LIMIT 600000"
    settle
}
case_29_mass_update() {
    query "UPDATE scratch.prices SET abalance = abalance + 1"
    sleep 4
}

# As deep a queue as the flusher's, so that each gets about half of the disk.
prepare_30() { leave_dirty_table; }
case_30_writeback_and_recorder() {
    foreign_io --name=recorder --rw=write --bs=1m --iodepth=40
    sleep 0.2
    job sync --file-system "$PGDATA"
    sleep 4
}
