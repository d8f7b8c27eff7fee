#!/usr/bin/env bats
# What systemd does for the daemon.

load ../helpers
load ../guest/service

@test "systemd restarts a daemon whose runtime directory is deleted" {
    systemctl start ckptd
    rm -r /run/ckptd
    wait_for 120 status_is '.protocol == 1'
    journalctl --unit=ckptd | grep 'stopping, since "/run/ckptd" is lost'
}

@test "systemd reloads the service, refuses a bad file, and restarts a hung daemon" {
    mkdir -p /run/systemd/system/ckptd.service.d
    printf '%s\n' "[Service]" WatchdogSec=6 >/run/systemd/system/ckptd.service.d/quick.conf
    systemctl daemon-reload
    systemctl start ckptd
    pid=$(systemctl show --value -p MainPID ckptd)

    echo "polcy = observe" >>/etc/ckptd/ckptd.ini
    run ! systemctl reload ckptd
    cp conf/ckptd.ini /etc/ckptd/ckptd.ini
    printf '%s\n' "[cluster away]" "data_directory = $LAB/away" >>/etc/ckptd/ckptd.ini
    systemctl reload ckptd
    wait_for 30 status_is '.alerts | any(.message | test("away: No such file"))'
    cp conf/ckptd.ini /etc/ckptd/ckptd.ini
    journal_has() {
        journalctl --unit=ckptd | grep -- "$1"
    }
    wait_for 30 journal_has 'reloaded /etc/ckptd/ckptd.ini'
    journal_has 'did you mean "policy"'

    sleep 8 # longer than the watchdog, which a healthy daemon keeps fed
    [[ $(systemctl show --value -p MainPID ckptd) == "$pid" ]]
    kill -s STOP "$pid"
    wait_for 60 journal_has 'Watchdog timeout'
    kill -s CONT "$pid" || true
    wait_for 60 has_exited "$pid"
    wait_for 60 status_is '.protocol == 1'

    systemctl stop ckptd
    make --silent uninstall
    [[ -z $(find /usr/local /etc/ckptd -type f 2>/dev/null) ]]
}
