#!/usr/bin/env bats
# The service, with a mount that really hangs: a FUSE filesystem whose server is stopped.

load ../helpers
load ../guest/service

teardown() {
    [[ -n ${BATS_TEST_COMPLETED:-} ]] || journalctl --unit=ckptd --lines=20
    [[ ! -e $LAB/emudisk.pid ]] || kill -s CONT "$(pid_of emudisk)"
    systemctl stop ckptd || true
    cp conf/ckptd.ini /etc/ckptd/ckptd.ini
    rm -f /run/systemd/system/ckptd.service.d/root.conf
    systemctl daemon-reload
    lab_close
}

configure() {
    printf '%s\n' "[cluster $1]" "data_directory = $2" >>/etc/ckptd/ckptd.ini
}

is_watched() {
    status_is ".clusters | any(.name == \"$1\" and .directories != [])"
}

alerts_of_hang() {
    status_is ".alerts | any(.message | test(\"stuck.*no answer from\"))"
}

@test "the service starts, reloads and stops while a mount hangs" {
    mkdir "$LAB/fuse"
    spawn emudisk "$BUILD/emudisk" "$LAB/fuse" 16
    wait_for 20 test -e "$LAB/fuse/disk"
    # A FUSE mount refuses at once any user but its own.
    mkdir -p /run/systemd/system/ckptd.service.d
    printf '%s\n' "[Service]" User=root >/run/systemd/system/ckptd.service.d/root.conf
    systemctl daemon-reload

    sed -i '/^\[daemon\]/a probes = off' /etc/ckptd/ckptd.ini
    configure stuck "$LAB/fuse/data"
    pretend_cluster "$LAB/good"
    configure good "$PGDATA"
    kill -s STOP "$(pid_of emudisk)"
    timeout 60 systemctl start ckptd
    wait_for 30 is_watched good
    alerts_of_hang

    pretend_cluster "$LAB/new"
    configure new "$PGDATA"
    timeout 60 systemctl reload ckptd
    wait_for 30 is_watched new
    timeout 60 systemctl stop ckptd
    [[ $(systemctl show --value -p Result ckptd) == success ]]

    timeout 60 systemctl start ckptd
    wait_for 30 alerts_of_hang
    kill -s CONT "$(pid_of emudisk)"
    wait_for 30 status_is '.alerts | any(.message | test("stuck.*No such file"))'
}
