#!/usr/bin/env bats
# Lockdown lasts until the guest stops, so this file's name puts it last.

load ../helpers

setup() {
    lab_open
}

@test "the probes work under Secure Boot's lockdown, and name the stricter level as their obstacle" {
    pretend_cluster "$LAB/data"
    daemon_configure "probes = auto"
    echo integrity >/sys/kernel/security/lockdown
    daemon_start
    status_is '.probes.signals | length == 6 and all(. == "proven")'
    daemon_stop

    echo confidentiality >/sys/kernel/security/lockdown
    daemon_start
    status_is '.probes | .state == "off" and (.reason | test("lockdown"))'
    contains "$(ctl doctor)" "lockdown=integrity"
}
