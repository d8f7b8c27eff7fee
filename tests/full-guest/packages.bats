#!/usr/bin/env bats
# The Debian packages from install to purge, beside a running server. `make deb` builds them.

load ../helpers
load installed

MODULE_PACKAGE=postgresql-$PG_MAJOR-ckptd

setup_file() {
    compgen -G "$BUILD/deb/ckptd_*.deb" >/dev/null || fail "There are no packages. Run: make deb"
    # A container's /usr has a policy that keeps packages from starting services. A server has none,
    # and with one these tests would prove nothing. Only the guest's overlay is changed.
    rm -f /usr/sbin/policy-rc.d
    forget_ckptd
}

setup() {
    lab_open
}

teardown() {
    explain_failure
    dpkg --purge ckptd "$MODULE_PACKAGE" &>/dev/null
    rm -rf /etc/ckptd /etc/postgresql
    lab_close
}

# install_from DIRECTORY [PACKAGE...]
install_from() {
    local package files=()
    for package in "${@:2}"; do
        files+=("$1/$package"_*.deb)
    done
    dpkg --install "${files[@]}"
}

# The same contents under a higher version, in $LAB.
repack() {
    dpkg-deb --raw-extract "$BUILD/deb/$1"_*.deb "$LAB/$1"
    sed -i '/^Version:/s/$/+next/' "$LAB/$1/DEBIAN/control"
    dpkg-deb -Znone --build "$LAB/$1" "$LAB/$1_next.deb"
}

server_pids() {
    head -n 1 "$PGDATA/postmaster.pid"
    sql "SELECT pid FROM pg_stat_activity WHERE backend_type ~ 'checkpointer|writer' ORDER BY 1"
}

# debian_cluster NAME [SETTING...]: one that is not running, as far as its configuration goes.
debian_cluster() {
    local directory=/etc/postgresql/$PG_MAJOR/$1
    install -d -o postgres -g postgres "$directory" "$LAB/$1"
    printf '%s\n' "data_directory = '$LAB/$1'" "${@:2}" >"$directory/postgresql.conf"
}

@test "installed from the Debian packages, it paces a checkpoint" {
    install_from "$BUILD/deb" ckptd "$MODULE_PACKAGE"
    paces_a_checkpoint
}

@test "PostgreSQL does not notice an install, an upgrade during a checkpoint, a removal or a purge" {
    install_from "$BUILD/deb" ckptd "$MODULE_PACKAGE"
    units_are ActiveState inactive
    units_are UnitFileState disabled
    repack ckptd
    repack "$MODULE_PACKAGE"

    disk_create 320
    cluster_copy "$TEST_TEMPLATE" "$LAB/mnt/main"
    quick_checkpoints
    cluster_set "shared_preload_libraries = 'ckptd'" "checkpoint_completion_target = 0.1"
    cluster_start
    pids=$(server_pids)
    echo "# mine" >>/etc/ckptd/ckptd.ini
    printf '%s\n' "[daemon]" "pace_fast_checkpoints = yes" >/etc/ckptd/ckptd.ini.d/mine.ini
    systemctl enable --now ckptd
    wait_for 60 status_is '.probes.state == "on" and .clusters[0].module == "attached"'
    dirty_buffers 14000

    # Something to remember: the disk is saturated now, and not again.
    dd if=/dev/zero of="$LAB/mnt/load" bs=1M count=64 oflag=direct status=none
    disk_model cloud iops=200
    disk_fio "$LAB/mnt/load" 64M randwrite 8k 4 >/dev/null
    wait_for 60 status_is '.devices[0].capacity.iops != null'
    capacity=$(status '.devices[0].capacity.iops')

    checkpoint_begin
    wait_for 60 status_is '.clusters[0] | .phase == "write" and .checkpoint.paced'
    old_daemon=$(daemon_pid)
    install_from "$LAB" ckptd "$MODULE_PACKAGE" 2>"$LAB/upgrade.log"
    run -1 grep WARNING "$LAB/upgrade.log"
    has_exited "$old_daemon"
    wait_for 60 status_is '.clusters[0] | .module == "attached" and .phase == "write" and .checkpoint.paced'
    within 10 "$(status '.devices[0].capacity.iops')" "$capacity"
    systemctl is-enabled ckptd
    grep -x "# mine" /etc/ckptd/ckptd.ini

    disk_model instant
    cluster_set "checkpoint_completion_target = 0.001"
    sql "SELECT pg_reload_conf()"
    wait_for 120 checkpoint_is_over
    server_said 'checkpoint complete'

    new_daemon=$(daemon_pid)
    run -0 dpkg --remove ckptd "$MODULE_PACKAGE"
    contains "$output" "cluster in $PGDATA still preloads ckptd"
    has_exited "$new_daemon"
    [[ ! -e /usr/sbin/ckptd && -s /var/lib/ckptd/capacity.json && -s /etc/ckptd/ckptd.ini ]]

    dpkg --purge ckptd "$MODULE_PACKAGE"
    [[ $(find /etc /run /var/lib -name '*ckptd*' -prune) == /etc/ckptd ]]
    [[ $(find /etc/ckptd -type f) == /etc/ckptd/ckptd.ini.d/mine.ini ]]

    sql CHECKPOINT
    [[ $(server_pids) == "$pids" ]]
    # The backup that asked for the checkpoint is never finished, which the server remarks on.
    [[ $(grep -E 'ERROR|FATAL|PANIC|WARNING' "$PGHOST/server.log" | grep -v "aborting backup") == "" ]]
}

@test "an upgrade leaves a stopped service stopped" {
    install_from "$BUILD/deb" ckptd
    repack ckptd
    install_from "$LAB" ckptd
    contains "$(dpkg-query --show ckptd)" +next
    units_are ActiveState inactive
    units_are UnitFileState disabled
}

@test "removing the module names each cluster that preloads it, and no other" {
    install_from "$BUILD/deb" "$MODULE_PACKAGE"
    debian_cluster listed "shared_preload_libraries = 'auto_explain, \"\$libdir/ckptd\"'"
    debian_cluster altered
    echo "shared_preload_libraries = 'ckptd'" >"$LAB/altered/postgresql.auto.conf"
    debian_cluster broken "shared_preload_libraries = 'ckptd'" "this is no setting"
    debian_cluster overridden "shared_preload_libraries = 'ckptd'" "shared_preload_libraries = ''"
    debian_cluster namesake "shared_preload_libraries = 'my_ckptd' # not ckptd"

    cluster_copy "$TEST_TEMPLATE" "$LAB/by option"
    as_postgres "$PG_BIN/pg_ctl" start --wait --silent --log="$PGHOST/server.log" \
        -o "-k $PGHOST -c shared_preload_libraries=ckptd"

    run -0 dpkg --remove "$MODULE_PACKAGE"
    same_lines <(grep -oP 'cluster in \K.*(?= still preloads)' <<<"$output") - <<END
$LAB/altered
/etc/postgresql/$PG_MAJOR/broken
$LAB/listed
$LAB/by option
END
}

@test "once the setting is gone, the module is removed without a warning, even before a restart" {
    install_from "$BUILD/deb" "$MODULE_PACKAGE"
    cluster_copy "$TEST_TEMPLATE" "$LAB/main"
    cluster_set "shared_preload_libraries = 'ckptd'"
    cluster_start
    cluster_set "shared_preload_libraries = ''"

    run -0 dpkg --remove "$MODULE_PACKAGE"
    [[ $output != *WARNING* ]]
    cluster_stop
    cluster_start
}
