#!/usr/bin/env bats
# The probes, on an emulated disk, against counts that owe nothing to them.

load ../helpers
load probes

# The count to compare with is what the disk receives when the files are synced.
counts_dirty_bytes_on() {
    watch "$1" observe
    status_is '.probes.signals | length == 6 and all(. == "proven")'
    files=("$PGDATA/base/5/1" "$PGDATA/base/5/2")
    dirty_pages "${files[0]}" 4000 1
    dirty_pages "${files[1]}" 1000 1
    sync "${files[@]}"
    wait_for 20 status_is '.clusters[0].dirty_bytes == 0'

    dirty_pages "$LAB/mnt/outside" 2000 1
    dirty_pages "${files[0]}" 500 6 1024
    dirty_pages "${files[0]}" 500 3 1024 # half of these are dirty already
    dirty_pages "${files[1]}" 300 1
    wait_for 20 status_is '.clusters[0].dirtiest_files[1].dirty_bytes >= 300 * 8192'
    ctl status --json | jq '.clusters[0]' >"$LAB/before"
    # shellcheck disable=SC2016 # for jq
    json_is --arg path "${files[0]}" '.dirtiest_files | length == 2 and (.[0] |
        .path == $path and .from_offset == 1024 * 8192 and .to_offset == 4032 * 8192)' "$LAB/before"

    written=$(disk_counter written_bytes)
    for file in "${files[@]}"; do
        # Unlike fsync, this does not commit the journal, nor write the file outside.
        python3 -c 'import ctypes, os, sys
zero = ctypes.c_long(0)
sys.exit(ctypes.CDLL(None).sync_file_range(os.open(sys.argv[1], 0), zero, zero, 7))' "$file"
    done
    written=$(($(disk_counter written_bytes) - written))
    echo "# $1: the probes counted $(jq .dirty_bytes "$LAB/before") bytes, the disk $written" >&3
    within 10 "$(jq .dirty_bytes "$LAB/before")" "$written"

    sync "$LAB/mnt/outside"
    wait_for 20 status_is '.clusters[0] | .dirty_bytes == 0 and .writeback_bytes == 0'
    within 10 "$(($(status '.clusters[0].writeback.bytes') - $(jq .writeback.bytes "$LAB/before")))" "$written"
    status_is '.clusters[0].data_fsyncs.count == 2'
}

@test "on ext4, dirty bytes match the disk's count, and other files are not counted" {
    counts_dirty_bytes_on ext4
}

@test "on XFS, dirty bytes match the disk's count, and other files are not counted" {
    counts_dirty_bytes_on xfs
}

@test "a tablespace is counted, and files that are deleted or truncated are forgotten" {
    watch ext4 observe
    mkdir -p "$LAB/mnt/space/PG_15_202209061/5"
    ln -s "$LAB/mnt/space" "$PGDATA/pg_tblspc/16400"
    wait_for 30 counted_in_tablespace
    dirty_pages "$PGDATA/base/5/1" 256 1
    dirty_pages "$PGDATA/base/5/2" 512 1
    wait_for 20 dirty_bytes_near $((769 * 8192))

    rm "$PGDATA/base/5/1"
    truncate --size=1M "$PGDATA/base/5/2"
    wait_for 20 dirty_bytes_near $((129 * 8192))
}

# A page raises its event only as it turns dirty, so each try starts from a clean one.
counted_in_tablespace() {
    status_is '.clusters[0].dirtiest_files[0].path | test("pg_tblspc/16400/PG_15_202209061/5/9$")' && return
    rm -f "$LAB/mnt/space/PG_15_202209061/5/9"
    dirty_pages "$LAB/mnt/space/PG_15_202209061/5/9" 1 1
    sleep 1
    false
}

@test "WAL that is written before pg_wal is watched is never taken for data" {
    disk_create 320 ext4
    pretend_cluster "$LAB/mnt/data"
    rmdir "$PGDATA/pg_wal"
    daemon_configure "probes = on" "policy = observe"
    daemon_start

    kill -STOP "$(pid_of ckptd)"
    mkdir "$PGDATA/pg_wal"
    dirty_pages "$PGDATA/pg_wal/01" 64 1
    kill -CONT "$(pid_of ckptd)"
    wait_for 30 status_is '.clusters[0].directories | any(.role == "wal")'

    dirty_pages "$PGDATA/base/5/1" 8 1
    wait_for 20 status_is '.clusters[0].dirtiest_files | any(.path | endswith("base/5/1"))'
    status_is '.clusters[0].dirtiest_files | all(.path | contains("pg_wal") | not)'
}

# times_wal_flushes_on FILESYSTEM TIMER
times_wal_flushes_on() {
    watch "$1" observe
    status_is ".probes.flush_timer == \"$2\""
    run -1 grep 'tp_name:.sys_e' "/proc/$(pid_of ckptd)"/fdinfo/*
    dirty_pages "$PGDATA/pg_wal/01" 4 1
    dirty_pages "$PGDATA/base/5/1" 64 1
    sync --file-system "$PGDATA"
    disk_model cloud latency_usec=200000
    python3 -c 'import os, sys
for flags, flush in (0, os.fsync), (0, os.fdatasync), (os.O_DSYNC, id), (os.O_SYNC, id), (0, id):
    fd = os.open(sys.argv[1], os.O_WRONLY | flags)
    os.pwrite(fd, b"x" * 8192, 0)
    flush(fd)' "$PGDATA/pg_wal/01"
    wait_for 20 status_is '.clusters[0].wal_flushes | .count == 4 and .total_usec >= 4 * 200000'
    status_is '.clusters[0] | .data_fsyncs.count == 0 and .dirty_bytes == 0'
}

@test "a checkpointer's own flushes in pg_wal are not taken for commits" {
    watch ext4 observe
    cp /usr/bin/python3 "$LAB/postgres"
    # shellcheck disable=SC2016 # for the shell inside
    spawn checkpointer env --chdir="$PGDATA" bash -c 'exec -a "postgres: checkpointer " "$@"' - "$LAB/postgres" -c '
import os, time
while True:
    for path in "pg_wal/xlogtemp.1", "base/5/1":
        with open(path, "w") as file:
            os.fsync(file)
    time.sleep(0.2)'
    wait_for 60 status_is '.clusters[0].checkpointer_pid != null'
    ctl watch --count 3 >/dev/null
    before=$(status '.clusters[0] | {data: .data_fsyncs.count, wal: .wal_flushes.count} | tojson')
    wait_for 60 status_is ".clusters[0].data_fsyncs.count > ($before).data + 5"
    status_is ".clusters[0].wal_flushes.count == ($before).wal"
}

@test "on XFS, every way of flushing WAL is timed, with no tax on other system calls" {
    times_wal_flushes_on xfs fentry
}

@test "a flush whose end the kernel skips, because another tracer attaches, is no lasting stall" {
    watch xfs observe --faults
    dirty_pages "$PGDATA/pg_wal/01" 1 1
    disk_model freeze
    spawn sync sync --data "$PGDATA/pg_wal/01"
    wait_for 30 status_is '.clusters[0].stall != null'

    # Its self-test attaches to the same calls.
    sed '/^\(runtime\|state\)_dir/s/$/2/' "$LAB/ckptd.ini" >"$LAB/second.ini"
    spawn second "$BUILD/ckptd" --config "$LAB/second.ini"
    wait_for 60 grep -q 'is running' "$LAB/second.log"
    disk_model mend
    wait_for 120 has_exited "$(pid_of sync)"
    wait_for 30 status_is '.clusters[0].stall == null'
}

@test "WAL is timed on a kernel that refuses fentry, where a writer that is stopped is no stall" {
    echo 0 >/proc/sys/kernel/ftrace_enabled
    times_wal_flushes_on xfs scheduler
    echo 1 >/proc/sys/kernel/ftrace_enabled
    status_is '.probes.signals.wal_flushes == "proven"'

    # The signal comes during the flush, so it takes effect on the way out of the call.
    disk_model cloud latency_usec=8000000
    dirty_pages "$PGDATA/pg_wal/01" 1 1
    spawn sync sync --data "$PGDATA/pg_wal/01"
    wait_for 20 status_is '.devices[0].in_flight > 0'
    kill -s STOP "$(pid_of sync)"
    disk_model instant
    wait_for 40 status_is '.clusters[0] | .wal_flushes.count == 5 and .stall == null'
}

@test "on ext4 too, wherever state_dir is, and so are reads and requests in flight" {
    ln -s "$(mktemp -d /dev/shm/state.XXXXXX)" "$LAB/state"
    times_wal_flushes_on ext4 ext4
    reads=$(status '.devices[0].reads | "(.count == \(.count) + 3 and .total_usec >= \(.total_usec) + 600000)"')
    dd if="$PGDATA/base/5/1" of=/dev/null bs=8k count=3 iflag=direct
    wait_for 20 status_is ".devices[0].reads | $reads"

    dirty_pages "$PGDATA/base/5/1" 8 2
    disk_model cloud latency_usec=8000000
    spawn sync sync --data "$PGDATA/base/5/1"
    wait_for 20 status_is '.clusters[0].writeback_bytes == 8 * 8192 and
        (.devices[0] | .oldest_write_usec > 1e6 and .in_flight > 0 and .limit == "frozen")'
}

@test "the drain writes what the probes mark, in order, and what was dirty before them" {
    disk_create 320
    pretend_cluster "$LAB/mnt/data"
    # Unsynced, the allocation would make ext4's next journal commit write the file's dirty pages.
    dd if=/dev/zero of="$PGDATA/base/5/1" bs=1M count=64 oflag=direct conv=fsync status=none
    written=$(disk_counter written_bytes)
    dirty_pages "$PGDATA/base/5/1" 200 40
    daemon_configure "probes = on"
    daemon_start
    wait_for 60 status_is '.clusters[0].dirty_bytes_basis == "exact"'
    (($(disk_counter written_bytes) - written >= 200 * 8192))

    kill -s STOP "$(pid_of ckptd)"
    dirty_pages "$PGDATA/base/5/1" 100 64 7
    trace "$(pid_of ckptd)" --trace=sync_file_range
    kill -s CONT "$(pid_of ckptd)"
    # The last few pages are no danger, and are left to wait.
    calls() { grep -oP 'base/5/1>, \K[0-9]+, [0-9]+, \w+' "$LAB/trace" | sed -n 1,60p; }
    has_swept() { (($(calls | wc -l) == 60)); }
    wait_for 90 has_swept || fail "$(cut -d , -f 2- "$LAB/trace")"
    reap strace
    # The sweep goes on from wherever it was, and wraps around.
    first=$(($(calls | sed -n '1s/,.*//p') / 524288))
    same_lines <(calls) <(for ((i = first; i < first + 60; i++)); do
        echo "$((i % 100 * 524288)), 262144, SYNC_FILE_RANGE_WRITE"
    done)
}

@test "without BTF or privileges, auto carries on and on refuses, each saying what to do" {
    pretend_cluster "$LAB/data"
    hide_btf=(unshare --mount sh -c 'mount -t tmpfs none /sys/kernel/btf && exec "$@"' -)
    drop_privileges=(setpriv --bounding-set=-all --inh-caps=-all)

    daemon_configure "probes = on"
    refused CONFIG_DEBUG_INFO_BTF "${hide_btf[@]}" "$BUILD/ckptd" --config "$LAB/ckptd.ini"
    refused "CAP_BPF and CAP_PERFMON; run ckptd as its service" \
        "${drop_privileges[@]}" "$BUILD/ckptd" --config "$LAB/ckptd.ini"

    daemon_configure "probes = auto"
    spawn ckptd "${hide_btf[@]}" "$BUILD/ckptd" --config "$LAB/ckptd.ini"
    wait_for 30 status_is '.probes | .state == "off" and (.reason | test("no BTF"))'
    allocate "$PGDATA/base/5/1" 13
    dirty_pages "$PGDATA/base/5/1" 100 16
    wait_for 60 status_is '.clusters[0].drained_bytes > 500000'
}
