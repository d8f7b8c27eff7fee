#!/usr/bin/env bats
# The module in a server that was built against musl, as Alpine's is. Its loader differs from glibc's.

load ../helpers

setup() {
    lab_open
}

@test "the module passes its own tests in a server that is linked with musl" {
    need_block_device
    PG_CONFIG=$("$LAB_TREE/scripts/build-musl-postgres" 15)
    export PG_CONFIG
    # shellcheck disable=SC2034 # for the harness
    PG_BIN=${PG_CONFIG%/*} PG_MAJOR=15
    contains "$(readelf --program-headers "$PG_BIN/postgres")" ld-musl

    mkdir -p "$LAB/tree/build"
    cp -r "$LAB_TREE"/{Makefile,packaging.mk,pg,protocol,lab,tests} "$LAB/tree/"
    make --silent -C "$LAB/tree" -j2 WERROR=1 module
    contains "$(readelf --dynamic "$LAB/tree/build/pg15/ckptd.so")" "[libc.so]"

    ln -s "$BUILD"/{ckptd,ckptctl,sanitized} "$LAB/tree/build/"
    (cluster_create "$LAB/template")
    TEST_TEMPLATE=$LAB/template bats --tap --jobs 4 --no-parallelize-across-files \
        "$LAB/tree/tests/e2e/module.bats" 3>&- | tee "$LAB/module.tap"
    ((PIPESTATUS[0] == 0))
    grep -q '^ok ' "$LAB/module.tap"
}
