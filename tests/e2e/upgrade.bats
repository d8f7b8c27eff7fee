#!/usr/bin/env bats
# A real server whose module is of another release than the daemon.

load ../helpers

setup() {
    lab_open
    export CKPTD=$BUILD/sanitized/ckptd
}

@test "a module of an older protocol stays passive, and status asks for a restart until there is one" {
    cluster_copy "$TEST_TEMPLATE" "$LAB/data"
    cluster_preload_module
    quick_checkpoints
    cp -r "$LAB_TREE"/{pg,protocol} "$LAB/lib"
    sed -i -E 's/(define PACE_VERSION +)[0-9]+/\11/' "$LAB/lib/protocol/pace.h"
    make --silent -C "$LAB/lib" -f pg/Makefile COPT=-O0 --always-make
    daemon_configure "probes = off"
    daemon_start
    cluster_start

    wait_for 30 status_is '.alerts | any(.message | test("\"lab\".*PostgreSQL needs a restart"))'
    contains "$(ctl status | tr -s ' \n' ' ')" "PostgreSQL needs a restart"
    dirty_buffers
    checkpoint_spread
    status_is '.clusters[0] | .module == "absent" and .leases_granted == 0'

    cluster_stop
    install -m 755 "$BUILD/pg$PG_MAJOR/ckptd.so" "$LAB/lib/ckptd.so"
    cluster_start
    wait_for 30 status_is '.clusters[0].module == "attached" and (.alerts | all(.message | test("restart") | not))'
    daemon_stop
}
