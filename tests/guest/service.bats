#!/usr/bin/env bats
# What a DBA does: install, start the service, preload the module, look at the status.

load ../helpers
load service

# as_user GROUP COMMAND...
as_user() {
    setpriv --reuid=nobody --regid="$1" --clear-groups "${@:2}"
}

is_confined() {
    local process mask
    process=/proc/$(systemctl show --value -p MainPID ckptd)
    [[ $(stat --format=%U "$process") == ckptd ]]
    systemd-analyze security --threshold=25 ckptd.service | tail -n 1 | sed 's/^/# /' >&3
    ((PIPESTATUS[0] == 0))
    # CAP_DAC_READ_SEARCH, CAP_SYS_PTRACE, CAP_PERFMON and CAP_BPF
    mask=$(printf %016x $((1 << 2 | 1 << 19 | 1 << 38 | 1 << 39)))
    [[ $(grep -oP '^Cap(Prm|Eff|Bnd):\s*\K.*' "$process/status" | sort -u) == "$mask" ]]

    same_lines <(stat --format='%a %U:%G %n' /etc/ckptd{,/*} /run/ckptd{,/*} /var/lib/ckptd) - <<END
755 root:root /etc/ckptd
644 root:root /etc/ckptd/ckptd.ini
755 ckptd:ckptd /run/ckptd
660 ckptd:ckptd /run/ckptd/ckptd.sock
600 ckptd:ckptd /run/ckptd/lock
666 ckptd:ckptd /run/ckptd/pace.sock
700 ckptd:ckptd /var/lib/ckptd
END
    as_user ckptd ckptctl status >/dev/null
    refused "join the group ckptd" as_user nogroup ckptctl status
}

@test "the service finds a running cluster, and status shows its checkpoint being paced" {
    disk_create 320
    cluster_copy "$TEST_TEMPLATE" "$LAB/mnt/main"
    quick_checkpoints
    cluster_set "shared_preload_libraries = 'ckptd'" "checkpoint_completion_target = 0.008"
    cluster_start
    wait_for 30 server_said 'ckptd is detached'

    cmp conf/ckptd.ini /etc/ckptd/ckptd.ini
    systemctl start ckptd
    is_confined
    status_is '.probes | .state == "on" and (.signals | length > 0 and all(. == "proven"))'
    status_is ".clusters | map([.name, .data_directory]) == [[\"main\", \"$PGDATA\"]]"
    wait_for 30 status_is '.clusters[0].module == "attached"'

    dirty_buffers 14000
    checkpoint_begin
    wait_for 60 status_is '.clusters[0] | .phase == "write" and .checkpoint.paced'

    # The disk becomes too slow for the checkpoint's own schedule, so it has to be held.
    disk_model raid seek_usec=10000 bytes_per_second=300000 cache_bytes=100000
    wait_for 90 status_is '.clusters[0] | .phase != "idle" and .checkpoint.paced and
        .checkpoint.write_delay_usec + .checkpoint.sync_delay_usec > 1e6'
    ctl status | tee "$LAB/status" | sed 's/^/# /' >&3
    grep -E 'Pacing +paced' "$LAB/status"
    disk_model instant
    wait_for 120 checkpoint_is_over
    status_is '.alerts == [] and .clusters[0].wal_flushes.count > 0 and .clusters[0].drained_bytes > 0'

    contains "$(ctl doctor --json)" "its probes are proven"
    wait_for 30 status_is '.clusters[0].last_checkpoint.delay_usec > 1e6'
    as_user ckptd ckptctl history | grep backup
    refused "only root" as_user ckptd ckptctl pause

    # A stopped cluster is forgotten, and nothing keeps its volume busy.
    cluster_stop
    umount "$LAB/mnt"
    wait_for 30 status_is '.clusters == [] and .devices == []'
    journalctl --unit=ckptd --output=verbose | grep -q _TRANSPORT=journal
}
