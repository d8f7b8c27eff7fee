#!/usr/bin/env bats
# Building and installing from a clone and from the tarball, and what the linters make of the packages.

load ../helpers
load install

setup() {
    lab_open
}

# As in a container or a build chroot. The mount is in a namespace of the command's own.
without_btf() {
    # shellcheck disable=SC2016 # the inner shell expands it
    unshare --mount --propagation private sh -ec '
        ! test -d /sys/kernel/btf || mount -t tmpfs hidden /sys/kernel/btf
        test ! -e /sys/kernel/btf/vmlinux
        exec "$@"' sh "$@"
}

# Through DESTDIR, so that no user is created and the machine's own server gets no module.
install_and_delete() {
    without_btf make --silent -C "$1" -j2 install PREFIX="$LAB/prefix" DESTDIR="$LAB/stage"
    mv "$LAB/stage$LAB/prefix" "$LAB/prefix"
    rm -r "$1"
}

ctl() {
    "$LAB/prefix/bin/ckptctl" --socket "$LAB/run/ckptd.sock" "$@"
}

installation_works() {
    local prefix=$LAB/prefix programs program page
    programs=$(grep -hoP '^ExecStart=\K\S+' "$prefix"/lib/systemd/system/*.service)
    for program in $programs; do
        [[ $program == "$prefix"/* && -x $program ]]
    done
    for page in "$LAB_TREE"/man/*.scd; do
        page=$(basename "$page" .scd)
        grep -q '^\.TH' "$prefix/share/man/man${page##*.}/$page"
    done
    grep -F "$prefix/etc/ckptd/" "$prefix/share/man/man5/ckptd.ini.5"
    links_resolve "$prefix/share/doc/ckptd"

    cluster_copy "$TEST_TEMPLATE" "$LAB/data"
    cluster_set "dynamic_library_path = '$LAB/stage$("${PG_CONFIG:-pg_config}" --pkglibdir)'" \
        "shared_preload_libraries = 'ckptd'" "ckptd.socket = '$LAB/run/pace.sock'"

    # The daemon must find its installed configuration by itself, and this file beside it.
    daemon_configure "probes = off"
    install -D "$LAB/ckptd.ini" "$prefix/etc/ckptd/ckptd.ini.d/lab.ini"
    contains "$("$prefix/sbin/ckptd" --dump-config)" "probes = off"
    spawn ckptd env --chdir=/ "$prefix/sbin/ckptd"
    cluster_start
    wait_for 30 status_is '.clusters[0].module == "attached"'
    daemon_stop
}

@test "a fresh clone builds without the kernel's BTF, and what it installs outlives it" {
    need_block_device
    [[ -e $LAB_TREE/.git ]] || skip "this tree is not a git checkout"
    git clone --quiet "$LAB_TREE" "$LAB/clone"
    install_and_delete "$LAB/clone"
    installation_works
}

@test "the tarball needs no git, can make itself again, and what it installs outlives it" {
    need_block_device
    release=$("$BUILD/ckptd" --version | tr ' ' -)
    make --silent -C "$LAB_TREE" dist
    tar -C "$LAB" -xf "$BUILD/$release.tar.gz"
    [[ ! -e $LAB/$release/.git && ! -e $LAB/$release/build ]]

    make --silent -C "$LAB/$release" dist
    same_lines <(tar -tf "$BUILD/$release.tar.gz") <(tar -tf "$LAB/$release/build/$release.tar.gz")
    install_and_delete "$LAB/$release"
    installation_works
}

@test "installed from a git URL, it paces a checkpoint" {
    [[ -e $LAB_TREE/.git ]] || skip "this tree is not a git checkout"
    git clone --quiet "file://$LAB_TREE" "$LAB/clone"
    make --silent -C "$LAB/clone" -j2
    paces_in_guest "$LAB/clone" "make --silent install"
}

@test "lintian misses only an address in the packages, and none of its checks is overridden" {
    make --silent -C "$LAB_TREE" deb PACKAGER= >"$LAB/deb.log" 2>&1
    compgen -G "$BUILD/deb/postgresql-*-ckptd_*.deb"
    lintian --allow-root --no-cfg --no-override --fail-on error,warning \
        --suppress-tags malformed-contact,bogus-mail-host-in-debian-changelog "$BUILD"/deb/*.changes
    run -1 grep @ "$BUILD"/deb/*.{changes,dsc}

    dpkg-deb --extract "$BUILD"/deb/ckptd_*.deb "$LAB/root"
    links_resolve "$LAB/root/usr/share/doc/ckptd"
}

@test "rpmlint finds nothing in the RPMs, which are laid out as PostgreSQL's own" {
    make --silent -C "$LAB_TREE" rpm PACKAGER= >"$LAB/rpm.log" 2>&1
    # One at a time, or rpmlint takes two sources for one with two specs.
    for package in "$BUILD"/rpm/*.rpm; do
        rpmlint --strict --config "$LAB_TREE/rpm/rpmlint.toml" "$package"
        [[ $(rpm --query --package --info --changelog "$package") != *@* ]]
    done

    module=("$BUILD/rpm/ckptd_$PG_MAJOR"-*."$(uname -m)".rpm)
    rpm --query --package --requires "${module[@]}" | grep -x "postgresql$PG_MAJOR-server"
    same_lines <(rpm --query --package --list "${module[@]}" | grep ^/usr/pgsql-) - <<END
/usr/pgsql-$PG_MAJOR/lib/ckptd.so
/usr/pgsql-$PG_MAJOR/share/extension/ckptd--1.sql
/usr/pgsql-$PG_MAJOR/share/extension/ckptd.control
END

    mkdir "$LAB/root"
    rpm2cpio "$BUILD"/rpm/ckptd-*."$(uname -m)".rpm | cpio --quiet --extract --make-directories -D "$LAB/root"
    links_resolve "$LAB/root/usr/share/doc/ckptd"
    for program in "$LAB"/root/usr/*bin/*; do
        compgen -G "$LAB/root/usr/share/man/man?/${program##*/}.?.gz"
    done
}

# need_packages_on OS_RELEASE GROUP...: where nothing is installed, and apt-get and dnf only say
# what they were asked.
need_packages_on() {
    mkdir -p "$LAB/mocks"
    ln -sf /bin/false "$LAB/mocks/rpm"
    ln -sf /bin/false "$LAB/mocks/dpkg-query"
    # shellcheck disable=SC2016 # for the mocks
    printf '#!/bin/sh\necho "${0##*/} $* " >>%s/asked\n' "$LAB" | tee "$LAB"/mocks/{dnf,apt-get}
    chmod +x "$LAB"/mocks/{dnf,apt-get}
    echo "$1" >"$LAB/os-release"
    # shellcheck disable=SC2016 # the inner shell expands it
    PATH=$LAB/mocks:$PATH unshare --mount --propagation private sh -ec '
        mount --bind "$0" /etc/os-release
        mount -t tmpfs none /usr/lib/postgresql
        exec "$@"' "$LAB/os-release" "$LAB_TREE/scripts/need-packages" "${@:2}"
}

@test "on EL9 and Ubuntu 22.04, the packages are asked for by their names there" {
    need_packages_on 'ID=rocky ID_LIKE="rhel centos fedora" VERSION_ID=9.4' build rpm
    grep -E '^dnf install .* libbpf-devel .* postgresql-server-devel rpm-build ' "$LAB/asked"

    need_packages_on 'ID=ubuntu ID_LIKE=debian VERSION_ID=22.04' build
    grep -E '^apt-get install .* linux-tools-generic libelf-dev .* postgresql-server-dev-14 ' "$LAB/asked"
}
