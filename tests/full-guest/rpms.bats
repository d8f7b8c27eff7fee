#!/usr/bin/env bats
# The RPMs from install to removal. `make rpm` builds them. The guest is Debian, so rpm can check no
# dependency, and a copy of Debian's server stands where PostgreSQL's own RPM would put it.

load ../helpers
load installed

HOME_OF_SERVER=/usr/pgsql-$PG_MAJOR

setup_file() {
    compgen -G "$BUILD/rpm/ckptd-*.rpm" >/dev/null || fail "There are no RPMs. Run: make rpm"
    forget_ckptd
    mkdir -p "$HOME_OF_SERVER"/{bin,lib}
    cp "$PG_BIN"/{postgres,pg_ctl} "$HOME_OF_SERVER/bin/"
    ln -s "$PG_BIN/psql" "$HOME_OF_SERVER/bin/"
    # The copy finds its libraries beside it, but its extensions only where Debian has them.
    ln -s "$HOME_OF_SERVER"/share/extension/ckptd{.control,--1.sql} "$(pg_config --sharedir)/extension/"
}

teardown_file() {
    rm -r "$HOME_OF_SERVER" "$(pg_config --sharedir)"/extension/ckptd*
}

setup() {
    lab_open
    PG_BIN=$HOME_OF_SERVER/bin
}

teardown() {
    explain_failure
    rpm_erase &>/dev/null || true
    rm -rf /etc/ckptd /var/lib/{ckptd,pgsql}
    lab_close
}

# Debian's rpm asks for --force-debian before it changes anything.
rpm_install() {
    rpm --force-debian --nodeps --upgrade "$BUILD"/rpm/ckptd{,"_$PG_MAJOR"}-[0-9]*."$(uname -m)".rpm
}

rpm_erase() {
    rpm --force-debian --nodeps --erase ckptd "ckptd_$PG_MAJOR"
}

@test "installed from the RPMs, it paces a checkpoint, and PostgreSQL outlives their removal" {
    rpm_install
    getent passwd ckptd
    units_are ActiveState inactive
    units_are UnitFileState disabled
    paces_a_checkpoint
    writer=$(checkpointer)
    grep -q "$HOME_OF_SERVER/lib/ckptd.so" "/proc/$writer/maps"

    echo "# mine" >>/etc/ckptd/ckptd.ini
    daemon=$(daemon_pid)
    run -0 rpm_erase
    contains "$output" "cluster in $PGDATA still preloads ckptd"
    has_exited "$daemon"
    [[ ! -e /usr/sbin/ckptd && ! -L /etc/systemd/system/multi-user.target.wants/ckptd.service ]]
    grep -x "# mine" /etc/ckptd/ckptd.ini.rpmsave
    sql CHECKPOINT
    [[ $(checkpointer) == "$writer" ]]
}

# To reinstall, rpm runs the scripts of an upgrade.
@test "an upgrade of the RPM restarts a running service, and leaves the other stopped" {
    rpm_install
    systemctl enable --now ckptd
    echo "# mine" >>/etc/ckptd/ckptd.ini
    daemon=$(daemon_pid)

    rpm --force-debian --nodeps --reinstall "$BUILD"/rpm/ckptd-[0-9]*."$(uname -m)".rpm
    has_exited "$daemon"
    systemctl is-active ckptd
    systemctl is-enabled ckptd
    run -3 systemctl is-active ckptd-exporter
    grep -x "# mine" /etc/ckptd/ckptd.ini
}

@test "removing the module's RPM names a stopped cluster that preloads it" {
    rpm_install
    data=/var/lib/pgsql/$PG_MAJOR/data
    install -d -o postgres -g postgres "$data"
    echo "shared_preload_libraries = 'ckptd'" >"$data/postgresql.conf"
    run -0 rpm_erase
    contains "$output" "cluster in $data still preloads ckptd"
}
