# shellcheck shell=bash
# What runs beside the traffic. CELL_JOB=NAME runs job_NAME at CELL_JOB_AT. If there is a
# prepare_NAME, it runs first, on the started server, while the disk still answers at once.

job_batch() {
    sql "SET enable_seqscan = off" "SET enable_mergejoin = off" \
        "UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid IN
            (SELECT 1 + (random() * $LOAD_SCALE * 100000)::int FROM generate_series(1, 20000))"
}

job_backup() {
    sql "SELECT pg_backup_start('nightly', true)"
}

job_checkpoint() {
    sql CHECKPOINT
}

# copy_accounts ROWS: eight million make 1 GB.
copy_accounts() {
    sql "CREATE TABLE loaded AS SELECT * FROM pgbench_accounts LIMIT $1" "CREATE INDEX ON loaded (aid)"
}

job_load() {
    copy_accounts 8000000
}

prepare_rewrite() {
    copy_accounts 4000000
    sql "VACUUM ANALYZE loaded" CHECKPOINT
}

job_rewrite() {
    sql "VACUUM FULL loaded"
}

prepare_clone() {
    sql "CREATE DATABASE original"
    quietly "$PG_BIN/pgbench" --initialize --init-steps=dtGvp --scale=40 original
    sql CHECKPOINT
}

job_clone() {
    sql "CREATE DATABASE clone TEMPLATE original"
}

prepare_clone_files() {
    prepare_clone
}

job_clone_files() {
    sql "CREATE DATABASE clone TEMPLATE original STRATEGY file_copy"
}

job_vacuum() {
    sql "VACUUM (FREEZE, INDEX_CLEANUP off) pgbench_accounts"
}

# spill SECONDS: sorts 1 GB in temporary files, and reads the result after that long.
spill() {
    sql "SET work_mem = '64MB'" BEGIN \
        "DECLARE sorted NO SCROLL CURSOR FOR SELECT * FROM pgbench_accounts ORDER BY bid + 1" \
        "MOVE 1 IN sorted" "SELECT pg_sleep($1)" "MOVE ALL IN sorted" END
}

job_sort() {
    spill 45
}

job_short_sort() {
    spill 0
}

# build_dump DIRECTORY: 900 MB in four tables and their indexes.
build_dump() (
    cluster_create "$LAB_SCRATCH/source"
    trap 'cluster_stop immediate; rm -rf "$PGDATA" "$PGHOST/server.log"' EXIT
    cluster_set "fsync = off"
    cluster_start
    quietly "$PG_BIN/pgbench" --initialize --init-steps=dtGp --scale=60 --partitions=4
    rm -rf "$1.new"
    "$PG_BIN/pg_dump" --format=directory --compress=0 --jobs=2 --no-sync --file="$1.new"
    mv "$1.new" "$1"
)

restore() {
    sql "CREATE DATABASE restored"
    "$PG_BIN/pg_restore" --dbname=restored --exit-on-error "$@" "$DUMP"
}

job_restore() {
    restore --jobs=4
}

job_restore_at_once() {
    restore --single-transaction
}

# The measured server becomes the standby of a copy of itself, which lies in memory.
become_standby() {
    cluster_set "allow_in_place_tablespaces = on"
    (
        cluster_copy "$PGDATA" "$LAB_SCRATCH/primary"
        cluster_set "fsync = off" "shared_preload_libraries = ''" "wal_keep_size = 4GB"
    )
    cluster_spawn primary "$LAB_SCRATCH/primary" 5433
    cluster_set "primary_conninfo = 'host=$PGHOST port=5433'"
    as_postgres touch "$PGDATA/standby.signal"
}

# shellcheck disable=SC2317 # called through wait_for
has_replayed() {
    [[ $(sql "SELECT pg_last_wal_replay_lsn() >= '$1'") == t ]]
}

job_replay() {
    PGPORT=5433 job_load
    wait_for 120 has_replayed "$(PGPORT=5433 sql "SELECT pg_current_wal_flush_lsn()")"
}

# Leaves the next checkpoint 5,000 dropped tables to unlink, and 150 segments to recycle or remove.
prepare_tail() {
    PGOPTIONS="-c synchronous_commit=off" sql \
        "DO \$\$ BEGIN FOR i IN 1..5000 LOOP
            CREATE TABLE dropped AS SELECT 0 AS n; COMMIT; DROP TABLE dropped; COMMIT;
        END LOOP; END \$\$" \
        "DO \$\$ BEGIN FOR i IN 1..150 LOOP
            PERFORM pg_logical_emit_message(false, '', ''), pg_switch_wal();
        END LOOP; END \$\$" \
        "ALTER SYSTEM SET max_wal_size = '1GB'" "SELECT pg_reload_conf()" >/dev/null
}

# After a quiet night, checkpoints have left only a few segments.
prepare_morning() {
    sql CHECKPOINT
    find "$PGDATA/pg_wal" -maxdepth 1 -name '0*' -printf '%f\n' | sort |
        awk -v current="$(sql "SELECT pg_walfile_name(pg_current_wal_insert_lsn())")" \
            '$0 > current && ++ahead > 4' | (cd "$PGDATA/pg_wal" && xargs rm)
}
