/* A part of probes.bpf.c: how long flushes take, and how long the kernel holds writers back. */
#pragma once

/* How many threads of each slot have a flush, or more. It spares most events a look into the map.
 */
#define THREAD_SLOTS 256
__u64 flush_counts[THREAD_SLOTS];

static __always_inline struct probe_flush *flush_of(__u32 thread)
{
    return flush_counts[thread % THREAD_SLOTS] ? bpf_map_lookup_elem(&flushes, &thread) : NULL;
}

static __always_inline void begin_flush(const struct file *file, __u64 call, bool is_awake)
{
    const struct inode *inode = BPF_CORE_READ(file, f_inode);
    struct probe_flush flush = {.watch.device = BPF_CORE_READ(inode, i_sb, s_dev),
                                .inode_address = (__u64)inode,
                                .call = call};
    if (!is_regular(BPF_CORE_READ(inode, i_mode)))
        return;

    /* No commit waits while a checkpointer makes or recycles a segment. */
    const struct probe_watch *watch = find_watch(inode, &flush.watch, NULL);
    __u32 process = (__u32)(bpf_get_current_pid_tgid() >> 32);
    if (!watch || (watch->is_wal && bpf_map_lookup_elem(&checkpointers, &process)))
        return;

    __u32 thread = (__u32)bpf_get_current_pid_tgid();
    flush.start_nsec = bpf_ktime_get_ns();
    flush.woken_nsec = is_awake ? flush.start_nsec : 0;
    bpf_map_update_elem(&flushes, &thread, &flush, BPF_ANY);
    atomic_add(&flush_counts[thread % THREAD_SLOTS], 1);
}

/* Runs for a slow fsync of a data file, and so is kept out of the hot path. */
static __noinline int name_fsync(const struct inode *inode, __u64 nsec)
{
    struct probe_key key = key_of(inode), watch = key;
    const struct probe_event *known = bpf_map_lookup_elem(&fsyncs, &key);
    struct probe_event fsync = {.nsec = nsec};

    if ((known && known->nsec >= nsec) || !find_watch(inode, &watch, &fsync.file))
        return 0;
    fsync.file.watch_inode = watch.inode;
    bpf_map_update_elem(&fsyncs, &key, &fsync, BPF_ANY);
    return 0;
}

static __noinline int record_flush(__u32 thread, const struct probe_flush *flush)
{
    __u64 nsec = (flush->woken_nsec ?: bpf_ktime_get_ns()) - flush->start_nsec;
    struct probe_watch *watch = bpf_map_lookup_elem(&watches, &flush->watch);
    if (watch) {
        record(&watch->flush, nsec, 0);
        count_in(watch->flush_buckets, nsec);
        if (!watch->is_wal && nsec >= PROBE_NAMED_FSYNC_NSEC)
            name_fsync((const struct inode *)flush->inode_address, nsec);
    }
    bpf_map_delete_elem(&flushes, &thread);
    atomic_add(&flush_counts[thread % THREAD_SLOTS], -1ull);
    return 0;
}

#define ANY_CALL (~0ull)

/* The kernel can skip an fexit, and the flush that is left must not end with some later write. */
static __always_inline void end_flush(__u64 call)
{
    __u32 thread = (__u32)bpf_get_current_pid_tgid();
    const struct probe_flush *flush = flush_of(thread);

    if (flush && (call == ANY_CALL || call == flush->call))
        record_flush(thread, flush);
}

/* These are raw, since ext4 may be a module, and finding a module's types takes CAP_SYS_ADMIN. */
SEC("raw_tp/ext4_sync_file_enter")
int BPF_PROG(on_ext4_sync, const struct file *file)
{
    begin_flush(file, 0, false);
    return 0;
}

SEC("raw_tp/ext4_sync_file_exit")
int BPF_PROG(on_ext4_synced)
{
    end_flush(ANY_CALL);
    return 0;
}

static __always_inline void begin_call(const struct pt_regs *regs, bool is_write)
{
    const struct file *file = syscall_file(regs);

    if (file && (!is_write || (BPF_CORE_READ(file, f_flags) & o_dsync)))
        begin_flush(file, is_write, false);
}

/*
 * XFS has no event for the end of a flush, and vfs_fsync_range may be inlined. A system call's
 * entry point never is. The daemon names the targets, since their prefix is the architecture's.
 */
#define TIME_CALL(call, is_write)                                                                  \
    SEC("fentry") int BPF_PROG(before_##call, const struct pt_regs *regs)                          \
    {                                                                                              \
        begin_call(regs, is_write);                                                                \
        return 0;                                                                                  \
    }                                                                                              \
    SEC("fexit") int BPF_PROG(after_##call)                                                        \
    {                                                                                              \
        end_flush(is_write);                                                                       \
        return 0;                                                                                  \
    }

TIME_CALL(fsync, false)
TIME_CALL(fdatasync, false)
TIME_CALL(pwrite64, true)

static __always_inline __u64 call_and_descriptor(const struct pt_regs *regs)
{
    return (__u64)syscall_number(regs) << 32 | syscall_descriptor(regs);
}

/*
 * For a kernel that refuses fentry. A flush begins at the filesystem's event. It has ended when its
 * thread last woke in that system call, which shows when the thread next sleeps or flushes.
 */
static __always_inline int begin_by_scheduler(void)
{
    const struct pt_regs *regs = current_regs();
    long call = syscall_number(regs);

    end_flush(ANY_CALL);
    if (call == sys_fdatasync || call == sys_fsync || call == sys_pwrite)
        begin_flush(syscall_file(regs), call_and_descriptor(regs), true);
    return 0;
}

SEC("raw_tp/xfs_file_fsync")
int BPF_PROG(on_xfs_call)
{
    return begin_by_scheduler();
}

SEC("raw_tp/ext4_sync_file_enter")
int BPF_PROG(on_ext4_call)
{
    return begin_by_scheduler();
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool is_preempted, const struct task_struct *last,
             const struct task_struct *next)
{
    __u32 thread = (__u32)last->pid;
    struct probe_flush *flush = flush_of(thread);

    if (flush && (is_preempted || may_be_flushing(last)) &&
        call_and_descriptor(current_regs()) == flush->call)
        flush->woken_nsec = 0;
    else if (flush)
        record_flush(thread, flush);

    thread = (__u32)next->pid;
    flush = flush_of(thread);
    if (flush)
        flush->woken_nsec = bpf_ktime_get_ns();
    return 0;
}

/* Fires as the kernel puts a writer to sleep. Only the system call names the file. */
SEC("raw_tp/balance_dirty_pages")
int on_throttle(const __u64 *arguments)
{
    long pause = (long)read_word(arguments, pause_argument);
    const struct pt_regs *regs = current_regs();
    if (pause <= 0 || syscall_number(regs) != sys_pwrite)
        return 0;

    const struct file *file = syscall_file(regs);
    const struct inode *inode = BPF_CORE_READ(file, f_inode);
    struct probe_key key = key_of(inode);
    struct probe_watch *watch = find_watch(inode, &key, NULL);
    if (watch)
        atomic_add(&watch->throttled_jiffies, pause);
    return 0;
}
