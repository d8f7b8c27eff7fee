/*
 * The few kernel fields that the probes read, and all that differs between kernels. libbpf finds
 * each field's offset when it loads the probes, so building them needs no kernel's BTF.
 */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct hlist_node {
    struct hlist_node *next;
};

struct hlist_head {
    struct hlist_node *first;
};

struct super_block {
    __u32 s_dev;
    unsigned long s_magic;
    struct block_device *s_bdev;
};

struct inode {
    unsigned short i_mode;
    struct super_block *i_sb;
    unsigned long i_ino;
    unsigned int i_nlink;
    long long i_size;
    unsigned long dirtied_when;
    struct hlist_head i_dentry;
    __u32 i_generation;
};

struct qstr {
    __u32 len;
    const unsigned char *name;
};

struct dentry {
    struct dentry *d_parent;
    struct qstr d_name;
    struct inode *d_inode;
    struct hlist_node d_alias;
};

struct dentry___in_union {
    union {
        struct hlist_node d_alias;
    } d_u;
};

struct address_space {
    struct inode *host;
};

struct page {
    struct address_space *mapping;
    unsigned long index;
    unsigned long private;
    unsigned char compound_order;
};

struct folio {
    struct address_space *mapping;
    unsigned long index;
    void *private;
    unsigned long _flags_1;
    unsigned char _folio_order;
};

enum pageflags {
    PG_head,
    PG_writeback
};

struct buffer_head {
    unsigned long b_state;
};

enum bh_state_bits {
    BH_Delay,
    BH_Unwritten
};

struct gendisk {
    int major;
    int first_minor;
};

struct block_device {
    struct gendisk *bd_disk;
};

struct bio_vec {
    struct page *bv_page;
    unsigned int bv_len;
    unsigned int bv_offset;
};

struct bvec_iter {
    __u64 bi_sector;
    unsigned int bi_size;
};

struct bio {
    struct bio *bi_next;
    struct block_device *bi_bdev;
    __u32 bi_opf;
    struct bvec_iter bi_iter;
    struct bio_vec *bi_io_vec;
    unsigned short bi_vcnt;
};

struct bio___with_disk {
    struct gendisk *bi_disk;
};

struct request {
    struct bio *bio;
};

struct request_queue;

struct file {
    struct inode *f_inode;
    unsigned int f_flags;
};

struct fdtable {
    unsigned int max_fds;
    struct file **fd;
};

struct files_struct {
    struct fdtable *fdt;
};

struct task_struct {
    unsigned int __state;
    void *stack;
    int pid;
    struct files_struct *files;
};

struct task_struct___older {
    long state;
};

enum bpf_func_id___later {
    BPF_FUNC_task_pt_regs___later
};

struct pt_regs {
    unsigned long di; /* x86-64 */
    unsigned long orig_ax;
    __u64 orig_x0; /* arm64 */
    __s32 syscallno;
};

#pragma clang attribute pop

#define REQ_OP_MASK  0xffu
#define REQ_OP_READ  0u
#define REQ_OP_WRITE 1u
#define MINORBITS    20
#define SECTOR_SHIFT 9

#define EXT4_SUPER_MAGIC          0xef53
#define EXT4_GET_BLOCKS_IO_SUBMIT 0x400u

#define KERNEL_STACK_BYTES   16384
#define TASK_UNINTERRUPTIBLE 2

#define ENOMEM 12
#define ENOSPC 28

/* A mapping with one of these bits set is no address_space: the folio is anonymous. */
#define MAPPING_FLAGS 3ul

static __always_inline unsigned long read_word(const void *base, __u32 index)
{
    unsigned long word; /* a failed read zeroes it */
    bpf_probe_read_kernel(&word, sizeof(word), (const unsigned long *)base + index);
    return word;
}

/* The one atomic instruction that 5.10 knows. Newer compilers choose another for the builtin. */
static __always_inline void atomic_add(__u64 *place, __u64 amount)
{
    asm volatile("lock *(u64 *)(%1 + 0) += %2" : "+m"(*place) : "r"(place), "r"(amount));
}

/* The flags are a folio's first word, although their type has changed. */
static __always_inline unsigned long folio_flags(const struct folio *folio)
{
    return read_word(folio, 0);
}

struct place {
    const struct address_space *mapping;
    unsigned long index;
};

/* Where a kernel has no folios, the probes take a page for one. Both have these two side by side.
 */
static __always_inline struct place folio_place(const struct folio *folio)
{
    struct place place;

    bpf_probe_read_kernel(&place, sizeof(place),
                          bpf_core_type_exists(struct folio)
                              ? (const void *)&folio->mapping
                              : &((const struct page *)folio)->mapping);
    return place;
}

static __noinline __u32 large_folio_order(const struct folio *folio)
{
    const struct page *second = (const void *)folio + bpf_core_type_size(struct page);

    if (bpf_core_field_exists(folio->_folio_order))
        return BPF_CORE_READ(folio, _folio_order);
    if (bpf_core_field_exists(second->compound_order))
        return BPF_CORE_READ(second, compound_order);
    return BPF_CORE_READ(folio, _flags_1) & 0xff;
}

static __always_inline __u32 folio_order(const struct folio *folio, unsigned long flags)
{
    return (flags >> bpf_core_enum_value(enum pageflags, PG_head)) & 1 ? large_folio_order(folio)
                                                                       : 0;
}

static __always_inline bool is_under_writeback(unsigned long flags)
{
    return (flags >> bpf_core_enum_value(enum pageflags, PG_writeback)) & 1;
}

/* Is its first block delayed or unwritten? That means something only if it has ext4's buffers. */
static __always_inline bool may_need_allocation(const struct buffer_head *buffer)
{
    unsigned long state = BPF_CORE_READ(buffer, b_state);

    return (state >> bpf_core_enum_value(enum bh_state_bits, BH_Delay) |
            state >> bpf_core_enum_value(enum bh_state_bits, BH_Unwritten)) &
           1;
}

/* A buffer's third word points back at its folio, under one name or another. */
static __always_inline bool has_ext4_buffers(const struct folio *folio, const void *buffers,
                                             const struct inode *inode)
{
    return inode->i_sb->s_magic == EXT4_SUPER_MAGIC &&
           read_word(buffers, 2) == (unsigned long)folio;
}

/*
 * A tail page's second word has its low bit set. The rest is the address of the folio or, in the
 * newest kernels, a mask that gives that address; a mask is ones followed by zeros.
 */
static __noinline unsigned long folio_of_tail(unsigned long page, unsigned long word)
{
    return ((word - 1) | (word - 2)) == ~0ul ? page & (word - 1) : word - 1;
}

static __always_inline const struct folio *page_folio(const struct page *page)
{
    unsigned long word = read_word(page, 1);

    return (const void *)(word & 1 ? folio_of_tail((unsigned long)page, word)
                                   : (unsigned long)page);
}

static __always_inline const struct dentry *inode_dentry(const struct inode *inode)
{
    const struct dentry___in_union *older = NULL;
    const struct dentry *newer = NULL;
    const char *alias = (const char *)BPF_CORE_READ(inode, i_dentry.first);
    if (!alias)
        return NULL;
    if (bpf_core_field_exists(older->d_u.d_alias))
        return (const void *)(alias - bpf_core_field_offset(older->d_u.d_alias));
    return (const void *)(alias - bpf_core_field_offset(newer->d_alias));
}

/* Zero if there is none. */
static __always_inline __u32 disk_under(const struct inode *inode)
{
    const struct gendisk *disk = BPF_CORE_READ(inode, i_sb, s_bdev, bd_disk);
    return (__u32)(BPF_CORE_READ(disk, major) << MINORBITS | BPF_CORE_READ(disk, first_minor));
}

static __always_inline const struct gendisk *bio_disk(const struct bio *bio)
{
    if (bpf_core_field_exists(bio->bi_bdev))
        return bio->bi_bdev->bd_disk;
    return ((const struct bio___with_disk *)bio)->bi_disk;
}

/* One that has been stopped or killed on its way out still shows the call's number. */
static __always_inline bool may_be_flushing(const struct task_struct *task)
{
    long state = bpf_core_field_exists(task->__state)
                     ? task->__state
                     : ((const struct task_struct___older *)task)->state;

    return state == 0 || (state & TASK_UNINTERRUPTIBLE);
}

/* Without the helper this is a guess, and a wrong one shows no system call that is looked for. */
static __always_inline const struct pt_regs *current_regs(void)
{
    const struct task_struct *task = (const struct task_struct *)bpf_get_current_task();

    if (bpf_core_enum_value_exists(enum bpf_func_id___later, BPF_FUNC_task_pt_regs___later))
        return (const void *)bpf_task_pt_regs(bpf_get_current_task_btf());
    return BPF_CORE_READ(task, stack) + KERNEL_STACK_BYTES - bpf_core_type_size(struct pt_regs);
}

static __always_inline long syscall_number(const struct pt_regs *regs)
{
    return bpf_core_field_exists(regs->orig_ax) ? (long)BPF_CORE_READ(regs, orig_ax)
                                                : BPF_CORE_READ(regs, syscallno);
}

static __always_inline __u32 syscall_descriptor(const struct pt_regs *regs)
{
    return (__u32)(bpf_core_field_exists(regs->di) ? BPF_CORE_READ(regs, di)
                                                   : BPF_CORE_READ(regs, orig_x0));
}

static __always_inline const struct file *syscall_file(const struct pt_regs *regs)
{
    __u32 fd = syscall_descriptor(regs);
    const struct task_struct *task = (const struct task_struct *)bpf_get_current_task();
    const struct fdtable *table = BPF_CORE_READ(task, files, fdt);
    if (fd >= BPF_CORE_READ(table, max_fds))
        return NULL;
    return (const struct file *)read_word(BPF_CORE_READ(table, fd), fd);
}
