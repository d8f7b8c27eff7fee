# shellcheck shell=bash
# Real causes of slow commits, on a real server that commits throughout. The disks and the latency
# target are slowed to suit the guest.

export RAID="raid seek_usec=15000 bytes_per_second=5000000 cache_bytes=524288"
export VOLUME="cloud iops=80 bytes_per_second=5000000"

BRIEF_USEC=2000000

# serve_commits [module]
serve_commits() {
    disk_create 320 ext4 --faults
    cluster_copy "$TEST_TEMPLATE" "$LAB/mnt/data"
    quick_checkpoints
    cluster_set "shared_buffers = 4MB" "checkpoint_completion_target = 0.05" "jit = off"
    [[ -z ${1:-} ]] || cluster_preload_module
    cluster_start
    sql "CREATE TABLE log (v int)" "CREATE TABLE small (v int, pad text) WITH (fillfactor = 10)" \
        "CREATE TABLE wide (id int PRIMARY KEY, v int, pad text) WITH (fillfactor = 10)" \
        "INSERT INTO wide SELECT i, 0, repeat('x', 500) FROM generate_series(1, 1600) i" CHECKPOINT
    dd if=/dev/zero of="$LAB/mnt/backup" bs=1M count=64 oflag=direct conv=fsync status=none
    commit_steadily
}

commit_steadily() {
    echo "INSERT INTO log VALUES (1)" >"$LAB/commit.sql"
    spawn commits "$PG_BIN/pgbench" --no-vacuum --client=2 --rate=15 --latency-limit=500 \
        --time=3600 --file="$LAB/commit.sql"
}

observe() {
    daemon_configure "probes = on" "policy = observe" "commit_latency_target = 100ms"
    daemon_start
}

ticks_pass() {
    ctl watch --count $(($1 + 1)) >/dev/null
}

# The disk's model has been set, so it is seen calm first.
trial_begin() {
    ticks_pass 4
    BEGAN=$(date +%s%6N)
}

# Waits for a stall of some seconds, or for as long as one could take to show. A shorter one will
# do, so it is verdict_is that fails if there was none.
let_it_stall() {
    wait_for "${1:-20}" status_is '.clusters[0].stall.slow_usec > 3e6' 2>/dev/null || true
}

# measure MODEL: saturates the disk, so that the verdict can lean on its capacity.
measure() {
    cause_direct_writer "$1"
    trial_end
    status_is '.devices[0].capacity.iops > 0' || fail "the disk has not been measured"
}

# Leaves the trial's stalls in $LAB/stalls.
trial_end() {
    disk_model instant
    ticks_pass 3
    wait_for 60 status_is '.clusters[0].stall == null'
    ctl stalls --json >"$LAB/all-stalls"
    jq "[.stalls[] | select(.time_usec > $BEGAN)]" "$LAB/all-stalls" >"$LAB/stalls"
    sync --file-system "$PGDATA"
}

# verdict_is VERDICT [PROCESS]: of the trial's longest stall. On a busy machine the guest has brief
# stalls of its own, which may have another, but none may blame an innocent checkpoint.
verdict_is() {
    jq --raw-output '.[] | "# \(.verdict) (\(.process // "no process")), for \(.slow_usec / 1e6) s"' \
        "$LAB/stalls" >&3
    # shellcheck disable=SC2016 # for jq
    json_is --arg verdict "$1" --arg process "${2:-}" --argjson brief "$BRIEF_USEC" '
        def is_right: .verdict == $verdict and ($process == "" or .process == $process);
        (max_by(.slow_usec) | is_right) and
            all(is_right or (.slow_usec < $brief and .verdict != "checkpoint"))' "$LAB/stalls" ||
        fail "not $*: $(cat "$LAB/stalls")"
}

# The reads push them out of PostgreSQL's buffers, and into the kernel's.
leave_pages_dirty() {
    local read="SELECT sum(v) FROM wide WHERE id > 0 AND id % 4 > 0"
    sql "UPDATE wide SET v = v + 1 WHERE id % 4 = 0" "SET enable_seqscan = off" \
        "SET enable_bitmapscan = off" "$read" "$read" >/dev/null
}

# Each takes a disk's model.

cause_checkpoint() {
    leave_pages_dirty
    disk_model "$1"
    trial_begin
    sql CHECKPOINT
}

hurry_flusher() {
    echo 50 | tee /proc/sys/vm/dirty_{expire,writeback}_centisecs >/dev/null
}

wake_flusher() {
    hurry_flusher
    let_it_stall
    restore_writeback
}

# Also for a teardown, so that a test which fails halfway changes nothing for the next.
restore_writeback() {
    echo 0 >/proc/sys/vm/dirty_writeback_centisecs
    echo 3000 >/proc/sys/vm/dirty_expire_centisecs
    echo 20 >/proc/sys/vm/dirty_ratio
}

cause_flusher() {
    leave_pages_dirty
    disk_model "$1"
    trial_begin
    wake_flusher
}

run_fio() {
    spawn fio disk_fio "$LAB/mnt/backup" 64M "$1" 8k 6 --iodepth=32
    wait_for 90 has_exited "$(pid_of fio)"
    reap fio
}

cause_direct_writer() {
    disk_model "$1"
    trial_begin
    run_fio randwrite
}

# The kernel's flusher does the writing, but the pages are dd's.
cause_buffered_writer() {
    disk_model "$1"
    trial_begin
    dd if=/dev/zero of="$LAB/mnt/backup" bs=1M count=40 conv=notrunc status=none
    wake_flusher
}

# It has 400 buffers to write, with a nap after each, until CHECKPOINT hurries it.
start_gentle_checkpoint() {
    sql "TRUNCATE small" "INSERT INTO small SELECT 0, repeat('x', 500) FROM generate_series(1, 400)"
    checkpoint_begin
    wait_for 60 checkpoint_is_running
    ticks_pass 3 # the switch of WAL segments that came before it is a burst of its own
}

checkpoint_is_running() {
    grep 'checkpoint \(starting\|complete\)' "$PGHOST/server.log" | tail -n 1 | grep -q starting
}

end_gentle_checkpoint() {
    disk_model instant
    sql CHECKPOINT
    reap backup
}

cause_writer_beside_checkpoint() {
    start_gentle_checkpoint
    disk_model "$1"
    BEGAN=$(date +%s%6N)
    checkpoint_is_running
    run_fio randwrite
    end_gentle_checkpoint
}

cause_latency() {
    disk_model "$1"
    trial_begin
    disk_model cloud latency_usec=400000
    let_it_stall
}

cause_freeze() {
    disk_model "$1"
    trial_begin
    disk_model freeze
    let_it_stall
    disk_model mend
}

update_at() {
    printf '%s\n' '\set id random(1, 1600)' "UPDATE wide SET v = v + 1 WHERE id = :id" >"$LAB/update.sql"
    PGOPTIONS="-c backend_flush_after=8kB -c synchronous_commit=off" spawn updates \
        "$PG_BIN/pgbench" --no-vacuum --client=4 --rate="$1" --time=600 --file="$LAB/update.sql"
}

# The load stays as it was, and the volume's credit runs out.
cause_less_capacity() {
    disk_model cloud iops=400
    update_at 50
    ticks_pass 12
    trial_begin
    disk_model cloud iops=15
    let_it_stall
    reap updates
}

cause_overload() {
    disk_model "$1"
    trial_begin
    update_at 400
    let_it_stall 40
    reap updates
}

# A copy to the slow disk fills a low limit, at which the kernel holds every writer.
cause_throttling() {
    disk_model cloud iops=2000 bytes_per_second=2000000
    trial_begin
    dd if=/dev/zero of="$LAB/mnt/backup" bs=1M count=60 conv=notrunc status=none
    echo 1000000 >/proc/sys/vm/dirty_bytes
    let_it_stall
    restore_writeback
}

CGROUP=/sys/fs/cgroup/server

# A file's writes are charged to whoever first dirtied it, so this comes before the server's files.
join_cgroup() {
    echo +io +memory >/sys/fs/cgroup/cgroup.subtree_control
    mkdir -p "$CGROUP"
    echo "$BASHPID" >"$CGROUP/cgroup.procs"
}

# The disk is idle, and the cgroup holds the server's writes back.
cause_cgroup_limit() {
    disk_model "$1"
    trial_begin
    echo "$(cat "$(disk_sysfs)/dev") wiops=2" >"$CGROUP/io.max"
    let_it_stall
    lift_cgroup_limit
}

lift_cgroup_limit() {
    [[ -z ${DISK:-} || ! -e $CGROUP/io.max ]] || echo "$(cat "$(disk_sysfs)/dev") wiops=max" >"$CGROUP/io.max"
}
