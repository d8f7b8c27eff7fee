# shellcheck shell=bash
# For the guest's tests of ckptd as a package or a clone has installed it.

ctl() {
    ckptctl "$@"
}

# What earlier tests have installed by hand would stand in for a package's files.
forget_ckptd() {
    make --silent uninstall
    rm -rf /run/systemd/system/ckptd* /etc/ckptd /var/lib/ckptd
    systemctl daemon-reload
}

explain_failure() {
    [[ -z ${BATS_TEST_COMPLETED:-} ]] || return 0
    ctl status || true
    journalctl --unit=ckptd --lines=20
    tail -n 20 "$LAB/pg/server.log" || true
}

# units_are PROPERTY VALUE: of every unit that the package has.
units_are() {
    local values
    values=$(basename --multiple "$LAB_TREE"/systemd/*.service |
        xargs systemctl show --value -p "$1" | sort -u | xargs)
    [[ $values == "$2" ]] || fail "$1 is \"$values\", not \"$2\""
}

daemon_pid() {
    systemctl show --value -p MainPID ckptd
}

# With nothing but what is installed, and its defaults. The server and the service stay running.
paces_a_checkpoint() {
    disk_create 320
    cluster_copy "$TEST_TEMPLATE" "$LAB/mnt/main"
    quick_checkpoints
    cluster_set "shared_preload_libraries = 'ckptd'" "checkpoint_completion_target = 0.008"
    cluster_start
    systemctl enable --now ckptd
    wait_for 60 status_is '.probes.state == "on" and .clusters[0].module == "attached"'
    status_is '.probes.signals | length > 0 and all(. == "proven")'
    sql "CREATE EXTENSION ckptd"

    dirty_buffers 14000
    checkpoint_begin
    wait_for 60 status_is '.clusters[0] | .phase == "write" and .checkpoint.paced'
    # The disk becomes too slow for the checkpoint's own schedule, so it has to be held.
    disk_model raid seek_usec=10000 bytes_per_second=300000 cache_bytes=100000
    wait_for 90 status_is '.clusters[0].checkpoint | .write_delay_usec + .sync_delay_usec > 1e6'
    disk_model instant
    wait_for 120 checkpoint_is_over
    wait_for 30 status_is '.clusters[0] | .last_checkpoint.delay_usec > 1e6 and .drained_bytes > 0'
}
