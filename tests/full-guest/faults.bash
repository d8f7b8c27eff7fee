# shellcheck shell=bash
# What the tests of a failing disk share.

# The guest is slow, so this cluster has one database and 1 MB WAL segments. It is made once a boot.
small_template() {
    SMALL=$BATS_SUITE_TMPDIR/small
    [[ ! -d $SMALL ]] || return 0
    cluster_copy "$TEST_TEMPLATE" "$LAB/small"
    as_postgres "$PG_BIN/pg_resetwal" --wal-segsize=1 "$PGDATA" >/dev/null
    quick_checkpoints
    cluster_set "shared_buffers = 1MB" "max_connections = 10" "restart_after_crash = off" \
        "jit = off" "max_parallel_workers = 0" "max_logical_replication_workers = 0"
    cluster_start
    # Each row has a page to itself, and room there for its next version.
    sql "UPDATE pg_database SET datistemplate = false" "DROP DATABASE template0" \
        "DROP DATABASE template1" "CREATE EXTENSION amcheck" \
        "CREATE TABLE wide (id int PRIMARY KEY, v int, pad text) WITH (fillfactor = 10)" \
        "INSERT INTO wide SELECT i, 0, repeat('x', 500) FROM generate_series(1, 500) i"
    cluster_stop
    as_postgres "$PG_BIN/pg_checksums" --enable --no-sync "$PGDATA" >/dev/null
    rm "$PGHOST/server.log"
    mv "$PGDATA" "$SMALL"
}

# small_cluster_on FILESYSTEM
small_cluster_on() {
    small_template
    disk_create 320 "$1" --faults
    cluster_copy "$SMALL" "$LAB/mnt/data"
}

file_of() {
    echo "$PGDATA/$(sql "SELECT pg_relation_filepath('$1')")"
}

# attach [DAEMON_SETTING...]: starts the daemon, for a server that has the module.
attach() {
    daemon_configure "probes = on" "$@"
    daemon_start
    wait_for 60 status_is '.clusters[0].module == "attached"'
}

# Nothing that waits for a frozen disk can be ended, so that is mended first.
mend_and_close() {
    if [[ -z ${BATS_TEST_COMPLETED:-} ]]; then
        ctl status --json || true
        tail -n 12 "$LAB"/*.log "$LAB"/pg/*.log 2>/dev/null | cut -c 1-400
        dmesg | tail -n 8
    fi
    [[ ! -e $LAB/fuse/control ]] || disk_model mend
    lab_close
}

setup() {
    lab_open
}

teardown() {
    mend_and_close
}
