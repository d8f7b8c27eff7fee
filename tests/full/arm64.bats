#!/usr/bin/env bats
# Built, and not run. The server's headers are this machine's.

load ../helpers

setup() {
    lab_open
    cp -r Makefile packaging.mk bpf pg protocol "$LAB/"
}

@test "the probes and the module compile for arm64" {
    make --silent -C "$LAB" WERROR=1 CC=aarch64-linux-gnu-gcc \
        CLANG="clang -nostdlibinc -isystem /usr/aarch64-linux-gnu/include -idirafter /usr/include" \
        build/bpf/probes.bpf.o
    mkdir "$LAB/module"
    make --silent -C "$LAB/module" -f ../pg/Makefile WERROR=1 CC=aarch64-linux-gnu-gcc
    contains "$(readelf --file-header "$LAB/module/ckptd.so")" AArch64
}
