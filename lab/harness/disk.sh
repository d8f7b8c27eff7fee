# shellcheck shell=bash
# The lab's disk: emudisk or a plain file, a loop device on it, and a filesystem at $LAB/mnt.

# disk_create SIZE_MB [ext4|xfs [--faults]]: sets DISK. It answers at once until disk_model is called.
disk_create() {
    [[ -c /dev/fuse && -c /dev/loop-control ]] ||
        fail "The emulated disk needs /dev/fuse and loop devices: modprobe -a fuse loop" || return
    mkdir -p "$LAB/fuse"
    spawn emudisk "$BUILD/emudisk" "$LAB/fuse" "$1" "${@:3}"
    DISK_HAS_FAULTS=${3:-}
    wait_for 20 test -e "$LAB/fuse/disk" || fail "$(cat "$LAB/emudisk.log")" || return

    # The cache is battery-backed, so the kernel need not flush it.
    disk_mount "$LAB/fuse/disk" "write through" "${2:-ext4}"
}

# disk_create_own SIZE_MB ext4|xfs: sets DISK. Each request and flush goes straight on to the disk
# that holds $LAB, and the lab still has a filesystem of its own to sync.
disk_create_own() {
    dd if=/dev/zero of="$LAB/own-disk" bs=1M count="$1" oflag=direct conv=fsync status=none
    disk_mount "$LAB/own-disk" "write back" "$2"
}

# disk_mount FILE WRITE_CACHE ext4|xfs
disk_mount() {
    mkdir -p "$LAB/mnt"
    DISK=$(losetup --find --show --direct-io=on --sector-size 4096 "$1")
    cp "$(disk_sysfs)/queue/write_cache" "$LAB/write_cache.before"
    echo "$2" >"$(disk_sysfs)/queue/write_cache"
    case $3 in
    ext4) mkfs.ext4 -q -E nodiscard,lazy_itable_init=0,lazy_journal_init=0 -N "${DISK_INODES:-32768}" "$DISK" ;;
    xfs) mkfs.xfs -q -K "$DISK" ;;
    esac
    mount -o noatime "$DISK" "$LAB/mnt"
}

disk_sysfs() {
    echo "/sys/block/${DISK#/dev/}"
}

# disk_model MODEL [PARAMETER=VALUE...]
# With --faults, also: snapshot PATH | fail reads|writes OFFSET BYTES | freeze | mend
disk_model() {
    [[ $1 != volatile* ]] || echo "write back" >"$(disk_sysfs)/queue/write_cache"
    echo "$*" >"$LAB/fuse/control" || fail "$(tail -n 1 "$LAB/emudisk.log")"
}

# disk_fail_file FILE: writes fail in the blocks that it has now, so WAL and the journal are spared.
disk_fail_file() {
    local first count
    while read -r first count; do
        disk_model fail writes $((first * 4096)) $((count * 4096)) || return
    done < <(filefrag -e -b4096 "$1" | awk -F '[:.]+' '/^ *[0-9]+:/ { print $4, $6 }')
}

# Empties the page cache, which still holds pages that failed to be written.
disk_remount() {
    wait_for 30 umount --quiet "$LAB/mnt" && mount -o "noatime,${DISK_OPTIONS:-}" "$DISK" "$LAB/mnt"
}

# disk_limit_dirty BYTES: a strict limit on dirty memory, for this device alone.
disk_limit_dirty() {
    touch "$LAB/dirty_limit"
    echo 1 >"$(disk_sysfs)/bdi/strict_limit"
    echo "$1" >"$(disk_sysfs)/bdi/max_bytes"
}

# Switches off blk-wbt, the kernel's throttling of writes while reads are slow.
disk_without_wbt() {
    cp "$(disk_sysfs)/queue/wbt_lat_usec" "$LAB/wbt.before"
    echo 0 >"$(disk_sysfs)/queue/wbt_lat_usec"
}

# disk_counter reads|read_bytes|writes|written_bytes|failures
disk_counter() {
    awk -v name="$1" '$1 == name { print $2 }' "$LAB/fuse/control"
}

# disk_fio FILE SIZE PATTERN BLOCK SECONDS [OPTION...]: prints fio's report on direct I/O as JSON.
disk_fio() {
    fio --name=lab --filename="$1" --size="$2" --rw="$3" --bs="$4" --runtime="$5" --ramp_time=2 \
        --time_based --direct=1 --ioengine=libaio --iodepth=8 --norandommap \
        --output-format=json "${@:6}"
}

# disk_unmount FILE
disk_unmount() {
    local device
    if mountpoint -q "$LAB/mnt"; then
        wait_for 30 umount --quiet "$LAB/mnt" || return
    fi
    for device in $(losetup --noheadings --output NAME --associated "$1"); do
        # These settings would outlive the binding, and loop devices are shared.
        cat "$LAB/write_cache.before" >"/sys/block/${device#/dev/}/queue/write_cache" || true
        if [[ -e $LAB/wbt.before ]]; then
            cat "$LAB/wbt.before" >"/sys/block/${device#/dev/}/queue/wbt_lat_usec" || true
            rm "$LAB/wbt.before"
        fi
        if [[ -e $LAB/dirty_limit ]]; then
            echo 0 >"/sys/block/${device#/dev/}/bdi/strict_limit" || true
            echo 100 >"/sys/block/${device#/dev/}/bdi/max_ratio" || true
            rm "$LAB/dirty_limit"
        fi
        losetup --detach "$device"
    done
}

disk_destroy() {
    if [[ -e $LAB/own-disk ]]; then
        disk_unmount "$LAB/own-disk" && rm "$LAB/own-disk" || return
    fi
    [[ -e $LAB/emudisk.pid ]] || return 0
    if mountpoint -q "$LAB/fuse"; then
        disk_model instant
        [[ -z ${DISK_HAS_FAULTS:-} ]] || disk_model mend
        disk_unmount "$LAB/fuse/disk" || return
        wait_for 30 umount --quiet "$LAB/fuse" || return
    fi
    reap emudisk KILL
}
