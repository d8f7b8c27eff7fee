#!/usr/bin/env bats
# Links and FIFOs that the cluster's user has put in the data directory.

load ../helpers

# Outside the cluster lie a directory of root's, one of the cluster's user, and a FIFO.
setup() {
    lab_open
    need_block_device
    pretend_cluster "$LAB/data"
    mkdir -p "$LAB"/{roots,home/{5,pg_tblspc},space/PG_15_202209061/5,roots/PG_15_202209061}
    mkfifo "$LAB/fifo"
    ln -s "$LAB/space" "$LAB/home/7"
    OUTSIDE=("$LAB"/{roots/1,roots/PG_15_202209061/1,home/1,home/5/1})
    touch "${OUTSIDE[@]}" "$PGDATA/base/5/1" "$LAB/space/PG_15_202209061/5/1"
    chown -R postgres "$LAB"/{data,home,space,fifo}
    daemon_configure "probes = off"
}

teardown() {
    rm -f "$PGDATA/postmaster.pid" # or pg_ctl would read it
    [[ -n ${BATS_TEST_COMPLETED:-} ]] || tail -n 8 "$LAB"/*.log
    lab_close
}

# plant NAME fifo|TARGET
plant() {
    rm -rf "${PGDATA:?}/$1"
    if [[ $2 == fifo ]]; then mkfifo "$PGDATA/$1"; else ln -s "$2" "$PGDATA/$1"; fi
    chown --no-dereference postgres "$PGDATA/$1"
}

# An O_PATH descriptor opens nothing, a listing is no file, and state_dir is the daemon's own.
opened() {
    grep -vE "O_PATH|O_DIRECTORY|$LAB/state/" "$LAB/trace" |
        grep -oP "= [0-9]+<$LAB/\K[^>]*" | sort -u | xargs
}

has_opened() {
    [[ $(opened) == "$*" ]]
}

# opens_only FILE...: the daemon starts, drains and stops, and these are all that it opens in $LAB.
opens_only() {
    local file
    daemon_start
    # With --status, strace keeps each call on one line.
    trace "$(pid_of ckptd)" --trace=open,openat,openat2 --status=successful,failed
    kill -s HUP "$(pid_of ckptd)" # so that a discovery is traced too
    wait_for 30 grep -q pg_wal "$LAB/trace"
    for file in "${OUTSIDE[@]}" "$LAB/space/PG_15_202209061/5/1" "$PGDATA/base/5/1"; do
        dirty_pages "$file" 20 2
    done
    wait_for 60 has_opened ckptd.ini "$@" || fail "it opened: $(opened)"
    wait_for 60 status_is '.clusters[0].dirty_bytes == 0'
    reap strace
    has_opened ckptd.ini "$@" || fail "it opened: $(opened)"
    run -1 grep -E "= [0-9]+<$LAB/(roots|home/|fifo)" <(grep -v O_PATH "$LAB/trace")
    ctl status --json >"$LAB/status"
    daemon_stop
}

warned_of() {
    contains "$(jq --raw-output '.alerts[].message' "$LAB/status")" "$1"
}

@test "a FIFO in place of any file or directory is not opened" {
    for name in PG_VERSION postmaster.pid pg_wal pg_tblspc global base/6 base/5/2; do
        plant "$name" fifo
    done
    opens_only data/base/5/1
    warned_of "pg_wal: Not a directory"
}

@test "a link to a FIFO in place of any file or directory is not opened" {
    for name in PG_VERSION postmaster.pid pg_wal pg_tblspc/1 global base/6 base/5/2; do
        plant "$name" "$LAB/fifo"
    done
    plant pg_tblspc/2 fifo
    opens_only data/base/5/1
}

@test "no link leads the drain to a file outside, nor a hard link to another user's" {
    plant pg_wal "$LAB/home"
    plant pg_tblspc "$LAB/home"
    plant global ../home
    plant base/6 "$LAB/roots"
    plant base/5/2 "$LAB/home/1"
    plant postmaster.pid "$LAB/roots/1"
    ln "$LAB/roots/1" "$PGDATA/base/5/3"
    opens_only data/base/5/1
}

@test "a tablespace's link reaches only PostgreSQL's directory, and only the user's own" {
    plant pg_wal "$LAB/roots"
    plant pg_tblspc/1 "$LAB/roots"
    plant pg_tblspc/2 "$LAB/home"
    plant pg_tblspc/3 3
    plant pg_tblspc/4 "/proc/self/root$LAB/roots"
    plant pg_tblspc/5 ../../space
    opens_only data/base/5/1 space/PG_15_202209061/5/1
    warned_of "pg_wal: it does not belong to the cluster's user"
}

@test "a link that takes for ever to follow does not keep the daemon from starting" {
    plant pg_wal "$LAB/home"
    spawn ckptd strace --daemonize --follow-forks --output=/dev/null --trace-path="$LAB/home" \
        --inject=fstatfs:delay_enter=25s:when=1 "$BUILD/ckptd" --config "$LAB/ckptd.ini"
    wait_for 60 status_is '.clusters | map(.directories) == [[]]'
    grep -q "does a mount hang" "$LAB/ckptd.log"
    wait_for 60 status_is '.clusters[0].directories != []'
    daemon_stop
}
