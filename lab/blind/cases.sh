# shellcheck shell=bash
# Thirty stalls, model-labelled without sight of how ckptd decides. `run` has the helpers.
#
# prepare_NN, if there is one, runs on the instant disk before the daemon starts. case_NN_* causes
# the stall and returns when it should end. MODEL is the case's disk.

# number, policy, right verdict (a+b: both at once), disk
# shellcheck disable=SC2034 # read by run
CASES=(
    "01 adaptive other_process           cloud iops=3000 bytes_per_second=42000000"
    "02 observe  flusher                 ssd iops=6000 bytes_per_second=30000000 slowdown=2"
    "03 adaptive lock+standby            raid bytes_per_second=160000000 seek_usec=2500"
    "04 observe  bulk_load               cloud iops=2200 bytes_per_second=30000000 latency_usec=1200"
    "05 adaptive device                  cloud iops=3000 bytes_per_second=125000000"
    "06 observe  checkpoint              raid bytes_per_second=60000000 seek_usec=5000 cache_bytes=8388608"
    "07 adaptive reads                   ssd iops=480 bytes_per_second=30000000 slowdown=2"
    "08 observe  backup+lock             ssd iops=4000 bytes_per_second=16000000 slowdown=2"
    "09 observe  overload                ssd iops=3000 bytes_per_second=5500000 slowdown=2"
    "10 adaptive lock                    cloud iops=8000 bytes_per_second=400000000 latency_usec=10000"
    "11 observe  backup                  raid bytes_per_second=42000000 seek_usec=3500 cache_bytes=25165824"
    "12 observe  bulk_load+other_process cloud iops=5000 bytes_per_second=50000000"
    "13 adaptive unknown                 ssd iops=15000 bytes_per_second=300000000"
    "14 observe  wal_segment             volatile bytes_per_second=7000000 seek_usec=1200"
    "15 adaptive bulk_load               raid bytes_per_second=44000000 seek_usec=2000 cache_bytes=12582912"
    "16 observe  device+standby          cloud iops=5000 bytes_per_second=200000000"
    "17 observe  other_process           volatile bytes_per_second=34000000 seek_usec=1500"
    "18 observe  checkpoint              ssd iops=550 bytes_per_second=250000000 spare_bytes=16000000 slowdown=3"
    "19 adaptive standby                 ssd iops=20000 bytes_per_second=350000000"
    "20 adaptive reads+backup            cloud iops=1800 bytes_per_second=20000000"
    "21 observe  throttling              raid bytes_per_second=36000000 seek_usec=1000 cache_bytes=8388608"
    "22 observe  flusher+lock            raid bytes_per_second=20000000 seek_usec=2000 cache_bytes=8388608"
    "23 observe  reads                   cloud iops=2800 bytes_per_second=22000000 latency_usec=700"
    "24 observe  device                  ssd iops=25000 bytes_per_second=450000000"
    "25 observe  bulk_load               ssd iops=10000 bytes_per_second=26000000 slowdown=2"
    "26 observe  lock                    cloud iops=16000 bytes_per_second=500000000"
    "27 observe  checkpoint+bulk_load    cloud iops=500 bytes_per_second=40000000"
    "28 adaptive backup                  cloud iops=3000 bytes_per_second=7000000"
    "29 observe  overload                raid bytes_per_second=7000000 seek_usec=1000 cache_bytes=8388608"
    "30 observe  flusher                 cloud iops=900 bytes_per_second=21000000 latency_usec=1500"
)

case_01_image_cloned() {
    job dd if="$LAB/mnt/foreign" of="$JUNK/clone.img" bs=8M iflag=direct oflag=direct status=none
    sleep 4
}

# The first reader of a new table sets its hint bits, and so dirties every page.
prepare_02() {
    fill_table imported 120000
    settle
    sql "SELECT count(*) FROM scratch.imported"
}
case_02_hint_bits_written_back() {
    job sync --file-system "$PGDATA"
    sleep 4
}

# The readers commit nothing and the lock's holder is idle, so neither waits for the standby.
prepare_03() {
    fill_table rates 100
    start_standby
}
case_03_truncate_and_lost_link() {
    clients 7 90 "SELECT count(*) FROM scratch.rates"
    idle_in_transaction "TRUNCATE scratch.rates"
    kill -s STOP "$(pid_of standby)"
    sleep 3.5
    kill -s CONT "$(pid_of standby)"
}

# The dump is in memory, so only the server's own writes reach the disk.
prepare_04() {
    "$PG_BIN/pg_dump" --format=directory --compress=0 --no-sync --jobs=2 --table='archive*' \
        --file="$LAB_SCRATCH/dump"
    sql "CREATE DATABASE staging"
}
case_04_parallel_restore() {
    job "$PG_BIN/pg_restore" --dbname=staging --jobs=2 "$LAB_SCRATCH/dump"
    sleep 4
}

case_05_volume_loses_its_iops() {
    disk_model cloud iops=12 bytes_per_second=125000000
    sleep 3.5
}

# Dropping a database forces an immediate checkpoint of all the others.
prepare_06() {
    sql "CREATE DATABASE staging"
    dirty_accounts 200
}
case_06_drop_database() {
    query "DROP DATABASE staging"
    sleep 4
}

# Each query fetches some 450 scattered pages.
prepare_07() { evict_archive; }
case_07_dashboards_on_cold_data() {
    clients 40 200 '\set part random(1, 8)' '\set tag random(1, 198)' \
        "SELECT max(body) FROM archive WHERE part = :part AND tag = :tag"
    sleep 4
}

# The traffic waits for the disk, and as many readers for the migration that a dump holds up.
prepare_08() { evict_archive; }
case_08_migration_during_dumps() {
    dump_partitions 1 2 3 4
    sleep 0.6
    query BEGIN "ALTER TABLE archive_1 ALTER body SET NOT NULL" ROLLBACK
    clients 9 120 "SELECT count(*) FROM archive_1 WHERE tag = -1"
    sleep 3.6
}

# Each transaction inserts one row, but together they need over twice the disk's bandwidth.
prepare_09() {
    sql "CREATE TABLE scratch.mail (body text)" \
        "ALTER TABLE scratch.mail ALTER body SET STORAGE EXTERNAL"
}
case_09_morning_mail() {
    clients 36 600 "INSERT INTO scratch.mail VALUES (repeat('x', 20000))"
    sleep 4
}

# The disk is as quick as ever, but one row can take only one commit at a time.
case_10_hot_counter_row() {
    add_trigger "UPDATE visits SET n = n + 1"
    sleep 4
}

# From a warm cache, so that the harm is in the fsync at the end.
prepare_11() { vmtouch -q -t "$PGDATA/base"; }
case_11_dump_to_same_disk() {
    job "$PG_BIN/pg_dump" --format=custom --compress=0 --table='archive*' --file="$JUNK/nightly.dump"
    sleep 5
}

# After a checkpoint, the purge logs every page whole. The compactor keeps 8 MB queued, which is
# about what one flush of that WAL carries.
prepare_12() {
    fill_table expired 150000
    settle
}
case_12_purge_and_compactor() {
    foreign_io --name=compactor --rw=randwrite --bs=256k --iodepth=32
    sleep 0.2
    query "DELETE FROM scratch.expired"
    sleep 4
}

# Every transaction asks another server, which turns slow without touching the disk.
prepare_13() {
    start_neighbour
    PGPORT=5433 sql "CREATE VIEW fraud_check AS SELECT true AS is_fine"
    sql "CREATE EXTENSION postgres_fdw SCHEMA scratch" \
        "CREATE SERVER risk FOREIGN DATA WRAPPER postgres_fdw
            OPTIONS (host '$PGHOST', port '5433', dbname 'postgres')" \
        "CREATE USER MAPPING FOR postgres SERVER risk OPTIONS (user 'postgres')" \
        "CREATE FOREIGN TABLE scratch.fraud_check (is_fine bool) SERVER risk
            OPTIONS (schema_name 'public')"
    add_trigger "PERFORM is_fine FROM scratch.fraud_check"
}
case_13_slow_foreign_server() {
    PGPORT=5433 sql "CREATE OR REPLACE VIEW fraud_check AS SELECT true AS is_fine FROM pg_sleep(0.4)"
    sleep 3.2
    PGPORT=5433 sql "CREATE OR REPLACE VIEW fraud_check AS SELECT true AS is_fine"
}

# The traffic alone reaches the end of the last segment, which the padding brings nearer.
prepare_14() {
    sql "SELECT pg_switch_wal()" "SELECT pg_logical_emit_message(true, 'pad', repeat('x', 8500000))"
    take_future_segments
}
case_14_one_slow_segment() {
    wait_for 20 is_flushed_beyond "$(current_segment)"
    sleep 0.3
}

prepare_15() { vmtouch -q -t "$PGDATA/base"; }
case_15_index_build() {
    query BEGIN "CREATE INDEX ON archive (body)" ROLLBACK
    sleep 4
}

# A commit spends about half of each round in two slow flushes, and the rest on the standby.
prepare_16() { start_standby; }
case_16_network_trouble() {
    local standby _
    standby=$(pid_of standby)
    disk_model "$MODEL latency_usec=115000"
    for _ in {1..8}; do
        kill -s STOP "$standby"
        sleep 0.43
        kill -s CONT "$standby"
        sleep 0.04
    done
}

prepare_17() { start_neighbour; }
case_17_neighbour_loads_data() {
    job "$PG_BIN/pgbench" --port=5433 --initialize --quiet --scale=30
    sleep 4
}

# The first switch keeps the calm seconds within one segment. The second starts the checkpoint.
prepare_18() {
    dirty_accounts 185
    sql "SELECT pg_switch_wal()"
    set_settings "max_wal_size = '32MB'" "checkpoint_completion_target = 0.1"
}
case_18_max_wal_size_too_small() {
    sql "SELECT pg_switch_wal()"
    sleep 4
}

# The crawler is a decoy, which takes a fiftieth of the disk.
prepare_19() { start_standby; }
case_19_standby_crashes() {
    foreign_io --name=crawler --rw=randread --bs=4k --iodepth=2 --rate_iops=400
    reap standby KILL
    sleep 3.2
    set_settings "synchronous_standby_names = ''"
}

# Three streams each, so that they share the disk evenly.
prepare_20() { evict_archive; }
case_20_audit_during_dumps() {
    local part
    dump_partitions 1 2 3
    for part in 6 7 8; do
        query "SET max_parallel_workers_per_gather = 0" \
            "SELECT count(*) FROM archive_$part WHERE body LIKE '%c0ffee%'"
    done
    sleep 4
}

# The export is far over the new limit, so whoever writes to this disk is put to sleep.
prepare_21() { dd if=/dev/zero of="$JUNK/export.1" bs=64k count=2600 status=none; }
case_21_export_over_dirty_limit() {
    local seen=0 _
    disk_limit_dirty $((10 << 20))
    job dd if=/dev/zero of="$JUNK/export.2" bs=4k count=4000 status=none
    for _ in {1..8}; do
        sleep 0.45
        if is_server_throttled; then seen=$((seen + 1)); fi
    done
    ((seen >= 4)) || fail "The server was throttled in only $seen of 8 samples."
}

# The changed pages overflow the buffers into the page cache. The retries wait for an uncommitted
# row with their key, whatever the disk does.
prepare_22() {
    sql "CREATE TABLE scratch.invoices (number int PRIMARY KEY)"
    dirty_accounts 55
}
case_22_writeback_and_retries() {
    idle_in_transaction "INSERT INTO scratch.invoices VALUES (1)"
    sleep 0.3
    clients 7 90 "INSERT INTO scratch.invoices VALUES (1) ON CONFLICT DO NOTHING"
    job sync --file-system "$PGDATA"
    sleep 4
}

prepare_23() {
    sql "CREATE EXTENSION amcheck SCHEMA scratch"
    evict_archive
}
case_23_corruption_check() {
    job "$PG_BIN/pg_amcheck" --jobs=6 --table='archive_*' --no-dependent-indexes
    sleep 4
}

# One standstill: what was sent meanwhile is answered three seconds late.
case_24_storage_failover() {
    disk_model "$MODEL latency_usec=3000000"
    sleep 2.7
    disk_model "$MODEL"
    sleep 0.6
}

prepare_25() {
    fill_table ledger 130000 UNLOGGED
    settle
}
case_25_set_logged() {
    query "ALTER TABLE scratch.ledger SET LOGGED"
    sleep 4
}

# The lock's holder is busy, not idle. The checkpoint is a decoy that this disk takes at once.
case_26_index_without_concurrently() {
    query BEGIN "CREATE INDEX ON pgbench_history (aid)" \
        "SELECT count(*) FROM generate_series(1, 40000) a, generate_series(1, 40000) b" ROLLBACK
    sleep 0.5
    query CHECKPOINT
    sleep 3
}

# The checkpoint's queued pages take about as long as one flush of the refresh's WAL. It goes first,
# or its opening fsyncs would keep it from writing.
prepare_27() {
    sql "CREATE MATERIALIZED VIEW scratch.sales AS
        SELECT id, repeat('x', 900) AS body FROM generate_series(1, 200000) id WITH NO DATA"
    dirty_accounts 180
}
case_27_refresh_during_checkpoint() {
    query CHECKPOINT
    sleep 0.3
    query "REFRESH MATERIALIZED VIEW scratch.sales"
    sleep 4
}

# Into memory, so that it only reads. It runs long enough to dwarf its opening checkpoint.
prepare_28() { evict_archive; }
case_28_replica_cloned() {
    job "$PG_BIN/pg_basebackup" --format=tar --pgdata="$LAB_SCRATCH/base" --checkpoint=fast \
        --wal-method=none --no-sync
    sleep 6
}

# Short transactions, whose full-page images come three times as fast as the array drains.
case_29_payday() {
    clients 30 450 '\set aid random(1, 150000)' "UPDATE pgbench_accounts SET abalance = abalance + 1
        WHERE aid IN (:aid, :aid + 150000, :aid + 300000, :aid + 450000, :aid + 600000, :aid + 750000)"
    sleep 4.5
}

# About 85 MB in many small files, from statements that are over before the daemon starts.
prepare_30() {
    local tenant statements=()
    for tenant in {1..300}; do
        statements+=("CREATE TABLE scratch.tenant_$tenant AS
            SELECT id, 'x'::char(900) AS body FROM generate_series(1, 280) id")
    done
    sql "${statements[@]}"
}
case_30_small_files_written_back() {
    job sync --file-system "$PGDATA"
    sleep 4
}
