/*
 * A part of probes.bpf.c: two things that ext4 does behind PostgreSQL's back. The events are raw,
 * since ext4 may be a module.
 *
 * If writeback cannot allocate, ext4 discards the pages and tells only the caller, who may be the
 * kernel's flusher. For ENOSPC it tells nobody. A discard shows as a failed mapping, and then the
 * removal of its extent in the same thread. The pages are still locked then, so no fsync of the
 * file can end before the loss is on record.
 */
#pragma once

struct failure {
    __u64 inode_address;
    __s64 error;
};

HASH_MAP(failures, __u32, struct failure, PROBE_MAX_LOSSES, 0); /* by thread */
HASH_MAP(losses, struct probe_key, struct probe_event, PROBE_MAX_LOSSES, 0);
__u32 has_losses;

/* Since when the next close() would write that file back, and drop any error. */
LRU_MAP(emptied, struct probe_key, __u64, PROBE_MAX_EMPTIED);

static __noinline int note_loss(const struct inode *inode, __s64 error)
{
    struct probe_key key = key_of(inode), watch = key;
    struct probe_event loss = {.nsec = bpf_ktime_get_ns(), .error = error};

    if (BPF_CORE_READ(inode, i_nlink) == 0 || !find_watch(inode, &watch, &loss.file))
        return 0;
    loss.file.watch_inode = watch.inode;
    bpf_map_update_elem(&losses, &key, &loss, BPF_ANY);
    has_losses = true;
    return 0;
}

static __always_inline void forget_failure(void)
{
    __u32 thread = (__u32)bpf_get_current_pid_tgid();

    if (bpf_map_lookup_elem(&failures, &thread))
        bpf_map_delete_elem(&failures, &thread);
}

SEC("raw_tp/ext4_ext_map_blocks_exit")
int BPF_PROG(on_ext4_mapped, const struct inode *inode, __u32 flags, const void *map, int result)
{
    __u32 thread = (__u32)bpf_get_current_pid_tgid();
    struct failure failure = {(__u64)inode, result};

    if (result < 0 && (flags & EXT4_GET_BLOCKS_IO_SUBMIT))
        bpf_map_update_elem(&failures, &thread, &failure, BPF_ANY);
    return 0;
}

SEC("raw_tp/ext4_es_remove_extent")
int BPF_PROG(on_ext4_removal, const struct inode *inode)
{
    __u32 thread = (__u32)bpf_get_current_pid_tgid();
    const struct failure *failure = bpf_map_lookup_elem(&failures, &thread);

    if (failure && failure->inode_address == (__u64)inode)
        note_loss(inode, failure->error);
    return 0;
}

/* It is trying again, so the failure was a passing one. */
SEC("raw_tp/ext4_da_write_pages")
int BPF_PROG(on_ext4_attempt)
{
    forget_failure();
    return 0;
}

/* Other failures have no event of their own. The two that may pass leave the pages dirty. */
SEC("raw_tp/ext4_writepages_result")
int BPF_PROG(on_ext4_written, const struct inode *inode, const void *control, int result)
{
    forget_failure();
    if (result < 0 && result != -ENOMEM && result != -ENOSPC)
        note_loss(inode, result);
    return 0;
}

SEC("raw_tp/ext4_truncate_enter")
int BPF_PROG(on_ext4_truncate, const struct inode *inode)
{
    struct probe_key key = key_of(inode), watch = key;
    __u64 now = bpf_ktime_get_ns();

    if (BPF_CORE_READ(inode, i_size) == 0 && find_watch(inode, &watch, NULL))
        bpf_map_update_elem(&emptied, &key, &now, BPF_ANY);
    return 0;
}

/* The first is that close(). After the second the inode's number may be another file's. */
SEC("raw_tp/ext4_alloc_da_blocks")
int BPF_PROG(on_ext4_close, const struct inode *inode)
{
    struct probe_key key = key_of(inode);

    bpf_map_delete_elem(&emptied, &key);
    return 0;
}

SEC("raw_tp/ext4_free_inode")
int BPF_PROG(on_ext4_free, const struct inode *inode)
{
    struct probe_key key = key_of(inode);

    bpf_map_delete_elem(&emptied, &key);
    return 0;
}
