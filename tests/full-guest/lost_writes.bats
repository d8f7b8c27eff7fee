#!/usr/bin/env bats
# Writeback that cannot allocate its blocks. Each fault is real, and passes before the checkpoint. So
# stock PostgreSQL keeps all 500 new rows unless the kernel's flusher comes by meanwhile.

load ../helpers
load faults
load outcomes

# lab FILESYSTEM. WAL is elsewhere, so that only the table meets the fault.
lab() {
    prepare "$1"
    cluster_stop
    move_wal_away
    cluster_preload_module
    cluster_set "bgwriter_flush_after = 0"
    cluster_start
}

# fresh_table EXTENTS delayed|fallocated: an inode holds four extents, and needs a block for more.
fresh_table() {
    local i
    sql "TRUNCATE wide" "INSERT INTO wide VALUES (0, -1, '')"
    WIDE=$(file_of wide) ROUND=$((ROUND + 1))
    [[ $2 == delayed ]] || fallocate --keep-size --offset 8k --length 8M "$WIDE"
    sql CHECKPOINT
    for ((i = $(filefrag "$WIDE" | grep -oP '\d+(?= extent)'); i < $1; i++)); do
        fallocate --keep-size --offset $((100 + i))M --length 4k "$WIDE"
    done
    sync
}

# The 500 rows are committed, and only their pages wait for blocks. A marker waits for the drain.
add_rows() {
    grow 500
    find "$PGDATA/base" -type f -mmin -1 ! -samefile "$WIDE" -exec sync {} +
    [[ ! -e ${MARKER:-} ]] || dirty_pages "$MARKER" 256 1
    dmesg --clear
}

# extent_block FILE: where its extent tree is on the disk.
extent_block() {
    debugfs -R "stat ${1#"$LAB/mnt"}" "$DISK" 2>/dev/null | grep -oP '\(ETB0\):\K[0-9]+'
}

forget_metadata() {
    dd if="$DISK" iflag=nocache count=0 status=none
}

# Has the journal let go of the metadata, so that it must be read from the disk again.
settle() {
    fsfreeze --freeze "$LAB/mnt"
    fsfreeze --unfreeze "$LAB/mnt"
}

is_unreadable() {
    forget_metadata
    ! dd if="$DISK" of=/dev/null bs=4k skip="$1" count=1 2>/dev/null
}

make_unreadable() {
    disk_model fail reads $(($1 * 4096)) 4096
    wait_for 30 is_unreadable "$1"
}

# Each break_FAULT takes delayed or fallocated, and mend_FAULT undoes it.

break_EIO() {
    fresh_table 7 "$1"
    settle
    BLOCK=$(extent_block "$WIDE")
    add_rows
    make_unreadable "$BLOCK"
}

mend_EIO() {
    disk_model mend
}

break_EFSCORRUPTED() {
    fresh_table 7 "$1"
    settle
    BLOCK=$(extent_block "$WIDE")
    add_rows
    dd if="$DISK" of="$LAB/block" bs=4k skip="$BLOCK" count=1 status=none
    put_block /dev/zero
}

put_block() {
    dd if="$1" of="$DISK" bs=4k seek="$BLOCK" count=1 oflag=direct status=none
    forget_metadata
}

mend_EFSCORRUPTED() {
    put_block "$LAB/block"
}

# The fifth extent needs a block that nothing has reserved.
break_ENOSPC() {
    fresh_table 4 "$1"
    touch "$LAB/mnt/ballast"
    add_rows
    echo 0 >"/sys/fs/ext4/${DISK#/dev/}/reserved_clusters"
    fill_up
}

mend_ENOSPC() {
    rm "$LAB/mnt/ballast"
    sync "$LAB/mnt"
}

limit_quota() {
    python3 -c 'import ctypes, pwd, struct, sys
SET_USER_QUOTA, BLOCK_LIMITS = 0x800008 << 8, 1
limits = struct.pack("8QI4x", int(sys.argv[2]), *[0] * 7, BLOCK_LIMITS)
sys.exit(ctypes.CDLL(None).quotactl(ctypes.c_uint(SET_USER_QUOTA), sys.argv[1].encode(),
                                    pwd.getpwnam("postgres").pw_uid, limits))' "$DISK" "$1"
}

break_EDQUOT() {
    fresh_table 4 "$1"
    add_rows
    limit_quota 1
}

mend_EDQUOT() {
    limit_quota 0
}

pages_were_discarded() {
    dmesg | grep 'Delayed block allocation failed' >/dev/null
}

# Paused, the daemon marks the pages but leaves them.
watch_paused() {
    daemon_configure "probes = $1"
    daemon_start
    ctl pause >/dev/null
    [[ ${2:-} == alone ]] || wait_for 60 status_is '.clusters[0].module == "attached"'
}

module() {
    sql "ALTER SYSTEM SET ckptd.enabled = $1" "SELECT pg_reload_conf()" >/dev/null
}

# The drain takes the files in turn. So once it has written this one, it has been to the others.
marker() {
    MARKER=$PGDATA/base/5/9999
    allocate "$MARKER" 2
    chown postgres "$MARKER"
}

drain_goes_round() {
    local before
    before=$(disk_counter written_bytes)
    "$@"
    wait_for 90 has_written $((before + 256 * 8192 - 1))
    ctl watch --count 3 >/dev/null
}

has_written() {
    (($(disk_counter written_bytes) > $1))
}

keeps_every_row() {
    grep -qx '500 rows' "$LAB/$1"
}

# The server has stopped by itself, and the disk alone then has every row.
panics() {
    wait_for 120 server_said "PANIC: .*could not flush dirty data of file \"${WIDE#"$PGDATA/"}\": $2"
    wait_for 60 test ! -e "$PGDATA/postmaster.pid"
    pages_were_discarded
    "mend_$1"
    reap strace
    recover
    (($(sql "SELECT count(*) FROM wide WHERE v = $ROUND") == 500))
    : >"$PGHOST/server.log"
}

# With probes and then without. On a full disk any write wakes the flusher, so none is made.
alone() {
    module off
    marker
    watch_paused on alone
    "break_$1" "$2"
    drain_goes_round ctl resume
    daemon_stop
    daemon_configure "probes = off"
    daemon_start
    ctl watch --count 2 >/dev/null
    wait_for 90 status_is '.clusters[0].dirty_bytes == 0'
    reap ckptd KILL
    run -1 pages_were_discarded
    "mend_$1"
    rm "$MARKER"
    begin
    conclude alone
    keeps_every_row alone
    module on
}

# withstands FAULT delayed|fallocated MESSAGE
withstands() {
    alone "$1" "$2"

    watch_paused off
    "break_$1" "$2"
    ctl resume >/dev/null
    panics "$1" "$3"

    # The daemon dies between its request and the failure.
    watch_paused on
    trace "$(checkpointer)" --trace=sync_file_range --inject=sync_file_range:delay_enter=3s:when=1
    "break_$1" "$2"
    ctl resume >/dev/null
    wait_for 60 grep -q sync_file_range "$LAB/trace"
    reap ckptd KILL
    daemon_start # the first slice alone need not meet the fault
    panics "$1" "$3"
}

# withstands_enospc delayed|fallocated
withstands_enospc() {
    alone ENOSPC "$1"

    # Recovery would not help on a full disk, so the checkpointer leaves the pages.
    watch_paused off
    break_ENOSPC "$1"
    ctl resume >/dev/null
    wait_for 60 status_is '.clusters[0] | .drained_bytes > 3e6 and .dirty_bytes == 0'
    ctl watch --count 2 >/dev/null
    run -1 pages_were_discarded
    mend_ENOSPC
    begin
    conclude full
    keeps_every_row full

    # The disk fills up just after the checkpointer has looked. The daemon learns nothing of it.
    watch_paused off
    roomy=$(printf '%s000000000000' 53ef 0010 ffff ffff) # type, block size, blocks, free blocks
    trace "$(checkpointer)" --trace=fstatfs --inject="fstatfs:poke_exit=@arg2=$roomy"
    break_ENOSPC "$1"
    ctl resume >/dev/null
    panics ENOSPC "No space left"
}

outlives_the_flusher() {
    watch_paused on
    "break_$1" "$2"
    sync
    wait_for 30 pages_were_discarded
    panics "$1" "$3"
}

@test "no row is lost to EIO in a delayed allocation" {
    lab ext4
    withstands EIO delayed "Input/output error"
    outlives_the_flusher EIO delayed "Input/output error"
}

@test "no row is lost to EIO in a fallocated extent" {
    lab ext4
    withstands EIO fallocated "Input/output error"
    outlives_the_flusher EIO fallocated "Input/output error"
}

@test "no row is lost to EFSCORRUPTED" {
    lab ext4
    withstands EFSCORRUPTED delayed "Structure needs cleaning"
    outlives_the_flusher EFSCORRUPTED fallocated "Structure needs cleaning"
}

@test "no row is lost to ENOSPC in a delayed allocation, which the call reports as success" {
    lab ext4
    withstands_enospc delayed
    outlives_the_flusher ENOSPC delayed "No space left"
}

@test "no row is lost to ENOSPC in a fallocated extent" {
    lab ext4
    withstands_enospc fallocated
    outlives_the_flusher ENOSPC fallocated "No space left"
}

# Only a fallocated extent can meet a quota so late, and the flusher is exempt from quotas.
@test "no row is lost to EDQUOT" {
    modprobe --dirname /kernel quota_v2
    lab ext4
    cluster_stop
    wait_for 30 umount --quiet "$LAB/mnt"
    tune2fs -O quota "$DISK" >/dev/null
    mount -o noatime,usrquota "$DISK" "$LAB/mnt"
    export DISK_OPTIONS=usrquota
    cluster_start
    withstands EDQUOT fallocated "Disk quota exceeded"
}

@test "stock loses rows to the flusher, and without the module ckptd can only say so" {
    lab ext4
    module off
    watch_paused on alone
    break_EIO delayed
    sync
    wait_for 30 status_is ".alerts | any(.severity == \"critical\" and (.message | contains(\"$WIDE\")))"
    mend_EIO
    begin
    conclude flusher
    grep -q 'checkpoint complete' "$LAB/flusher"
    run -1 keeps_every_row flusher
}

# The checkpointer is held just before the table's fsync, and so hears of the loss only by asking.
@test "a checkpoint does not complete over pages that the flusher loses at the last moment" {
    lab ext4
    watch_paused on
    break_EIO delayed
    trace "$(checkpointer)" --trace=fsync --trace-path="$WIDE" --inject=fsync:delay_enter=5s
    REDO=$(redo_point)
    spawn backup sql CHECKPOINT
    wait_for 60 grep -q fsync "$LAB/trace"
    sync
    wait_for 60 test ! -e "$PGDATA/postmaster.pid"
    [[ $(redo_point) == "$REDO" ]]
    pages_were_discarded
    mend_EIO

    # The alert stands, but the server has recovered, and is not stopped again.
    reap strace
    : >"$PGHOST/server.log"
    cluster_start
    wait_for 60 server_said 'ckptd is attached'
    sql CHECKPOINT
    (($(sql "SELECT count(*) FROM wide WHERE v = $ROUND") == 500))
    status_is '.alerts | any(.severity == "critical")'
}

# doom FILE: its next writeback fails.
doom() {
    local i block
    touch "$1"
    for i in {1..6}; do
        fallocate --keep-size --offset $((100 + i))M --length 4k "$1"
    done
    settle
    block=$(extent_block "$1")
    dirty_pages "$1" 4 1
    make_unreadable "$block"
}

loses_pages_of() {
    dmesg --clear
    doom "$1"
    sync
    pages_were_discarded
}

@test "lost pages of somebody else's file, of a log or of a temporary table stop no server" {
    lab ext4
    attach
    for _ in 1 2 3; do
        loses_pages_of "$(mktemp "$LAB/mnt/other.XXXX")"
        grow 500
        wait_for 60 status_is '.clusters[0].dirty_bytes < 1e6'
        sql CHECKPOINT
    done
    status_is '(.alerts | length == 0) and .clusters[0].drained_bytes > 6e6'

    loses_pages_of "$PGDATA/postgresql.log"
    loses_pages_of "$PGDATA/base/5/t9_99999"
    wait_for 30 status_is '.alerts | any(.severity == "critical")'
    grow 500
    sql CHECKPOINT
    cluster_stop
    run -1 server_said PANIC
}

@test "a loss that an administrator has cleared stops no server later" {
    lab ext4
    module off
    watch_paused on alone
    loses_pages_of "$PGDATA/base/5/99999"
    wait_for 30 status_is '.alerts | any(.severity == "critical")'
    ctl clear
    module on
    wait_for 60 status_is '.clusters[0].module == "attached"'
    sql CHECKPOINT
}

# A standby's replay does this: it empties a file, keeps it open, and extends it again.
empty_and_refill() {
    spawn holder python3 -c 'import os, sys, time
fd = os.open(sys.argv[1], os.O_WRONLY)
os.pwrite(fd, bytes(8192), 0)
os.ftruncate(fd, 0)
time.sleep(3)
os.pwrite(fd, bytes(1 << 20), 0)
os.fsync(fd)
os.pwrite(fd, bytes(2 << 20), 0)
print("refilled", flush=True)
time.sleep(600)' "$1"
    wait_for 60 grep -q refilled "$LAB/holder.log"
}

@test "a file that was emptied is not opened, since closing it would write its new pages" {
    disk_create 320 ext4 --faults
    pretend_cluster "$LAB/mnt/data"
    chown -R postgres "$PGDATA"
    for probes in on off; do
        as_postgres dd if=/dev/zero of="$PGDATA/base/5/1" bs=1M count=4 conv=fsync status=none
        marker
        daemon_configure "probes = $probes"
        daemon_start
        drain_goes_round dirty_pages "$MARKER" 256 1
        empty_and_refill "$PGDATA/base/5/1"
        drain_goes_round dirty_pages "$MARKER" 256 1
        (($(cat "/sys/fs/ext4/${DISK#/dev/}/delayed_allocation_blocks") >= 256))

        # The kernel does behave so.
        : <"$PGDATA/base/5/1"
        (($(cat "/sys/fs/ext4/${DISK#/dev/}/delayed_allocation_blocks") == 0))
        reap holder
        rm "$LAB/holder.log"
        daemon_stop
    done
}

# XFS keeps the error for the next fsync, so the daemon starts these writes itself.
@test "no row is lost to a failed allocation on XFS" {
    lab xfs
    for probes in on off; do
        module "$probes"
        watch_paused "$probes" alone
        fresh_table 0 delayed
        settle
        add_rows
        # If the module hears of it first, XFS may shut down as the server removes its files.
        redo=$(redo_point)
        exec 8<"$WIDE"
        echo 2 >/proc/sys/vm/drop_caches
        find "$PGDATA" -ls >/dev/null
        failures=$(disk_counter failures)
        for group in 0 1 2 3; do # the second block of each lists its free space
            disk_model fail reads $(((group * 80 << 20) + 4096)) 4096
        done
        ctl resume >/dev/null
        wait_for 60 has_failed_since "$failures"
        reap ckptd KILL
        exec 8<&-
        disk_model mend
        begin "$redo"
        conclude "xfs-$probes"
        run -1 grep 'checkpoint complete' "$LAB/xfs-$probes"
        keeps_every_row "xfs-$probes"
    done
}
