#!/usr/bin/env bats
# Partitions, LVM, dm-crypt and md between the filesystem and the emulated disk.

load ../helpers

TOOLS=$BUILD/guest/tools
export PATH=$PATH:$TOOLS/sbin:$TOOLS/usr/sbin:$TOOLS/bin
export LD_LIBRARY_PATH=$TOOLS/lib/x86_64-linux-gnu:$TOOLS/usr/lib/x86_64-linux-gnu
export DM_DISABLE_UDEV=1 MDADM_NO_UDEV=1

PART_MB=320

setup_file() {
    [[ -d $TOOLS ]] || fail "Run make test-full, which fetches the storage tools."
    modprobe --dirname /kernel --all dm-mod dm-crypt xts ecb raid1 raid10 btrfs
}

# The emulated disk, with two partitions: $DISK"p1" and p2.
setup() {
    lab_open
    disk_create $((2 * PART_MB + 8))
    umount "$LAB/mnt"
    wipefs --quiet --all "$DISK"
    losetup --detach "$DISK"
    DISK=$(losetup --find --show --partscan --direct-io=on --sector-size 4096 "$LAB/fuse/disk")
    echo "write through" >"$(disk_sysfs)/queue/write_cache"
    addpart "$DISK" 1 2048 $((PART_MB * 2048))
    addpart "$DISK" 2 $(((PART_MB + 1) * 2048)) $((PART_MB * 2048))
    mkdir "$LAB/mnt2"
    MEMBERS=()
}

teardown() {
    [[ -n ${BATS_TEST_COMPLETED:-} ]] || { ctl status --json; tail -n 8 "$LAB"/ckptd.log; } || true
    reap ckptd KILL
    disk_model instant
    umount --quiet "$LAB/mnt" "$LAB/mnt2" || true
    dmsetup remove_all
    rm -rf /dev/lab
    [[ ! -e /sys/block/md0 ]] || mdadm --stop --quiet /dev/md0
    ((${#MEMBERS[@]} == 0)) || losetup --detach "${MEMBERS[@]}"
    lab_close
}

# format FILESYSTEM VOLUME [DIRECTORY]: with a data directory on it, and a file there that is on disk.
format() {
    case $1 in
    ext4) mkfs.ext4 -q -E nodiscard,lazy_itable_init=0,lazy_journal_init=0 "$2" ;;
    xfs) mkfs.xfs -q -K "$2" 2>/dev/null ;;
    btrfs) mkfs.btrfs -q -K "$2" ;;
    esac
    mount -o noatime "$2" "${3:-$LAB/mnt}"
    pretend_cluster "${3:-$LAB/mnt}/data"
    dd if=/dev/zero of="$PGDATA/base/5/1" bs=1M count=100 oflag=direct conv=fsync status=none
    dd if=/dev/zero of="$PGDATA/../fio" bs=1M count=16 oflag=direct conv=fsync status=none
}

lvm_quietly() {
    lvm "$@" --quiet --quiet --config 'activation { udev_sync = 0 udev_rules = 0 } devices { obtain_device_list_from_udev = 0 }'
}

# array LEVEL COUNT [OPTION]: the other members are fast, so the emulated disk sets the pace.
array() {
    while ((${#MEMBERS[@]} < $2 - 1)); do
        truncate --size=${PART_MB}M "$LAB/member${#MEMBERS[@]}"
        MEMBERS+=("$(losetup --find --show --direct-io=on --sector-size 4096 "$LAB/member${#MEMBERS[@]}")")
    done
    mdadm --create /dev/md0 --quiet --run --assume-clean --level="$1" --raid-devices="$2" \
        "${@:3}" "${DISK}p1" "${MEMBERS[@]}"
}

# saturate DIRECTORY REQUESTS: the drain alone need not, since it backs off when requests wait.
saturate() {
    disk_fio "$1/fio" 16M randwrite 8k 4 >/dev/null
    echo "# $(status '.devices[0] | "\(.name): \(.capacity.iops)"') requests a second, of $2" >&3
    within 25 "$(status '.devices[0].capacity.iops')" "$2"
}

# is_paced NAME REQUESTS: the backlog is counted, the capacity found, and all is drained.
is_paced() {
    daemon_configure "probes = on" "policy = observe"
    daemon_start
    status_is ".alerts == [] and (.devices | map(.name)) == [\"$1\"]"
    dirty_pages "$PGDATA/base/5/1" 1500 8
    # A new device has a small share of the dirty limit, so the kernel may write some at once.
    wait_for 20 status_is '.clusters[0] | .dirty_bytes + .writeback.bytes == 1500 * 8192'

    disk_model cloud iops=100
    saturate "$LAB/mnt" "$2"
    daemon_configure "probes = on"
    ctl reload
    wait_for 60 status_is ".devices[0] | .drain_iops > $2 / 2 and .drain_iops < $2 * 1.2 and .writes.mean_usec > 2000"
    disk_model instant
    sync "$PGDATA/base/5/1"
    wait_for 30 status_is '.clusters[0] | .dirty_bytes == 0 and .writeback_bytes == 0 and
        .writeback.bytes == 1500 * 8192 and .drained_bytes > 0'
    daemon_stop
}

on_partition() {
    format "$1" "${DISK}p2"
    is_paced "${DISK#/dev/}" 100
}

on_lvm() {
    lvm_quietly vgcreate lab "${DISK}p1"
    lvm_quietly lvcreate --name data --extents 100%FREE --zero n lab
    format "$1" /dev/mapper/lab-data
    is_paced "${DISK#/dev/}" 100
}

on_crypt() {
    dmsetup create secret --table "0 $((PART_MB * 2048)) crypt aes-xts-plain64 $(printf '%032x' 1 2) 0 ${DISK}p1 0 1 sector_size:4096"
    format "$1" /dev/mapper/secret
    is_paced "${DISK#/dev/}" 100
}

on_mirror() {
    array 1 2
    format "$1" /dev/md0
    is_paced md0 100
}

# Half of the writes reach the slow member.
on_striped_mirrors() {
    array 10 4 --chunk=64
    format "$1" /dev/md0
    is_paced md0 200
}

@test "ext4 on a partition" { on_partition ext4; }
@test "XFS on a partition" { on_partition xfs; }
@test "ext4 on LVM" { on_lvm ext4; }
@test "XFS on LVM" { on_lvm xfs; }
@test "ext4 on dm-crypt" { on_crypt ext4; }
@test "XFS on dm-crypt" { on_crypt xfs; }
@test "ext4 on md RAID 1" { on_mirror ext4; }
@test "XFS on md RAID 1" { on_mirror xfs; }
@test "ext4 on md RAID 10" { on_striped_mirrors ext4; }
@test "XFS on md RAID 10" { on_striped_mirrors xfs; }

# share_one_device FIRST SECOND: two volumes, with a cluster on each.
share_one_device() {
    format ext4 "$2" "$LAB/mnt2"
    format ext4 "$1"
    daemon_configure "probes = on"
    printf '%s\n' "[cluster two]" "data_directory = $LAB/mnt2/data" >>"$LAB/ckptd.ini"
    daemon_start
    status_is ".devices | map([.name, (.volumes | length)]) == [[\"${DISK#/dev/}\", 2]]"
    wait_for 60 status_is '.clusters | all(.dirty_bytes_basis == "exact")'

    disk_model cloud iops=100
    saturate "$LAB/mnt2" 100
    counted=$(status '.devices[0].writes.bytes') written=$(disk_counter written_bytes)
    dirty_pages "$LAB/mnt/data/base/5/1" 700 8
    dirty_pages "$LAB/mnt2/data/base/5/1" 700 8
    wait_for 90 status_is '.clusters | all(.dirty_bytes < 500000 and .writeback_bytes == 0 and .writeback.bytes > 4e6)'
    within 10 $(($(status '.devices[0].writes.bytes') - counted)) $(($(disk_counter written_bytes) - written))

    daemon_configure "probes = on"
    ctl reload
    wait_for 20 status_is '.devices | map(.volumes | length) == [1]'
    daemon_stop
}

@test "two logical volumes on one disk share its capacity" {
    lvm_quietly vgcreate lab "${DISK}p1" "${DISK}p2"
    lvm_quietly lvcreate --name one --size 200M --zero n lab
    lvm_quietly lvcreate --name two --size 200M --zero n lab
    share_one_device /dev/mapper/lab-{one,two}
}

@test "so do a logical volume and a partition beside it, and nothing is counted twice" {
    lvm_quietly vgcreate lab "${DISK}p1"
    lvm_quietly lvcreate --name one --size 200M --zero n lab
    share_one_device /dev/mapper/lab-one "${DISK}p2"
}

@test "a volume that lies only in part on a watched disk is still measured" {
    array 10 4 --chunk=64
    format ext4 "${DISK}p2" "$LAB/mnt2"
    format ext4 /dev/md0
    daemon_configure "probes = on" "policy = observe"
    printf '%s\n' "[cluster two]" "data_directory = $LAB/mnt2/data" >>"$LAB/ckptd.ini"
    daemon_start
    status_is '.devices | map(.volumes | length) == [2]'
    dd if=/dev/zero of="$PGDATA/base/5/1" bs=1M count=20 oflag=direct conv=notrunc status=none
    wait_for 20 status_is '.devices[0].writes.bytes >= 20 * 1048576'
}

@test "btrfs is declined, with one message" {
    format btrfs "${DISK}p1"
    daemon_configure "probes = on"
    daemon_start
    trace "$(pid_of ckptd)" --trace=sync_file_range
    dirty_pages "$PGDATA/base/5/1" 500 8
    ctl watch --count 8 >/dev/null
    status_is '.devices == [] and (.alerts | map(.message | test("is on btrfs.*leaves it alone")) == [true])'
    (($(grep -c btrfs "$LAB/ckptd.log") == 1))
    reap strace
    run -1 grep sync_file_range "$LAB/trace"
}
