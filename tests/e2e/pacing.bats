#!/usr/bin/env bats
# The real daemon and a real server, on the ordinary filesystem and without probes.

load ../helpers

setup() {
    lab_open
    need_block_device
    export CKPTD=$BUILD/sanitized/ckptd
}

# serve [DAEMON_SETTING...]
serve() {
    cluster_copy "$TEST_TEMPLATE" "$LAB/data"
    cluster_preload_module
    quick_checkpoints
    cluster_set "checkpoint_flush_after = ${FLUSH_AFTER:-256kB}"
    daemon_configure "probes = off" "$@"
    daemon_start
    cluster_start
    wait_until_idle
}

wait_until_idle() {
    wait_for 30 status_is '.clusters[0] | .module == "attached" and .phase == "idle"'
}

# The daemon starts with the table already dirty. So its first pass takes minutes at the ceiling,
# and no fsync can fall between two passes.
held_in() {
    daemon_stop
    dirty_buffers 14000
    daemon_start
    wait_until_idle
    checkpoint_begin
    wait_for 60 status_is ".clusters[0] | .phase == \"$1\" and .checkpoint.$1_delay_usec > 2e6"
    status_is '.clusters[0] | .checkpoint.paced and .leases_deferred > 0'
    contains "$(ctl status)" "paced; its writes waited"
    ! checkpoint_is_over
}

@test "a low ceiling holds the write phase, and killing the daemon frees it" {
    serve "max_rate = 16kB"
    held_in write
    reap ckptd KILL
    wait_for 60 checkpoint_is_over

    daemon_start
    wait_for 30 status_is '.clusters[0].module == "attached"'
    daemon_stop
}

@test "a low ceiling holds the sync phase, and killing the daemon frees it" {
    need_dirty_pages
    FLUSH_AFTER=0 serve "max_rate = 16kB"
    held_in sync
    reap ckptd KILL
    wait_for 60 checkpoint_is_over
}

@test "lifting the ceiling at a reload lets the checkpoint finish" {
    serve "max_rate = 16kB"
    held_in write
    daemon_configure "probes = off"
    kill -s HUP "$(pid_of ckptd)"
    wait_for 60 checkpoint_is_over
    wait_for 20 status_is '.clusters[0] | .phase == "idle" and .checkpoint.files_synced > 0'
    daemon_stop
}

@test "observe measures, but neither drains nor delays" {
    serve "policy = observe" "max_rate = 16kB" "pace_fast_checkpoints = yes"
    trace "$(pid_of ckptd)" --trace=sync_file_range
    dirty_buffers
    checkpoint_spread
    status_is '.clusters[0] | .leases_granted > 0 and .leases_deferred == 0 and .drained_bytes == 0'
    reap strace
    run -1 grep sync_file_range "$LAB/trace"
}

@test "with direct I/O there is no backlog: ckptd says so, and does nothing" {
    ((PG_MAJOR >= 16)) || skip "debug_io_direct came with PostgreSQL 16"
    serve "max_rate = 16kB"
    cluster_stop
    cluster_set "debug_io_direct = data"
    cluster_start
    wait_for 30 status_is '.clusters[0].explanation | test("debug_io_direct")'
    ctl watch --count 2 >/dev/null
    trace "$(pid_of ckptd)" --trace=sync_file_range
    dirty_buffers
    checkpoint_spread
    contains "$(ctl status)" "with debug_io_direct"
    reap strace
    run -1 grep sync_file_range "$LAB/trace"
}

@test "fsync-pause adds its pause between fsyncs, and drains nothing" {
    serve "policy = fsync-pause, fsync-ratio" "fsync_pause = 100ms"
    dirty_buffers
    checkpoint_spread
    wait_for 20 status_is '.clusters[0] | .phase == "idle" and .checkpoint.files_synced > 5'
    status_is '.clusters[0] | .policy == "fsync-ratio, fsync-pause" and .drained_bytes == 0 and
        .checkpoint.sync_delay_usec > (.checkpoint.files_synced - 1) * 50000'
    daemon_stop
}

@test "early-writeback starts on what is dirty when a checkpoint begins, and not before" {
    serve "policy = early-writeback"
    rewrite_pages "$PGDATA/base/1/99999" 200 1
    chown postgres "$PGDATA/base/1/99999"
    trace "$(pid_of ckptd)" --trace=sync_file_range
    dirty_buffers
    ctl watch --count 3 >/dev/null # time enough to begin too early
    run -1 grep sync_file_range "$LAB/trace"
    checkpoint_spread
    wait_for 20 grep -q '99999>, 0, [0-9]*, SYNC_FILE_RANGE_WRITE' "$LAB/trace"
}

@test "only the checkpointer may speak for a cluster, and not what else its user runs there" {
    serve
    knock() {
        "$@" timeout 20 socat -u "UNIX-CONNECT:$LAB/run/pace.sock,type=5" -
    }
    knock as_postgres
    (cd "$PGDATA" && knock env)
    knock as_postgres env --chdir="$PGDATA"
    run -1 grep detached "$LAB/ckptd.log"

    # Nor when its place is free. A program that the server runs is its descendant.
    sql "ALTER SYSTEM SET ckptd.enabled = off" "SELECT pg_reload_conf()"
    wait_for 30 status_is '.clusters[0].module == "absent"'
    sql "COPY (SELECT WHERE false) TO PROGRAM 'timeout 20 socat -u UNIX-CONNECT:$LAB/run/pace.sock,type=5 -'"
    status_is ".clusters[0].checkpointer_pid == $(checkpointer)"
}

@test "a directory that the sweep cannot list is named in an alert, until it can" {
    pretend_cluster "$LAB/data"
    mkdir "$PGDATA/lost+found"
    chmod 0 "$PGDATA/base/5" "$PGDATA/lost+found"
    daemon_configure "probes = off"
    spawn ckptd setpriv --bounding-set=-all --inh-caps=-all "$BUILD/ckptd" --config "$LAB/ckptd.ini"
    for mode in 0 400; do
        touch "$PGDATA/base/5/1"
        chmod "$mode" "$PGDATA/base/5"
        wait_for 30 status_is '.alerts | map(.message | test("cannot list .*/base/5,.*denied")) == [true]'
        chmod 700 "$PGDATA/base/5"
        wait_for 30 status_is '.alerts == []'
    done
}

# Dirties its pages at each call, in case the kernel gets there first.
has_drained_over() {
    [[ -e $PGDATA/base/5/1 ]] || allocate "$PGDATA/base/5/1" 64
    dirty_pages "$PGDATA/base/5/1" 2000 4
    status_is ".clusters[0].drained_bytes > $1"
}

@test "idle clusters on the same disk do not starve a busy one" {
    need_dirty_pages
    pretend_cluster "$LAB/data"
    daemon_configure "probes = off"
    for number in {1..40}; do
        (pretend_cluster "$LAB/idle$number")
        printf '%s\n' "[cluster idle$number]" "data_directory = $LAB/idle$number" >>"$LAB/ckptd.ini"
    done
    daemon_start
    wait_for 90 has_drained_over 30e6 # one step in 41 would take ages
    daemon_stop
}

@test "an idle cluster that is slow to list does not keep the others from being looked at" {
    need_dirty_pages
    (pretend_cluster "$LAB/slow")
    pretend_cluster "$LAB/data"
    daemon_configure "probes = off"
    printf '%s\n' "[cluster slow]" "data_directory = $LAB/slow" >>"$LAB/ckptd.ini"
    CKPTD=$BUILD/ckptd daemon_start
    wait_for 20 status_is '.clusters | all(.dirty_bytes == 0)'
    # One listing takes 5 s, so that cluster's next is due in 100 s.
    trace "$(pid_of ckptd)" --trace=getdents64 --trace-path="$LAB/slow" \
        --inject=getdents64:delay_exit=5s:when=1
    wait_for 30 grep -q DELAYED "$LAB/trace"
    wait_for 60 has_drained_over 0
}

@test "the drain goes through a file in order, only starts writeback, and keeps nothing open" {
    need_dirty_pages
    pretend_cluster "$LAB/data"
    daemon_configure "probes = off"
    CKPTD=$BUILD/ckptd daemon_start
    trace "$(pid_of ckptd)" --trace=sync_file_range,fsync,fdatasync,syncfs,sync,pwrite64,openat,open
    mkdir "$PGDATA/base/pgsql_tmp"
    for file in "$LAB/1" "$LAB/outside" "$PGDATA/base/pgsql_tmp/pgsql_tmp1.0" "$PGDATA/pg_wal/01" \
        "$PGDATA/base/5/t2_16386"; do
        allocate "$file" 25
        dirty_pages "$file" 200 16
    done
    ln -s "$LAB/outside" "$PGDATA/base/5/2"
    mv "$LAB/1" "$PGDATA/base/5/1"
    wait_for 60 status_is '.clusters[0].drained_bytes > 0 and .clusters[0].dirty_bytes == 0'
    reap strace

    grep -oP 'sync_file_range\(\K.*' "$LAB/trace" >"$LAB/calls"
    run -1 grep -vE '^[0-9]+<.*/base/5/1>, [0-9]+, [0-9]+, SYNC_FILE_RANGE_WRITE[) ]' "$LAB/calls"
    run -1 grep -E ' (fsync|fdatasync|syncfs|sync|pwrite64)\(|O_WRONLY|O_RDWR' <(grep -v "$LAB/state/" "$LAB/trace")
    # Each slice begins where the last one ended, until the file's end is reached.
    awk -F ', ' -v size="$(stat --format=%s "$PGDATA/base/5/1")" \
        '$2 != end { exit } { end = $2 + $3 } end >= size { exit } END { exit end < size }' "$LAB/calls"
    # It opens the directories for a moment, twice a second.
    holds_nothing() { [[ -z $(find "/proc/$(pid_of ckptd)/fd" -lname "$PGDATA*") ]]; }
    wait_for 20 holds_nothing
}

@test "any error that may mean lost pages is critical, and a shortage of memory is not" {
    pretend_cluster "$LAB/data"
    daemon_configure "probes = off"
    CKPTD=$BUILD/ckptd daemon_start
    for row in "ENOMEM cannot.drain" "EBADMSG may.have.been.lost"; do
        allocate "$PGDATA/base/5/1" 25
        trace "$(pid_of ckptd)" --trace=sync_file_range --inject=sync_file_range:error="${row% *}"
        dirty_pages "$PGDATA/base/5/1" 200 16
        wait_for 30 grep -q "${row#* }" "$LAB/ckptd.log"
        reap strace
    done
    status_is '.alerts | map(select(.severity == "critical").message | test("Bad message")) == [true]'
}

@test "a write error stops the drain on that filesystem, with a critical alert, until it is cleared" {
    need_dirty_pages
    pretend_cluster "$LAB/data"
    daemon_configure "probes = off"
    CKPTD=$BUILD/ckptd daemon_start
    trace "$(pid_of ckptd)" --trace=sync_file_range --inject=sync_file_range:error=ENOSPC
    rewrite_pages "$PGDATA/base/5/1" 200 16
    wait_for 30 status_is '.alerts[0].severity == "critical"'
    contains "$(status '.alerts[0].message')" "No space left on device"
    contains "$(ctl status)" CRITICAL

    dirty_pages "$PGDATA/base/5/2" 2000 1
    wait_for 30 status_is '.clusters[0].dirty_bytes > 8e6'
    reap strace
    (($(grep -c sync_file_range "$LAB/trace") == 1))

    # The halt is the filesystem's, so it outlasts a restore of the cluster.
    mv "$PGDATA" "$LAB/old"
    mkdir "$PGDATA"
    rewrite_pages "$PGDATA/1" 2000 1
    wait_for 30 status_is '.alerts | any(.message | test("no PG_VERSION"))'
    wait_for 30 status_is '.clusters[0].dirty_bytes > 8e6'
    status_is '.alerts[0].severity == "critical" and .clusters[0].drained_bytes < 1e6'
    touch "$PGDATA/PG_VERSION"

    # It outlasts a reload, a crash with either of its copies lost, and so a reboot.
    ctl reload
    for lost in state run; do
        wait_for 20 grep -q 'No space' "$LAB/run/halts.json"
        wait_for 20 grep -q 'No space' "$LAB/state/halts.json"
        reap ckptd KILL
        rm "$LAB/$lost"/halts.json*
        daemon_start
        ctl watch --count 2 >/dev/null
        status_is '.alerts[0].severity == "critical" and .clusters[0].drained_bytes == 0'
    done

    contains "$(ctl clear)" "Cleared: writeback of"
    dirty_pages "$PGDATA/1" 2000 1
    wait_for 30 status_is '.alerts == [] and .clusters[0].drained_bytes > 1e6'
    daemon_stop
    daemon_start
    status_is '.alerts == []'
    contains "$(ctl clear)" "no alert"
}

@test "an alert that the first release stored is taken over" {
    pretend_cluster "$LAB/data"
    daemon_configure "probes = off"
    install -D "$LAB_TREE/tests/data/halts-format-1.json" "$LAB/run/halts.json"
    daemon_start
    status_is '.alerts | map(.severity + ": " + .message[:12]) == ["critical: writeback in"]'
    wait_for 20 grep -q 'writeback in' "$LAB/state/halts.json"
    daemon_stop
}
