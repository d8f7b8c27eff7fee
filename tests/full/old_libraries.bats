#!/usr/bin/env bats
# Building in Debian 11, which stands in for EL9 and Ubuntu 22.04: glibc 2.31, systemd 247,
# libbpf 0.3, bpftool 5.10, clang 13 and gcc 10.

load ../helpers
load install

setup_file() {
    ROOT=$("$LAB_TREE/scripts/fetch-debian-11")
    export ROOT
}

setup() {
    lab_open
    make --silent -C "$LAB_TREE" dist
    mkdir "$LAB/tree"
    tar -C "$LAB/tree" --strip-components=1 -xf "$BUILD/$("$BUILD/ckptd" --version | tr ' ' -).tar.gz"
}

# old_make ARGUMENT...: in the root, which also sees $SERVER if that is set.
old_make() {
    # shellcheck disable=SC2016 # for the shell inside
    unshare --mount --propagation private sh -ec '
        mount --bind "$1" "$0/mnt"
        mount --bind /proc "$0/proc"
        [ -z "$2" ] || mount --mkdir --bind -o ro "$2" "$0$2"
        shift 2
        exec chroot "$0" env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin make --silent -C /mnt WERROR=1 "$@"
    ' "$ROOT" "$LAB/tree" "${SERVER:-}" "$@"
}

@test "a libbpf or a clang that is too old is named, with the way out" {
    run -2 old_make CLANG=clang-13
    contains "$output" "needs libbpf 1.0 or later, and found 0.3"
    contains "$output" "make libbpf"

    run -2 old_make libbpf LIBBPF_SOURCE=/mnt/bpf
    contains "$output" "/mnt/bpf is not the source of libbpf"

    old_make libbpf
    run -2 old_make CLANG=clang-11
    contains "$output" "need clang 12 or later, which clang-11 is not"
}

@test "with a static libbpf, Debian 11 builds a package and a module that pace a checkpoint" {
    export PG_CONFIG SERVER
    guest_config=${PG_CONFIG:-pg_config}
    PG_CONFIG=$("$LAB_TREE/scripts/fetch-postgres" 14)
    SERVER=${PG_CONFIG%/bin/*}
    old_make libbpf
    old_make -j2 module PG_CONFIG="$PG_CONFIG"
    # The only server that Debian 11 has, for which the module is built passive.
    echo 13 >>"$LAB/tree/debian/pgversions"
    packager="The tests' packager <tests@ckptd.test>"
    old_make deb CLANG=clang-13 PACKAGER="$packager" >"$LAB/deb.log" 2>&1

    package=("$LAB"/tree/build/deb/ckptd_*.deb)
    [[ $(dpkg-deb --field "${package[@]}" Maintainer) == "$packager" ]]
    [[ $(dpkg-deb --field "${package[@]}" Depends) != *libbpf* ]]
    dpkg-deb --extract "${package[@]}" "$LAB/root"
    [[ -s $LAB/root/usr/share/doc/ckptd/LICENSE.libbpf ]]

    # The probes, as the old clang and bpftool made them.
    PG_CONFIG=$guest_config paces_in_guest "$LAB/tree/build/deb" \
        "dpkg --install ckptd_*.deb && make --silent -C /src install-module"

    # The daemon on the old libraries, and the module as the old compiler made it.
    need_block_device
    # shellcheck disable=SC2034 # for the harness
    PG_BIN=$SERVER/bin PG_MAJOR=14
    cluster_create "$LAB/data"
    quick_checkpoints
    BUILD=$LAB/tree/build cluster_preload_module
    cluster_start
    daemon_configure "probes = off"
    libraries=$ROOT/lib/$(cc -print-multiarch)
    CKPTD=$LAB/root/usr/sbin/ckptd daemon_start "$libraries/ld-2.31.so" \
        --library-path "$libraries:$ROOT/usr${libraries#"$ROOT"}"
    grep -q "$ROOT/.*libsystemd" "/proc/$(pid_of ckptd)/maps"
    wait_for 30 status_is '.clusters[0].module == "attached"'
    dirty_buffers
    checkpoint_begin
    wait_for 60 status_is '.clusters[0] | .phase == "write" and .checkpoint.paced'
    wait_for 90 checkpoint_is_over
    daemon_stop
}
