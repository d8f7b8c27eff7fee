#!/usr/bin/env bats
# PostgreSQL's own tests, from Debian's source, with the module loaded and the daemon pacing.

load ../helpers

setup_file() {
    [[ $PG_BIN == /usr/lib/postgresql/* ]] || skip "the tests are Debian's, and this server is not"
    SOURCE=$("$LAB_TREE/scripts/fetch-postgres-tests" "$PG_MAJOR")
    # From here on, the harness runs the server that came with them.
    export SOURCE PG_CONFIG=$SOURCE$PG_BIN/pg_config
    cc -shared -fPIC -O1 -fwrapv -fno-strict-aliasing -D_GNU_SOURCE \
        -I "$("$PG_CONFIG" --includedir-server)" -o "$BATS_FILE_TMPDIR/regress.so" \
        "$SOURCE/src/test/regress/regress.c"
}

setup() {
    lab_open
    need_block_device
    PG_LIB=$("$PG_CONFIG" --pkglibdir)
    PG_REGRESS=$PG_LIB/pgxs/src/test/regress/pg_regress
    install -D -t "$LAB/lib" "$BATS_FILE_TMPDIR/regress.so" "$PG_LIB"/{autoinc,refint}.so
    cluster_create "$LAB/data"
    cluster_preload_module
}

# recovery_tests PATTERN...: runs those of src/test/recovery/t. The daemon runs as the server's
# user, so that watched_pg_ctl can tell it of each new cluster.
recovery_tests() {
    # Their checkpoints are immediate and tiny, so it takes a fixed pause to make them wait.
    daemon_configure "probes = off" "pace_fast_checkpoints = yes" "policy = adaptive, fsync-pause" \
        "fsync_pause = 20ms"
    install -D -t "$LAB/bin" "$BUILD"/{ckptd,ckptctl}
    install "$BATS_TEST_DIRNAME/watched_pg_ctl" "$LAB/bin/pg_ctl"
    install -d -o postgres "$LAB"/{run,state,tap}
    chown postgres "$LAB/ckptd.ini"
    sed '/^\[cluster/,$d' "$LAB/ckptd.ini" >"$LAB/tap/daemon.ini"
    { grep ckptd "$PGDATA/postgresql.conf" && echo "fsync = on"; } >"$LAB/tap/server.conf"
    spawn ckptd setpriv --reuid=postgres --regid=postgres --clear-groups \
        "$LAB/bin/ckptd" --config "$LAB/ckptd.ini"
    wait_for 60 status_is '.clusters | length > 0'

    local scripts suite=$SOURCE/src/test/recovery
    mapfile -t scripts < <(cd "$suite" && for name; do compgen -G "t/$name.pl"; done | sort -u)
    as_postgres env --ignore-environment --chdir="$suite" LAB="$LAB" \
        PATH="$LAB/bin:$PG_BIN:/usr/bin:/bin" PG_BIN="$PG_BIN" PG_REGRESS="$PG_REGRESS" \
        REGRESS_SHLIB="$LAB/lib/regress.so" TESTDIR="$LAB/tap" TMPDIR="$LAB/tap" \
        TEMP_CONFIG="$LAB/tap/server.conf" prove --timer -I ../perl "${scripts[@]}" |
        tee "$LAB/tap/out"
    grep -q '^Result: PASS' "$LAB/tap/out"
    run -1 grep skipped: "$LAB/tap/out"
    [[ ! -e $LAB/tap/missed ]]
    run -1 grep -r 'ckptd stays passive' "$LAB/tap/tmp_check/log"
    holds "$(awk '{ deferred += $1 } END { print deferred + 0 }' "$LAB/tap/deferred") > 20"
}

@test "PostgreSQL's regression suite passes while its checkpoints are paced" {
    cluster_set "checkpoint_timeout = 30s" "checkpoint_completion_target = 0.3"
    # Only a ceiling makes a fast disk wait.
    daemon_configure "probes = off" "pace_fast_checkpoints = yes" "max_rate = 4MB"
    daemon_start
    cluster_start
    wait_for 30 status_is '.clusters[0].module == "attached"'

    suite=$SOURCE/src/test/regress
    install -d -o postgres "$LAB/out"
    as_postgres "$PG_REGRESS" --bindir="$PG_BIN" --dlpath="$LAB/lib" --outputdir="$LAB/out" \
        --inputdir="$suite" --schedule="$suite/parallel_schedule" --max-connections=4 ||
        fail "$(head -n 100 "$LAB/out/regression.diffs")"
    status_is '.clusters[0] | .module == "attached" and .leases_deferred > 0'
}

@test "PostgreSQL's crash recovery tests pass while its checkpoints are paced" {
    recovery_tests '*crash*' '*fsm_truncation' '*twophase' '*subtransactions' '*unlogged_reinit' \
        '*shm' '*wal_optimize' '*contrecord*' '*end_of_wal' '*stats_restart' '*_database'
}

@test "PostgreSQL's tests of checkpoints, restartpoints and promotion pass while they are paced" {
    recovery_tests '*stream_rep' '*archiv*' '*timeline*' '*promotion_pages' '*min_consistency' \
        '*replslot_limit' '*pitr_prepared_xact' '*relfilenode_reuse' '*replay_tsp_drops'
}
