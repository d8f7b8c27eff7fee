# shellcheck shell=bash
# Thirty stalls, model-labelled without sight of how ckptd decides. `run` has the helpers.
#
# prepare_NN, if there is one, runs on the instant disk before the daemon starts. case_NN_* causes
# the stall and returns when it should end. MODEL is the case's disk.

# number, policy, right verdict (a+b: both at once), disk
# shellcheck disable=SC2034 # read by run
CASES=(
    "01 adaptive other_process         cloud iops=5000 bytes_per_second=60000000 latency_usec=700"
    "02 observe  checkpoint            ssd iops=2000 slowdown=4 spare_bytes=16777216"
    "03 adaptive lock                  cloud iops=8000 bytes_per_second=300000000"
    "04 observe  backup+lock           ssd iops=11000 bytes_per_second=21000000 slowdown=1"
    "05 adaptive overload              cloud iops=1500 bytes_per_second=3200000"
    "06 observe  flusher               volatile bytes_per_second=33000000 seek_usec=1500 cache_bytes=16777216"
    "07 adaptive standby               raid bytes_per_second=160000000 seek_usec=2500"
    "08 observe  reads                 volatile bytes_per_second=26000000 seek_usec=3000"
    "09 adaptive device+standby        ssd iops=15000 bytes_per_second=350000000"
    "10 observe  bulk_load             cloud iops=7000 bytes_per_second=41000000 latency_usec=400"
    "11 observe  wal_segment           cloud iops=900 bytes_per_second=4800000"
    "12 adaptive backup                raid bytes_per_second=42000000 seek_usec=3500 cache_bytes=8388608"
    "13 observe  device                raid bytes_per_second=210000000 seek_usec=2200 cache_bytes=67108864"
    "14 observe  flusher+other_process ssd iops=10000 bytes_per_second=37000000 slowdown=1"
    "15 adaptive other_process         volatile bytes_per_second=44000000 seek_usec=1200 cache_bytes=16777216"
    "16 observe  checkpoint            cloud iops=240 bytes_per_second=60000000"
    "17 adaptive reads                 ssd iops=520 bytes_per_second=100000000 slowdown=1"
    "18 observe  throttling            cloud iops=2400 bytes_per_second=160000000"
    "19 observe  lock                  volatile bytes_per_second=250000000 seek_usec=300"
    "20 adaptive reads+bulk_load       cloud iops=9000 bytes_per_second=40000000"
    "21 observe  overload              raid bytes_per_second=5000000 seek_usec=1000 cache_bytes=1048576"
    "22 adaptive device                cloud iops=3000 bytes_per_second=128000000"
    "23 observe  checkpoint+standby    cloud iops=800 bytes_per_second=100000000"
    "24 adaptive bulk_load             raid bytes_per_second=34000000 seek_usec=2800 cache_bytes=12582912"
    "25 observe  flusher               cloud iops=1000 bytes_per_second=150000000 latency_usec=600"
    "26 observe  standby               ssd iops=25000 bytes_per_second=520000000"
    "27 observe  wal_segment+lock      raid bytes_per_second=4400000 seek_usec=900 cache_bytes=1048576"
    "28 adaptive other_process         ssd iops=14000 bytes_per_second=55000000 slowdown=2"
    "29 observe  checkpoint            raid bytes_per_second=29000000 seek_usec=3500 cache_bytes=12582912"
    "30 adaptive backup                cloud iops=5000 bytes_per_second=25000000"
)

# It reads the bare device, 8 MB at a time, and opens no file.
case_01_surface_scan() {
    job badblocks -b 4096 -c 2048 "$DISK"
    sleep 4
}

# The drop waits for an immediate checkpoint, whose scattered writes use up the flash's spare room.
prepare_02() {
    sql "CREATE DATABASE staging"
    settle
    dirty_accounts 140
}
case_02_database_dropped() {
    query "DROP DATABASE staging"
    sleep 4.3
}

# Gapless numbers: each transaction keeps the counter's row while it calls a tax service.
prepare_03() { sql "CREATE TABLE scratch.counter AS SELECT 0 AS invoice"; }
case_03_convoy_on_invoice_counter() {
    add_trigger "UPDATE scratch.counter SET invoice = invoice + 1; PERFORM pg_sleep(0.025)"
    sleep 4
}

# The traffic waits behind the dump's reads, and as many readers behind a migration's lock request.
prepare_04() {
    fill_table products 100
    evict_archive
}
case_04_migration_during_dump() {
    job "$PG_BIN/pg_dump" --no-sync --table='archive_*' --table=scratch.products --file="$LAB_SCRATCH/dump"
    sleep 0.5
    query "ALTER TABLE scratch.products ADD colour text"
    sleep 0.1
    clients 7 120 "SELECT body FROM scratch.products WHERE id = 7"
    sleep 4
}

# Nothing but more of the same transactions.
case_05_tickets_go_on_sale() {
    job "${TRAFFIC[@]}" --client=56 --rate=900 --time=20
    sleep 4.5
}

# The table was safely on disk, until its first reader set the hint bits of every page.
prepare_06() {
    fill_table imported 140000
    settle
    sql "SELECT count(*) FROM scratch.imported"
}
case_06_hint_bits_written_back() {
    job sync --file-system "$PGDATA"
    sleep 4.2
}

# The standby is well, but the spare line carries a third of the WAL's rate.
prepare_07() { start_standby; }
case_07_standby_on_spare_line() {
    set_link 0.002 400000
    sleep 4
    set_link 0 1e9
}

# Each flush of the disk's cache must wait its turn among the scans' long reads.
prepare_08() { evict_archive; }
case_08_search_without_an_index() {
    search_archive {1..8}
    sleep 4.4
}

# The volume and the standby are behind one switch, so each commit waits for both in turn.
prepare_09() { start_standby; }
case_09_switch_congested() {
    disk_model "$MODEL latency_usec=60000"
    set_link 0.07 1e9
    sleep 4.2
    set_link 0 1e9
}

# Plain storage, or the index would compress the bodies to nothing.
prepare_10() {
    fill_table documents 150000
    sql "ALTER TABLE scratch.documents ALTER body SET STORAGE PLAIN" "SELECT count(*) FROM scratch.documents"
    settle
}
case_10_covering_index_built() {
    query "SET maintenance_work_mem = '256MB'" "SET max_parallel_maintenance_workers = 0" \
        "CREATE INDEX ON scratch.documents (id) INCLUDE (body)"
    sleep 4.8
}

# A restored server has no old segments to recycle. The load is as ever, and one fill is the stall.
prepare_11() {
    leave_in_segment 6500000
    take_future_segments
}
case_11_first_segment_after_restore() { sleep 5.8; }

# The tables are cached, so the harm is in syncing the dump.
prepare_12() { vmtouch -q -t "$PGDATA/base"; }
case_12_dump_to_same_disk() {
    job "$PG_BIN/pg_dump" --format=directory --compress=0 --table='archive_*' --file="$JUNK/nightly"
    sleep 4.8
}

# Whatever is sent meanwhile is answered when the other controller has taken over. The spread
# checkpoint and the log are decoys.
prepare_13() {
    dirty_accounts 400
    query "SELECT pg_backup_start('decoy', false)"
}
case_13_controller_fails_over() {
    local tenths
    foreign_io --name=logger --rw=write --bs=32k --rate=2m
    sleep 0.6
    for tenths in {32..1}; do
        disk_model "$MODEL latency_usec=${tenths}00000"
        sleep 0.1
    done
    disk_model "$MODEL"
    sleep 0.3
}

# Half of what the kernel writes is the cluster's new table, and half the files that it came from.
prepare_14() { fill_table prices 76000; }
case_14_import_and_its_uploads() {
    local file
    for file in {1..4}; do
        dd if=/dev/zero of="$JUNK/upload.$file" bs=1M count=19 status=none
    done
    job sync --file-system "$PGDATA"
    sleep 4.6
}

# A cache server syncs its new log every 32 MB. The backup is a decoy, slow and from memory.
prepare_15() {
    vmtouch -q -t "$PGDATA/base"
    job "$PG_BIN/pg_basebackup" --target=blackhole --checkpoint=fast --wal-method=none --no-manifest \
        --max-rate=2M
}
case_15_append_only_log_rewritten() {
    job fio --name=rewrite --filename="$JUNK/appendonly" --size=256m --rw=write --bs=1m --fdatasync=32 \
        --fallocate=none --thread
    sleep 4.4
}

# Nobody asks for it: the WAL starts a checkpoint, and sets a pace that the volume cannot keep.
prepare_16() {
    dirty_accounts 150
    leave_in_segment 4600000
    set_settings "max_wal_size = '32MB'"
}
case_16_max_wal_size_too_small() { sleep 6; }

# Each request reads one cold page, and no session stands out.
prepare_17() { evict_archive; }
case_17_crawler_visits_old_pages() {
    clients 48 1500 '\set part random(1, 8)' '\set page random(0, 2700)' \
        "SELECT body FROM archive_:part WHERE ctid = '(:page,1)'"
    sleep 4.4
}

# A key-value store left scattered dirty pages, which were within the limit until memory grew short.
prepare_18() {
    quietly fio --name=store --filename="$LAB/mnt/foreign" --size=256m --rw=randwrite --bs=4k --io_size=56m
}
case_18_dirty_allowance_shrinks() {
    local seen=0 _
    disk_limit_dirty $((6 << 20))
    for _ in {1..8}; do
        sleep 0.45
        if is_server_throttled; then seen=$((seen + 1)); fi
    done
    ((seen >= 4)) || fail "The server was throttled in only $seen of 8 samples."
}

# The report blocks nobody but the migration, and all queue behind that. The checkpoint is a decoy.
case_19_migration_behind_report() {
    query BEGIN "SELECT abalance FROM pgbench_accounts WHERE aid = 1" "SELECT pg_sleep(3.8)" COMMIT
    sleep 0.2
    query BEGIN "ALTER TABLE pgbench_accounts ADD note text" ROLLBACK
    query CHECKPOINT
    sleep 4
}

# The report's reads and the view's WAL get about half of the bandwidth each.
prepare_20() {
    sql "CREATE MATERIALIZED VIEW scratch.summary AS
        SELECT id, repeat('x', 900) AS body FROM generate_series(1, 170000) id WITH NO DATA"
    evict_archive
}
case_20_view_refreshed_amid_report() {
    search_archive 1,2,3,4,5,6,7,8
    query "REFRESH MATERIALIZED VIEW scratch.summary"
    sleep 4.5
}

# One small reading to a transaction, from ever more meters as they come back after an outage.
prepare_21() {
    sql "CREATE TABLE scratch.readings (samples text)" \
        "ALTER TABLE scratch.readings ALTER samples SET STORAGE EXTERNAL"
}
case_21_meters_reconnect() {
    local _
    for _ in 1 2 3; do
        clients 20 400 "INSERT INTO scratch.readings VALUES (repeat('0.25;', 2200))"
        sleep 0.7
    done
    sleep 2.9
}

# The load is as ever, but the provider now lets only a trickle of requests through.
case_22_burst_credits_spent() {
    disk_model "$MODEL iops=24"
    sleep 4
}

# Each commit waits behind the checkpoint's writes, and then as long for a delayed replay.
prepare_23() {
    start_replica
    dirty_accounts 160
    set_settings "synchronous_commit = remote_apply"
}
case_23_checkpoint_and_apply_delay() {
    query CHECKPOINT
    PGPORT=5433 set_settings "recovery_min_apply_delay = '240ms'"
    sleep 4.4
    PGPORT=5433 set_settings "recovery_min_apply_delay = 0"
}

# Few rows go, but some from every page, and each page is logged in full.
prepare_24() {
    fill_table events 170000
    sql "SELECT count(*) FROM scratch.events"
    settle
}
case_24_retention_purge() {
    query "DELETE FROM scratch.events WHERE id % 7 = 0"
    sleep 4.3
}

# Interest was posted to scattered accounts, whose pages a warm-up then pushed out of the buffers.
prepare_25() {
    dirty_accounts 180
    sql "SELECT count(pg_prewarm(inhrelid)) FROM pg_inherits WHERE inhparent = 'archive'::regclass"
}
case_25_evicted_pages_written_back() {
    job sync --file-system "$PGDATA"
    sleep 4.2
}

# The standby keeps up, but no longer counts. The indexer is a decoy, on a disk with room for it.
prepare_26() { start_standby; }
case_26_standby_name_mistyped() {
    foreign_io --name=indexer --rw=randread --bs=16k --rate=12m
    set_settings "synchronous_standby_names = 'nroth'"
    sleep 3.4
    set_settings "synchronous_standby_names = 'north'"
    # The waiters are released only at the standby's next answer, which takes new WAL.
    sql "SELECT pg_logical_emit_message(true, 'ping', '')"
    sleep 0.2
}

# The traffic waits for a new segment. The retries wait for a key that an idle session has inserted.
prepare_27() {
    sql "CREATE TABLE scratch.requests (key int PRIMARY KEY)"
    leave_in_segment 6200000
    take_future_segments
}
case_27_new_segment_and_duplicate_key() {
    idle_in_transaction "INSERT INTO scratch.requests VALUES (1)"
    sleep 0.5
    clients 6 100 "INSERT INTO scratch.requests VALUES (1) ON CONFLICT DO NOTHING"
    sleep 4.4
}

# The bulk load, its WAL and its new segments are all another cluster's.
prepare_28() { start_neighbour "wal_buffers = 16MB"; }
case_28_neighbour_loads_test_data() {
    job "$PG_BIN/psql" --no-psqlrc --port=5433 \
        --command="CREATE TABLE fixtures AS SELECT repeat('x', 900) FROM generate_series(1, 170000)"
    sleep 4.3
}

# A gentle checkpoint is told to hurry, and syncs a new table. The copy itself never begins.
prepare_29() {
    fill_table ledger 150000
    query "SELECT pg_backup_start('gentle', false)"
}
case_29_spread_checkpoint_hurried() {
    query "CREATE DATABASE preview STRATEGY file_copy"
    sleep 4.3
}

# The copy leaves the machine, so only the walsender's reads reach the disk. A backup opens with a
# switch of segments, which has little to write when the segment is nearly full.
prepare_30() {
    evict_archive
    leave_in_segment 6500000
}
case_30_new_standby_seeded() {
    job "$PG_BIN/pg_basebackup" --target=blackhole --checkpoint=fast --wal-method=none --no-manifest
    sleep 5.2
}
