#!/usr/bin/env bats
# Real clusters behind links, mounts and namespaces, which the daemon finds by itself.

load ../helpers

setup() {
    lab_open
    disk_create 320 ext4 --faults
    SLOW=${DISK#/dev/}
    printf '%s\n' "[daemon]" "runtime_dir = $LAB/run" "state_dir = $LAB/state" "probes = on" >"$LAB/ckptd.ini"
}

teardown() {
    [[ -n ${BATS_TEST_COMPLETED:-} ]] || { ctl status; tail -n 8 "$LAB"/*.log "$LAB"/pg/*.log; } || true
    disk_model mend
    [[ ! -e $LAB/container.pid ]] || pkill --signal KILL --parent "$(pid_of container)" || true
    [[ ! -d $LAB/bound ]] || { cluster_stop immediate; umount --quiet "$LAB/bound" || true; }
    lab_close
}

small_buffers() {
    quick_checkpoints
    cluster_set "shared_buffers = 1MB"
}

# old_table NAME [CLAUSE]: one whose pages have their blocks, so that the daemon may start them.
old_table() {
    sql "CREATE TABLE $1 ${2:-} AS SELECT repeat('x', 1000) FROM generate_series(1, 7000)"
    sync "${VOLUME:-$PGDATA}/$(sql "SELECT pg_relation_filepath('$1')")"
    ctl watch --count 2 >/dev/null
}

rewrite() {
    sql "SELECT count(*) FROM (SELECT FROM $1 FOR UPDATE) locked" >/dev/null
}

# is_drained [CLAUSE]: a table's pages reach the disk with no checkpoint.
is_drained() {
    local before table=t$RANDOM
    old_table "$table" "${1:-}"
    before=$(status '.clusters[0].writeback.bytes')
    rewrite "$table"
    wait_for 90 status_is ".clusters[0] | .writeback.bytes > $before + 5e6 and .drained_bytes > 0"
}

directories_are() {
    status_is ".alerts == [] and (.clusters[0].directories | map([.role, .device]) | sort) == $1"
}

syncs_wal_by() {
    [[ $(sql "SHOW wal_sync_method") == "$1" ]]
}

@test "a data directory behind chained links and a bind mount, with spaces and accents, is paced" {
    cluster_copy "$TEST_TEMPLATE" "$LAB/mnt/données 1"
    mkdir "$LAB/bound"
    mount --bind "$PGDATA" "$LAB/bound"
    ln -s bound "$LAB/über link"
    ln -s "./über link" "$LAB/first"
    cluster_use "$LAB/first"
    small_buffers
    cluster_preload_module
    cluster_start

    for names_it in no yes; do
        [[ $names_it == no ]] || PGDATA="$LAB/über link" daemon_configure "probes = on"
        daemon_start
        wait_for 30 status_is '.clusters | map(.module) == ["attached"]'
        directories_are "[[\"data\", \"$SLOW\"], [\"wal\", \"$SLOW\"]]"
        is_drained
        daemon_stop
    done
}

@test "WAL and a new tablespace on other devices are followed, and a slow device holds up no drain on a fast one" {
    cluster_copy "$TEST_TEMPLATE" "$LAB/data"
    small_buffers
    cluster_start
    daemon_start
    directories_are '[["data", "vda"], ["wal", "vda"]]'

    install -d -o postgres -m 700 "$LAB/mnt/table space"
    sql "CREATE TABLESPACE slow LOCATION '$LAB/mnt/table space'"
    wait_for 30 directories_are "[[\"data\", \"vda\"], [\"tablespace\", \"$SLOW\"], [\"wal\", \"vda\"]]"
    is_drained "TABLESPACE slow"

    old_table stuck "TABLESPACE slow"
    disk_model cloud iops=20 bytes_per_second=30000
    rewrite stuck
    is_drained
    status_is '.clusters[0].dirtiest_files | any((.path | test("pg_tblspc")) and .dirty_bytes > 2e6)'
    disk_model instant

    sql "DROP SCHEMA public CASCADE" "CREATE SCHEMA public" "DROP TABLESPACE slow"
    cluster_stop
    mv "$PGDATA/pg_wal" "$LAB/mnt/wal"
    ln -s ../mnt/wal "$PGDATA/pg_wal"
    cluster_start
    wait_for 30 directories_are "[[\"data\", \"vda\"], [\"wal\", \"$SLOW\"]]"
    sql "CREATE TABLE last (n int)"
    disk_model cloud latency_usec=100000
    for method in fsync fdatasync open_sync open_datasync; do
        sql "ALTER SYSTEM SET wal_sync_method = $method" "SELECT pg_reload_conf()"
        wait_for 20 syncs_wal_by $method
        ctl watch --count 2 >/dev/null
        grown=$(status '.clusters[0].wal_flushes | ".count >= \(.count) + 3 and .total_usec >= \(.total_usec) + 3e5"')
        sql "INSERT INTO last VALUES ("{1,2,3}")"
        wait_for 20 status_is ".clusters[0].wal_flushes | $grown"
    done
    daemon_stop
}

# write_delay_is TABLE CONDITION: of a spread checkpoint that has only that table's pages to write.
write_delay_is() {
    sql "UPDATE $1 SET v = v + 1"
    checkpoint_begin
    wait_for 60 status_is '.clusters[0] | .phase == "write" and .checkpoint.paced'
    wait_for 20 status_is '.clusters[0] | .phase != "write" or .checkpoint.write_delay_usec > 2e6'
    status_is ".clusters[0].checkpoint | .paced and .write_delay_usec $2"
}

@test "a frozen device holds up the checkpointer's writes to itself, and not those to another" {
    cluster_copy "$TEST_TEMPLATE" "$LAB/data"
    quick_checkpoints
    cluster_preload_module
    cluster_start
    install -d -o postgres -m 700 "$LAB/mnt/space"
    rows="AS SELECT 0 AS v, repeat('x', 500) FROM generate_series(1, 600)"
    sql "CREATE TABLESPACE slow LOCATION '$LAB/mnt/space'" \
        "CREATE TABLE fast WITH (fillfactor = 10) $rows" \
        "CREATE TABLE slow WITH (fillfactor = 10) TABLESPACE slow $rows" CHECKPOINT
    daemon_start
    wait_for 60 status_is '.clusters[0] | .module == "attached" and .dirty_bytes_basis == "exact"'

    dd if=/dev/zero of="$LAB/mnt/neighbour" bs=4k count=1 oflag=direct conv=fsync status=none
    # Writing to a file waits for the journal, unless that has all it needs in memory, and no commit
    # of it has begun on the frozen device.
    mount -o remount,noatime,commit=3600 "$LAB/mnt"
    sql "UPDATE slow SET v = 1" CHECKPOINT
    disk_model freeze
    spawn neighbour dd if="$LAB/mnt/neighbour" of=/dev/null bs=4k iflag=direct
    wait_for 30 status_is ".devices | any(.name == \"$SLOW\" and .limit == \"frozen\")"
    write_delay_is fast "< 2e6"
    wait_for 60 checkpoint_is_over
    write_delay_is slow "> 2e6"
    disk_model mend
    wait_for 60 checkpoint_is_over
    daemon_stop
}

# The server is user 999 in there and 70999 out here, and has its volume and the sockets at paths
# that are empty out here.
start_container() {
    chown -R 70999:70999 "$PGDATA" "$PGHOST"
    mkdir -p /srv/inside/{data,sockets} "$LAB/run"
    cat >"$LAB/container" <<END
mount --bind "$PGDATA" /srv/inside/data
mount --bind "$LAB/run" /srv/inside/sockets
umount "$LAB/mnt"
exec setpriv --reuid=70999 --regid=70999 --clear-groups unshare --map-user=999 --map-group=999 \
    "$PG_BIN/postgres" -D /srv/inside/data -k "$PGHOST" -c ckptd.socket=/srv/inside/sockets/pace.sock
END
    spawn container unshare --mount --pid --fork --mount-proc sh -e "$LAB/container"
    wait_for 60 "$PG_BIN/pg_isready" --quiet
    VOLUME=$PGDATA
    unset PGDATA # its postmaster.pid has a process id that means another process out here
}

@test "a cluster in its own mount, PID and user namespaces is drained and paced, across a restart of the daemon" {
    cluster_copy "$TEST_TEMPLATE" "$LAB/mnt/volume"
    small_buffers
    cluster_preload_module
    start_container
    for _ in 1 2; do
        daemon_start
        wait_for 30 status_is '.clusters | map([.data_directory, .module]) == [["/srv/inside/data", "attached"]]'
        for kind in mnt pid user; do
            [[ $(readlink "/proc/$(status '.clusters[0].checkpointer_pid')/ns/$kind") != $(readlink "/proc/self/ns/$kind") ]]
        done
        [[ -e $VOLUME/PG_VERSION && ! -e /srv/inside/data/PG_VERSION ]]
        is_drained
        checkpoint_spread
        wait_for 20 status_is '.clusters[0] | .leases_granted > 0 and .last_checkpoint.cause == "request"'
        contains "$(ctl doctor | tr -s ' \n' ' ')" "as in a container"
        daemon_stop
    done
}
