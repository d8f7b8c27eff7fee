#!/usr/bin/env bats
# The module beside other modules, and in servers that it does not recognise.

load ../helpers

setup() {
    lab_open
    need_block_device
}

# With this ceiling, a checkpoint that is paced does not end while a test lasts.
configure() {
    cluster_preload_module
    quick_checkpoints
    daemon_configure "probes = off" "max_rate = 16kB"
    daemon_start
}

paces_beside_the_others() {
    cluster_copy "$TEST_TEMPLATE" "$LAB/data"
    configure
    cluster_set "shared_preload_libraries = '$1'" "auto_explain.log_min_duration = 0"
    cluster_start
    wait_for 30 status_is '.clusters[0].module == "attached"'
    sql "CREATE EXTENSION pg_stat_statements"
    dirty_buffers 14000
    checkpoint_begin
    wait_for 60 status_is '.clusters[0].checkpoint | .paced and .write_delay_usec > 2e6'

    sql "SELECT count(*) AS neighbour FROM t"
    server_said 'Seq Scan on t'
    run ! checkpoint_is_over
    daemon_configure "probes = off"
    kill -s HUP "$(pid_of ckptd)"
    wait_for 60 checkpoint_is_over

    # pg_stat_statements reads its figures back in the hook that it shares with ckptd.
    cluster_stop fast
    cluster_start
    [[ $(sql "SELECT calls FROM pg_stat_statements WHERE query LIKE '%AS neighbour FROM t'") == 1 ]]
    wait_for 30 status_is '.clusters[0].module == "attached"'
}

# stays_passive REASON
stays_passive() {
    wait_for 30 server_said "ckptd stays passive: $1"
    dirty_buffers 14000
    checkpoint_spread
    server_said 'checkpoint complete'
    run -1 server_said 'ckptd is'
    status_is '.clusters[0].module == "absent"'
    cluster_stop fast
    server_said 'database system is shut down'
}

@test "a checkpoint is paced with ckptd loaded before pg_stat_statements and auto_explain" {
    paces_beside_the_others "ckptd, pg_stat_statements, auto_explain"
}

@test "a checkpoint is paced with ckptd loaded after pg_stat_statements and auto_explain" {
    paces_beside_the_others "auto_explain, pg_stat_statements, ckptd"
}

@test "the module stays passive, and says why, if the checkpointer's shared memory looks wrong" {
    need_redirection
    cluster_copy "$TEST_TEMPLATE" "$LAB/data"
    configure
    # The third word counts the checkpoints begun. The server itself only looks for a change in it.
    cc -shared -fPIC -D_GNU_SOURCE -I "$("${PG_CONFIG:-pg_config}" --includedir-server)" \
        -iquote "$LAB_TREE" -idirafter "$LAB_TREE/pg/fallback" -o "$LAB/lib/skew.so" -x c - <<'END'
#include "postgres.h"
#include "fmgr.h"
#include "postmaster/bgwriter.h"
#include "storage/ipc.h"
#include "storage/shmem.h"
#include "pg/server.h"
PG_MODULE_MAGIC;
static void skew(void)
{
    bool found;
    ((int *)ShmemInitStruct("Checkpointer Data", CHECKPOINTER_SHARED_BYTES, &found))[2] = 1000;
}
void _PG_init(void) { shmem_startup_hook = skew; }
END
    cluster_set "shared_preload_libraries = 'skew, ckptd'"
    cluster_start
    stays_passive "the checkpointer's shared memory is not laid out"
}

@test "the module stays passive, and says why, on a major version that it does not know" {
    command -v micromamba >/dev/null || skip "PostgreSQL 13 comes from conda-forge, by micromamba"
    PG_CONFIG=$("$LAB_TREE/scripts/fetch-postgres" 13)
    # shellcheck source=lab/harness/cluster.sh
    . "$LAB_TREE/lab/harness/cluster.sh"
    BUILD=$LAB/build
    unset LAB_MODULE
    mkdir -p "$BUILD/pg13"
    ln -s "$LAB_TREE"/build/{ckptd,ckptctl} "$BUILD"
    make --silent -C "$BUILD/pg13" -f "$LAB_TREE/pg/Makefile" PG_CONFIG="$PG_CONFIG" WERROR=1

    cluster_create "$LAB/data"
    configure
    cluster_start
    stays_passive "it does not know PostgreSQL 13"
}
