#!/usr/bin/env bats
# The daemon in the middle of a drain, when a file or the volume goes away, or the disk freezes.

load ../helpers
load faults

free_mb() {
    sync --file-system "$LAB/mnt"
    df --block-size=1M --output=avail "$LAB/mnt" | tail -n 1
}

has_free_mb() {
    (($(free_mb) >= $1))
}

# be_draining FILE: under the low ceiling, the drain is in this file for many minutes.
be_draining() {
    trace "$(pid_of ckptd)" --trace=sync_file_range
    as_postgres touch "$1"
    allocate "$1" 64
    dirty_pages "$1" 1000 8
    wait_for 120 grep -qF "$1>" "$LAB/trace"
    reap strace
}

# lets_go FILESYSTEM PROBES
lets_go() {
    small_cluster_on "$1"
    cluster_start
    daemon_configure "probes = $2" "max_rate = 256kB"
    daemon_start
    free=$(free_mb)
    be_draining "$PGDATA/base/5/90000.1"
    rm "$PGDATA/base/5/90000.1"
    wait_for 20 has_free_mb $((free - 8))
    [[ $2 == off ]] ||
        wait_for 30 status_is '.clusters[0].dirtiest_files | all(.path | test("90000") | not)'

    be_draining "$PGDATA/base/5/90001.1"
    cluster_stop
    # A slice may be under way, and has its file open for that long.
    wait_for 10 umount --quiet "$LAB/mnt"
    # The kernel grants this only if the filesystem is gone from every namespace.
    python3 -c 'import os, sys; os.open(sys.argv[1], os.O_EXCL)' "$DISK"

    mount "$DISK" "$LAB/mnt"
    be_draining "$PGDATA/base/5/90002.1"
    daemon_stop
}

@test "on ext4 with probes, the drain pins neither an unlinked segment nor the volume" {
    lets_go ext4 on
}

@test "on XFS without probes, the drain pins neither an unlinked segment nor the volume" {
    lets_go xfs off
}

has_written() {
    (($(disk_counter writes) > $1))
}

# rides_out_a_freeze PROBES
rides_out_a_freeze() {
    disk_create 320 ext4 --faults
    pretend_cluster "$LAB/mnt/data"
    file=$PGDATA/base/5/1
    dd if=/dev/zero of="$file" bs=1M count=128 oflag=direct conv=fsync status=none
    disk_model cloud iops=50
    daemon_configure "probes = $1"
    daemon_start
    writes=$(disk_counter writes)
    dirty_pages "$file" 2000 8
    wait_for 60 has_written $((writes + 100))

    # From here on a write to the filesystem could wait for the journal, and hang the test.
    disk_model freeze
    wait_for 30 status_is '.devices[0].limit == "frozen"'
    sleep 2 # for a slice that had begun
    drained=$(status '.clusters[0].drained_bytes')
    warnings=$(grep -c 'has completed no request' "$LAB/ckptd.log")
    # The disk's own count would include the journal's writes and the kernel's flusher's.
    trace "$(pid_of ckptd)" --trace=sync_file_range
    for ((end = SECONDS + 30; SECONDS < end; )); do
        timeout 10 "$BUILD/ckptctl" --socket "$LAB/run/ckptd.sock" status >"$LAB/status"
        contains "$(tr -s ' \n' ' ' <"$LAB/status")" 'the device completes nothing'
        sleep 1
    done
    reap strace
    run -1 grep 'sync_file_range(' "$LAB/trace"
    status_is ".clusters[0] | .drained_bytes == $drained and .dirty_bytes > 1e6"
    [[ $1 == off ]] || status_is '.devices[0].oldest_write_usec > 30e6'
    (($(grep -c 'has completed no request' "$LAB/ckptd.log") == warnings))

    disk_model mend
    wait_for 30 status_is '.devices[0].limit != "frozen"'
    wait_for 120 status_is ".clusters[0].drained_bytes > $drained"
}

@test "through a freeze of 30 s the daemon answers, reports it and adds no I/O, with probes" {
    rides_out_a_freeze on
}

@test "through a freeze of 30 s the daemon answers, reports it and adds no I/O, without probes" {
    rides_out_a_freeze off
}
