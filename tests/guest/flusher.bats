#!/usr/bin/env bats
# What the kernel does to writeback by itself: its flusher, and blk-wbt.

load ../helpers
load ../full-guest/causes
load probes

teardown() {
    restore_writeback
    lab_close
}

@test "the flusher comes for a file when that was forecast, and an fsync does not put it off" {
    watch ext4 observe
    file=$PGDATA/base/5/1
    dirty_pages "$file" 64 1
    wait_for 20 status_is '.clusters[0].dirtiest_files[0] | .dirty_bytes > 0 and .expires_in_usec == null'

    echo 1500 >/proc/sys/vm/dirty_expire_centisecs
    echo 50 >/proc/sys/vm/dirty_writeback_centisecs
    sync --file-system "$file"
    dirty_pages "$file" 64 1
    sleep 4
    sync "$file"
    dirty_pages "$file" 32 1
    wait_for 5 status_is '.clusters[0].dirtiest_files[0] | .dirty_bytes == 32 * 8192 and .expires_in_usec > 0'
    due=$(status '.time_usec + .clusters[0].dirtiest_files[0].expires_in_usec')

    wait_for 30 status_is '.clusters[0].dirty_bytes == 0'
    late=$(($(date +%s%6N) - due))
    echo "# the file was seen to be clean $((late / 1000)) ms after it was due" >&3
    ((late > -1000000 && late < 3500000))
}

@test "on XFS too, a file that the flusher has cleaned starts to age anew with its first page" {
    watch xfs observe
    file=$PGDATA/base/5/1
    dirty_pages "$file" 64 1
    sync --file-system "$file"
    sleep 5
    echo 6000 >/proc/sys/vm/dirty_expire_centisecs
    echo 500 >/proc/sys/vm/dirty_writeback_centisecs

    began=$(date +%s%6N)
    dd if=/dev/zero of="$file" bs=4k count=1 conv=notrunc status=none
    wait_for 20 status_is '.clusters[0].dirtiest_files[0].expires_in_usec > 0'
    status_is ".time_usec + .clusters[0].dirtiest_files[0].expires_in_usec >= $began + 59e6"
    status_is '.devices[0].drain_mode == "cruising"'
}

advises_on_wbt() {
    { ctl doctor --json || true; } | jq '.findings | any(.subject == "wbt_lat_usec")'
}

@test "doctor names blk-wbt on a disk whose every read misses its target" {
    watch ext4 observe
    disk_without_wbt
    dd if=/dev/zero of="$LAB/mnt/read" bs=1M count=8 oflag=direct conv=fsync status=none
    disk_model cloud iops=8000 latency_usec=30000
    disk_fio "$LAB/mnt/read" 8M randread 8k 60 --time_based=0 --ramp_time=0 --io_size=10M --iodepth=16 >/dev/null
    wait_for 20 status_is '.devices[0].unloaded_read_usec > 5000'
    [[ $(advises_on_wbt) == false ]]

    echo 2000 >"$(disk_sysfs)/queue/wbt_lat_usec"
    [[ $(advises_on_wbt) == true ]]
    echo 200000 >"$(disk_sysfs)/queue/wbt_lat_usec"
    [[ $(advises_on_wbt) == false ]]
}
