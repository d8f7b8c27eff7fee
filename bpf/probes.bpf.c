/*
 * A block's bit is set when its page is dirtied, and cleared when a bio takes it to the device.
 * The bits are the only record of what is dirty, so there is no counter that could drift from
 * them. They are a hint. A truncated page leaves its bit set, until the daemon looks at the file.
 */
#include "kernel.h"

#include <bpf/bpf_tracing.h>

#include "maps.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

/* These differ between architectures. The daemon sets them before loading. */
const volatile __u32 page_shift = 12;
const volatile __u32 o_dsync = 0;
const volatile long sys_fsync = 0, sys_fdatasync = 0, sys_pwrite = 0;

/* Which of balance_dirty_pages's arguments is the pause. */
const volatile __u32 pause_argument = 0;

/* PostgreSQL's page. A folio that is no larger is dirtied and written as a whole. */
#define WHOLE_FOLIO_BYTES 8192u

/* A request with more bios than this leaves entries behind, which the daemon purges. */
#define MAX_BIOS_PER_REQUEST 1024u

#define HASH_MAP(...) MAP_OF(BPF_MAP_TYPE_HASH, __VA_ARGS__)
#define LRU_MAP(...)  MAP_OF(BPF_MAP_TYPE_LRU_HASH, __VA_ARGS__, 0)
#define MAP_OF(kind, name, key_type, value_type, entries, flags)                                   \
    struct {                                                                                       \
        __uint(type, kind);                                                                        \
        __uint(map_flags, flags);                                                                  \
        __uint(max_entries, entries);                                                              \
        __type(key, key_type);                                                                     \
        __type(value, value_type);                                                                 \
    } name SEC(".maps")

HASH_MAP(watches, struct probe_key, struct probe_watch, PROBE_MAX_WATCHES, BPF_F_NO_PREALLOC);
HASH_MAP(files, struct probe_key, struct probe_file, PROBE_MAX_FILES, BPF_F_NO_PREALLOC);
HASH_MAP(devices, __u32, struct probe_device, PROBE_MAX_DEVICES, BPF_F_NO_PREALLOC);
HASH_MAP(in_flight, __u64, struct probe_io, PROBE_MAX_IN_FLIGHT, 0);
HASH_MAP(flushes, __u32, struct probe_flush, PROBE_MAX_FLUSHES, 0);
HASH_MAP(checkpointers, __u32, __u8, PROBE_MAX_WATCHES, BPF_F_NO_PREALLOC);

/* The daemon empties these every second. They only explain, so what does not fit is dropped. */
HASH_MAP(senders, struct probe_sender_key, struct probe_sender, PROBE_MAX_SENDERS, 0);
HASH_MAP(fsyncs, struct probe_key, struct probe_event, PROBE_MAX_FSYNCS, 0);

#include "chunks.h"

static __always_inline struct probe_key key_of(const struct inode *inode)
{
    return (struct probe_key){.inode = BPF_CORE_READ(inode, i_ino),
                              .device = BPF_CORE_READ(inode, i_sb, s_dev)};
}

static __always_inline bool is_regular(__u32 mode)
{
    return (mode & 0170000) == 0100000;
}

static __always_inline void record(struct probe_latency *latency, __u64 nsec, __u32 bytes)
{
    atomic_add(&latency->count, 1);
    atomic_add(&latency->bytes, bytes);
    atomic_add(&latency->total_nsec, nsec);
}

static __always_inline void count_in(__u64 buckets[PROBE_BUCKETS], __u64 nsec)
{
    __u64 bucket = probe_bucket(nsec / 1000);

    asm volatile("" : "+r"(bucket)); /* or the compiler drops the check that the verifier needs */
    if (bucket < PROBE_BUCKETS)
        atomic_add(&buckets[bucket], 1);
}

static __always_inline void credit(const struct probe_sender_key *key,
                                   const struct probe_sender *deed)
{
    struct probe_sender *sender = bpf_map_lookup_elem(&senders, key);

    if (!sender) {
        bpf_map_update_elem(&senders, key, deed, BPF_NOEXIST);
        return;
    }
    atomic_add(&sender->count, 1);
    atomic_add(&sender->bytes, deed->bytes);
}

/*
 * Walks up from a regular file to the nearest watched directory, and leaves that one's inode in the
 * file's key. With a `file`, it notes the names on the way.
 */
static __always_inline struct probe_watch *
find_watch(const struct inode *inode, struct probe_key *key, struct probe_file *file)
{
    const struct dentry *dentry = inode_dentry(inode);

    for (__u32 depth = 0; dentry && depth < PROBE_PATH_DEPTH; depth++) {
        if (file) {
            if (BPF_CORE_READ(dentry, d_name.len) >= PROBE_NAME_BYTES)
                return NULL;
            bpf_probe_read_kernel_str(file->names[depth], PROBE_NAME_BYTES,
                                      BPF_CORE_READ(dentry, d_name.name));
            file->depth = depth + 1;
        }
        dentry = BPF_CORE_READ(dentry, d_parent);
        key->inode = BPF_CORE_READ(dentry, d_inode, i_ino);
        struct probe_watch *watch = bpf_map_lookup_elem(&watches, key);
        if (watch)
            return watch;
    }
    return NULL;
}

enum entry {
    ENTERED,
    NO_ROOM,
    NOT_OURS
};

/* A file stays with the watch that it was entered under, and pg_wal's own may come later. */
static __always_inline bool is_in_pg_wal(const struct probe_file *file)
{
    __u64 parent, wal;

    __builtin_memcpy(&parent, file->names[1], sizeof(parent));
    __builtin_memcpy(&wal, "pg_wal\0", sizeof(wal));
    return parent == wal;
}

/* Runs once for a file, so it is kept out of the hot path. An overlong name is no table's. */
static __noinline enum entry enter_file(const struct inode *inode, const struct probe_key *key,
                                        __u64 bytes)
{
    struct probe_file file = {.dirtied_nsec = bpf_ktime_get_ns(),
                              .generation = inode->i_generation,
                              .has_large_folios = bytes > WHOLE_FOLIO_BYTES};
    struct probe_key watch = *key;

    if (!find_watch(inode, &watch, &file) || is_in_pg_wal(&file))
        return NOT_OURS;
    file.watch_inode = watch.inode;
    return bpf_map_update_elem(&files, key, &file, BPF_ANY) == 0 ? ENTERED : NO_ROOM;
}

/* A page that is under writeback, or new. An update in place is neither, and is the hot path. */
static __noinline int note_unusual_page(struct span *span, const struct folio *folio,
                                        const void *buffers, const struct inode *inode)
{
    struct probe_key key = {.inode = span->inode, .device = span->device};
    struct probe_file *file = bpf_map_lookup_elem(&files, &key);

    if (is_under_writeback(folio_flags(folio))) {
        keep_blocks(SPAN(*span));
    } else if (file && has_ext4_buffers(folio, buffers, inode)) {
        file->has_new_blocks = true;
        *span = among_new_marks(*span);
    }
    return 0;
}

static __noinline int note_lost_bytes(const struct probe_key *watch_key, __u64 bytes)
{
    struct probe_watch *watch = bpf_map_lookup_elem(&watches, watch_key);

    if (watch)
        atomic_add(&watch->lost_bytes, bytes);
    return 0;
}

/* The kernel's flusher will write this page, and by then nothing tells whose it was. */
static __noinline int note_stranger(const struct inode *inode, __u64 bytes)
{
    struct probe_sender_key key = {.disk = disk_under(inode), .deed = PROBE_DID_DIRTY};
    if (!bpf_map_lookup_elem(&devices, &key.disk))
        return 0;

    struct probe_sender deed = {.count = 1, .bytes = bytes};
    key.process = (__u32)(bpf_get_current_pid_tgid() >> 32);
    bpf_get_current_comm(deed.name, sizeof(deed.name));
    credit(&key, &deed);
    return 0;
}

static __always_inline int note_dirty(const struct folio *folio, __u64 index, const void *buffers,
                                      const struct address_space *mapping)
{
    if (!mapping)
        return 0;

    const struct inode *inode = mapping->host;
    if (!is_regular(inode->i_mode))
        return 0;

    struct probe_key key = {.inode = inode->i_ino, .device = inode->i_sb->s_dev}, watch_key = key;
    struct probe_file *file = bpf_map_lookup_elem(&files, &key);
    unsigned long flags = folio_flags(folio);
    __u64 bytes = 1ull << (page_shift + folio_order(folio, flags));
    if (file && file->generation == inode->i_generation) {
        file->dirtied_nsec = bpf_ktime_get_ns();
        file->age_jiffies = bpf_jiffies64() - inode->dirtied_when;
        file->process = (__u32)(bpf_get_current_pid_tgid() >> 32);
        if (bytes > WHOLE_FOLIO_BYTES)
            file->has_large_folios = true;
        watch_key.inode = file->watch_inode;
    } else {
        const struct probe_watch *watch = find_watch(inode, &watch_key, NULL);
        if (!watch)
            return note_stranger(inode, bytes);
        enum entry entry = watch->is_wal ? NOT_OURS : enter_file(inode, &key, bytes);
        if (entry != ENTERED)
            return entry == NO_ROOM ? note_lost_bytes(&watch_key, bytes) : 0;
    }

    struct span span = span_of(key, index << page_shift, bytes);
    if (is_under_writeback(flags) || may_need_allocation(buffers))
        note_unusual_page(&span, folio, buffers, inode);

    /* A folio is aligned, so it lies in one chunk or fills several. */
    __u64 lost = (__u32)mark_blocks(SPAN(span));
    return lost ? note_lost_bytes(&watch_key, lost * (bytes < CHUNK_BYTES ? bytes : CHUNK_BYTES))
                : 0;
}

SEC("tp_btf/writeback_dirty_folio")
int BPF_PROG(on_dirty, const struct folio *folio, const struct address_space *mapping)
{
    return note_dirty(folio, folio->index, folio->private, mapping);
}

SEC("tp_btf/writeback_dirty_page")
int BPF_PROG(on_dirty_page, const struct page *page, const struct address_space *mapping)
{
    return note_dirty((const void *)page, page->index, (const void *)page->private, mapping);
}

/* A clean file's first page is dirtied before its inode is, and so has read an age that is over. */
SEC("tp_btf/writeback_dirty_inode_enqueue")
int BPF_PROG(on_dirty_inode, const struct inode *inode)
{
    struct probe_key key = {.inode = inode->i_ino, .device = inode->i_sb->s_dev};
    struct probe_file *file = bpf_map_lookup_elem(&files, &key);

    if (file) {
        file->dirtied_nsec = bpf_ktime_get_ns();
        file->age_jiffies = 0;
    }
    return 0;
}

static __always_inline struct span span_of_folio(const struct folio *folio)
{
    return span_of((struct probe_key){0}, folio_place(folio).index << page_shift,
                   1ull << (page_shift + folio_order(folio, folio_flags(folio))));
}

/*
 * A large folio turns dirty as a whole, and clean as a whole, although the filesystem may write
 * only the blocks that have changed. So the folios at the bio's two ends count in full.
 */
static __always_inline void widen_to_folios(struct span *span, const struct bio *bio,
                                            const struct folio *first)
{
    const struct bio_vec *vector = BPF_CORE_READ(bio, bi_io_vec);
    vector = (const void *)vector +
             (BPF_CORE_READ(bio, bi_vcnt) - 1ul) * bpf_core_type_size(struct bio_vec);
    __u64 pages =
        (BPF_CORE_READ(vector, bv_offset) + BPF_CORE_READ(vector, bv_len) - 1) >> page_shift;
    const void *page = BPF_CORE_READ(vector, bv_page);
    struct span last = span_of_folio(page_folio(page + pages * bpf_core_type_size(struct page)));

    span->first = span_of_folio(first).first;
    if (last.first < span->end && last.end > span->end)
        span->end = last.end;
}

static __noinline int clear_unusual_file(struct span *span, const struct bio *bio,
                                         const struct folio *first, const struct probe_file *file)
{
    if (file->has_large_folios)
        widen_to_folios(span, bio, first);
    if (file->has_new_blocks)
        clear_blocks(SPAN(among_new_marks(*span)));
    return 0;
}

/* If the bio writes back a watched file, clears its bits and notes the file's watch. */
static __always_inline void start_writeback(const struct bio *bio, struct probe_io *io)
{
    /* A clone, which a stacked device passes down, has no vectors of its own. */
    if (bio->bi_vcnt == 0)
        return;

    const struct bio_vec *vector = bio->bi_io_vec;
    const struct page *page = BPF_CORE_READ(vector, bv_page);
    const struct folio *folio = page_folio(page);
    struct place place = folio_place(folio);
    const struct address_space *mapping = place.mapping;
    if ((unsigned long)mapping & MAPPING_FLAGS)
        return;

    const struct inode *inode = BPF_CORE_READ(mapping, host);
    struct probe_key key = key_of(inode);
    struct probe_file *file = bpf_map_lookup_elem(&files, &key);
    if (!file || file->generation != BPF_CORE_READ(inode, i_generation))
        return;

    /* Blocks that are adjacent on the device and in one bio are taken to be so in the file. */
    __u64 index = place.index +
                  ((unsigned long)page - (unsigned long)folio) / bpf_core_type_size(struct page);
    struct span span = span_of(key, (index << page_shift) + vector->bv_offset, io->bytes);
    io->watch.inode = file->watch_inode;
    io->watch.device = key.device;
    io->inode = key.inode;
    io->first_block = span.first;
    if (file->is_unusual)
        clear_unusual_file(&span, bio, folio, file);
    clear_blocks(SPAN(span));
}

/* A step backwards wraps around, and so counts as the largest gap. */
static __always_inline __u32 gap_before(__u64 *last_end, __u64 start, __u32 bytes)
{
    __u64 gap = start - *last_end;

    *last_end = start + bytes;
    if (-gap <= PROBE_OVERLAP_BYTES)
        return 0;
    return gap < PROBE_FAR_BYTES ? (__u32)gap : PROBE_FAR_BYTES;
}

static __always_inline __u64 *stream_at(struct probe_device *device, __u64 offset)
{
    return &device->stream_ends[(offset >> PROBE_STREAM_SHIFT) % PROBE_STREAMS];
}

static __noinline bool continues_stream(struct probe_device *device, __u64 start, __u32 bytes)
{
    bool continues = *stream_at(device, start) - start <= PROBE_OVERLAP_BYTES;

    *stream_at(device, start + bytes) = start + bytes;
    return continues;
}

static __always_inline void locate(const struct bio *bio, struct probe_device *device,
                                   struct probe_io *io)
{
    __u64 *last_end = &device->last_end[PROBE_READ], *other = &device->last_end[PROBE_OTHER_WRITE];
    if (io->is_write) {
        start_writeback(bio, io);
        last_end = io->watch.inode ? &device->last_end[PROBE_WRITEBACK] : other;
    }
    __u64 start = bio->bi_iter.bi_sector << SECTOR_SHIFT;
    io->gap_bytes = gap_before(last_end, start, io->bytes);
    if (last_end == other && continues_stream(device, start, io->bytes))
        io->gap_bytes = 0;
}

/* This comes before blk-wbt and the scheduler, so a request's time includes its wait for those. */
static __always_inline int note_queued(const struct bio *bio)
{
    const struct gendisk *disk = bio_disk(bio);
    __u32 operation = bio->bi_opf & REQ_OP_MASK;
    __u64 address = (__u64)bio;
    struct probe_io io;

    io.disk = (__u32)(disk->major << MINORBITS | disk->first_minor);
    struct probe_device *device = bpf_map_lookup_elem(&devices, &io.disk);
    if (!device || operation > REQ_OP_WRITE)
        return 0;

    io.bytes = bio->bi_iter.bi_size;
    io.is_write = operation; /* a read is zero */
    io.watch = (struct probe_key){0};
    io.inode = io.first_block = io.gap_bytes = 0;
    if (io.bytes > 0)
        locate(bio, device, &io);
    io.start_nsec = bpf_ktime_get_ns();
    io.thread = bpf_get_current_pid_tgid();
    bpf_get_current_comm(io.name, sizeof(io.name));
    bpf_map_update_elem(&in_flight, &address, &io, BPF_ANY);
    return 0;
}

SEC("tp_btf/block_bio_queue")
int BPF_PROG(on_queue, const struct bio *bio)
{
    return note_queued(bio);
}

SEC("tp_btf/block_bio_queue")
int BPF_PROG(on_named_queue, const struct request_queue *queue, const struct bio *bio)
{
    return note_queued(bio);
}

static __always_inline int count_completed(const struct probe_io *io)
{
    __u64 nsec = bpf_ktime_get_ns() - io->start_nsec;
    struct probe_device *device = bpf_map_lookup_elem(&devices, &io->disk);
    if (io->bytes == 0) {
        if (device)
            record(&device->cache_flushes, nsec, 0);
        return 0;
    }

    struct probe_sender deed = {.count = 1, .bytes = io->bytes};
    __builtin_memcpy(deed.name, io->name, sizeof(deed.name));
    credit(&(struct probe_sender_key){io->watch, io->disk, (__u32)(io->thread >> 32),
                                      io->is_write ? PROBE_DID_WRITE : PROBE_DID_READ},
           &deed);

    if (device) {
        record(&device->io[io->is_write & 1], nsec, io->bytes);
        count_in(device->buckets[io->is_write & 1], nsec);
        if (io->gap_bytes == 0)
            atomic_add(&device->streamed_bytes, io->bytes);
        else
            atomic_add(&device->seeks, 1);
        if (io->gap_bytes > 0 && io->gap_bytes < PROBE_FAR_BYTES) {
            atomic_add(&device->near_seeks, 1);
            atomic_add(&device->gap_bytes, io->gap_bytes);
        }
    }
    struct probe_watch *watch = io->watch.inode ? bpf_map_lookup_elem(&watches, &io->watch) : NULL;
    if (!watch)
        return 0;
    record(&watch->writeback, nsec, io->bytes);

    struct span span = span_of((struct probe_key){.inode = io->inode, .device = io->watch.device},
                               io->first_block << PROBE_BLOCK_SHIFT, io->bytes);
    return restore_blocks(SPAN(span));
}

/* Global, for the reason that chunks.h gives. */
__noinline int complete_bio(__u64 address)
{
    const struct probe_io *io = bpf_map_lookup_elem(&in_flight, &address);
    if (!io)
        return 0;

    count_completed(io);
    bpf_map_delete_elem(&in_flight, &address);
    return 0;
}

/* A disk completes requests, each a list of bios. Device-mapper and md complete the bios. */
SEC("raw_tp/block_rq_complete")
int BPF_PROG(on_request_done, const struct request *request)
{
    const struct bio *bio = BPF_CORE_READ(request, bio);

    for (__u32 i = 0; bio && i < MAX_BIOS_PER_REQUEST; i++) {
        complete_bio((__u64)bio);
        bio = BPF_CORE_READ(bio, bi_next);
    }
    return 0;
}

SEC("raw_tp/block_bio_complete")
int BPF_PROG(on_bio_done, const struct request_queue *queue, const struct bio *bio)
{
    complete_bio((__u64)bio);
    return 0;
}

#include "ext4.h"
#include "flushes.h"
