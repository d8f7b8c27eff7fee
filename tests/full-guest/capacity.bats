#!/usr/bin/env bats
# fio against the emulated disks, and ckptd's estimate against fio. The disks are slowed until
# they, and not the guest's CPU, set the rate.

load ../helpers

setup() {
    lab_open
    disk_create 420
    pretend_cluster "$LAB/mnt/data"
    FILE=$PGDATA/base/5/1
    dd if=/dev/zero of="$FILE" bs=1M count=300 oflag=direct status=none
}

# fio_figure PATTERN BLOCK iops|bw_bytes
fio_figure() {
    disk_fio "$FILE" 300M "$1" "$2" 4 | jq ".jobs[0].write.$3"
}

capacity() {
    wait_for 60 status_is ".devices[0].capacity.$1 != null"
    status ".devices[0].capacity.$1"
}

@test "by its own drain, ckptd finds the capacity of two volumes a factor of three apart, and keeps it" {
    for row in "100 on" "300 on" "300 off"; do
        read -r iops probes <<<"$row"
        disk_model cloud iops="$iops"
        measured=$(fio_figure randwrite 8k iops)
        within 10 "$measured" "$iops"

        daemon_configure "probes = $probes"
        daemon_start
        status_is '.devices[0].capacity == null'
        dirty_pages "$FILE" $((iops * 15)) 8
        estimate=$(capacity iops)
        echo "# probes $probes: fio $measured, ckptd $estimate requests a second" >&3
        within 30 "$estimate" "$measured"
        daemon_stop
        disk_model instant
        sync "$FILE"

        daemon_start
        within 30 "$(status '.devices[0].capacity.iops')" "$measured"
        daemon_stop
        rm "$LAB/state/capacity.json"
    done
}

@test "from others' traffic, ckptd finds both limits of two arrays a factor of three apart" {
    for speed in 1 3; do
        disk_model raid seek_usec=$((15000 / speed)) bytes_per_second=$((speed * 5000000)) cache_bytes=262144
        daemon_configure "probes = on" "policy = observe"
        daemon_start
        iops=$(fio_figure randwrite 8k iops)
        estimated_iops=$(capacity iops)
        bytes=$(fio_figure write 128k bw_bytes)
        estimated_bytes=$(capacity bytes_per_second)
        echo "# fio $iops, ckptd $estimated_iops requests; fio $bytes, ckptd $estimated_bytes bytes" >&3

        within 15 "$iops" "$speed / (0.015 + 8192 / 5000000)"
        within 15 "$bytes" $((speed * 5000000))
        within 30 "$estimated_iops" "$iops"
        within 30 "$estimated_bytes" "$bytes"
        daemon_stop
        rm "$LAB/state/capacity.json"
    done
}

@test "the estimate follows a volume down to a tenth and up again, and each change is logged once" {
    daemon_configure "probes = on" "policy = observe"
    daemon_start
    told=0
    has_logged() { (($(grep -c 'requests a second' "$LAB/ckptd.log") == $1)); }
    for iops in 300 30 300; do
        disk_model cloud iops="$iops"
        disk_fio "$FILE" 300M randwrite 8k 8 >/dev/null
        within 30 "$(capacity iops)" "$iops"
        told=$((told + 1))
        wait_for 60 has_logged "$told"
    done
    sed -n 's/.*requests a second.*/# &/p' "$LAB/ckptd.log" >&3
    (($(grep -c 'has changed' "$LAB/ckptd.log") == 2))
}
