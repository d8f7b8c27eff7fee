# shellcheck shell=bash
# ckptd as `make install` leaves it.

ctl() {
    ckptctl "$@"
}

setup() {
    lab_open
    make --silent install
}

teardown() {
    [[ -n ${BATS_TEST_COMPLETED:-} ]] || { ctl status; journalctl --unit=ckptd --lines=20; }
    systemctl stop ckptd || true
    lab_close
}
