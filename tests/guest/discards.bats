#!/usr/bin/env bats
# The kernel counts a discard as in flight, but as neither a read nor a write when it completes.

load ../helpers

setup() {
    lab_open
}

# watch_with_probes on|off
watch_with_probes() {
    disk_create 320
    pretend_cluster "$LAB/mnt/data"
    sync --file-system "$PGDATA"
    daemon_configure "probes = $1"
    daemon_start
    wait_for 60 status_is '.devices | length == 1'
}

has_logged_a_freeze() {
    grep -q 'has completed no request' "$LAB/ckptd.log"
}

# discards_took COUNT MSEC: at least, by the kernel's own counters.
discards_took() {
    holds "$(awk -v count="$1" -v msec="$2" '{ print ($12 >= count && $15 >= msec) }' "$(disk_sysfs)/stat")"
}

a_real_freeze_is_found() {
    disk_model cloud latency_usec=5000000
    dd if="$DISK" of=/dev/null bs=4k count=1 iflag=direct status=none
    wait_for 20 has_logged_a_freeze
}

@test "fstrim's run of discards is not taken for a frozen disk, even without probes" {
    watch_with_probes off
    disk_model cloud discard_usec=100000
    queue=$(disk_sysfs)/queue
    echo 65536 >"$queue/discard_max_bytes"
    fstrim --offset 300M --length 4M "$LAB/mnt"
    echo $(($(cat "$queue/discard_max_hw_bytes") / 4096 * 4096)) >"$queue/discard_max_bytes"
    discards_took 60 6000
    run -1 has_logged_a_freeze
    a_real_freeze_is_found
}

@test "with probes, neither is one long discard" {
    watch_with_probes on
    disk_model cloud discard_usec=4000000
    fstrim --offset 300M --length 4M "$LAB/mnt"
    discards_took 1 4000
    run -1 has_logged_a_freeze
    a_real_freeze_is_found
}
