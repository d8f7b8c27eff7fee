/*
 * A part of probes.bpf.c: the bits that stand for dirty blocks.
 *
 * The functions in the loops are global, and take only numbers. The verifier then checks each one
 * once, and not for every turn, so that no kernel needs bpf_loop.
 */
#pragma once

#define CHUNK_BYTES      (1u << PROBE_CHUNK_SHIFT)
#define BLOCKS_PER_CHUNK (1u << (PROBE_CHUNK_SHIFT - PROBE_BLOCK_SHIFT))

/* A bio of 256 folios of 2 MB each, which is the most there can be. */
#define MAX_CHUNKS_AT_ONCE 2049u

/*
 * Reading a map costs as much as it could hold, so the daemon reads the large one only once the
 * small one has overflowed. A chunk may be in both. The small one is allocated beforehand, since a
 * burst outruns the kernel's allocator.
 */
HASH_MAP(first_chunks, struct probe_key, __u64, PROBE_FIRST_CHUNKS, 0);
HASH_MAP(more_chunks, struct probe_key, __u64, PROBE_MORE_CHUNKS, BPF_F_NO_PREALLOC);
__u32 has_more_chunks;

/*
 * A page that is dirtied under writeback can lose its bit, to its own earlier bio or to a drain
 * that has to skip it. So the bit is also kept here, and set again when that bio completes.
 */
LRU_MAP(redirtied, struct probe_key, __u64, PROBE_MAX_REDIRTIED);

/* A file's blocks from `first` up to `end`. */
struct span {
    __u64 inode;
    __u32 device;
    __u64 first, end;
};

#define SPAN(span) (span).inode, (span).device, (span).first, (span).end

static __always_inline struct span span_of(struct probe_key file, __u64 offset, __u64 bytes)
{
    return (struct span){file.inode, file.device, offset >> PROBE_BLOCK_SHIFT,
                         ((offset + bytes - 1) >> PROBE_BLOCK_SHIFT) + 1};
}

static __always_inline struct span among_new_marks(struct span span)
{
    span.first += (__u64)PROBE_NEW_CHUNK * BLOCKS_PER_CHUNK;
    span.end += (__u64)PROBE_NEW_CHUNK * BLOCKS_PER_CHUNK;
    return span;
}

/*
 * 5.10 has no atomic OR or AND, so bits are added and taken away. That is exact while two CPUs work
 * on different pages. If they change one page's bit in the same instant, its neighbours' bits are
 * wrong until those are next written.
 */
static __always_inline bool set_bits(void *chunks, const struct probe_key *key, __u64 mask)
{
    __u64 *blocks = bpf_map_lookup_elem(chunks, key);

    if (!blocks && bpf_map_update_elem(chunks, key, &mask, BPF_NOEXIST) == 0)
        return true;
    if (!blocks) /* whoever loses the race to insert finds the winner's entry */
        blocks = bpf_map_lookup_elem(chunks, key);
    if (blocks)
        atomic_add(blocks, mask & ~*blocks);
    return blocks;
}

static __always_inline void clear_bits(void *chunks, const struct probe_key *key, __u64 mask)
{
    __u64 *blocks = bpf_map_lookup_elem(chunks, key);
    if (!blocks)
        return;

    atomic_add(blocks, -(mask & *blocks));
    if (*(volatile __u64 *)blocks == 0)
        bpf_map_delete_elem(chunks, key);
}

static __noinline int mark_among_more(const struct probe_key *key, __u64 mask)
{
    bool is_set = set_bits(&more_chunks, key, mask);

    has_more_chunks = true;
    return !is_set;
}

/* Returns 1 if there is no room for it. */
static __always_inline int mark(const struct probe_key *key, __u64 mask)
{
    return set_bits(&first_chunks, key, mask) ? 0 : mark_among_more(key, mask);
}

static __always_inline int clear(const struct probe_key *key, __u64 mask)
{
    clear_bits(&first_chunks, key, mask);
    clear_bits(&more_chunks, key, mask);
    return 0;
}

static __always_inline int keep(const struct probe_key *key, __u64 mask)
{
    set_bits(&redirtied, key, mask);
    return 0;
}

static __noinline int restore_bits(const struct probe_key *key, __u64 blocks)
{
    clear_bits(&redirtied, key, blocks);
    mark(key, blocks);
    return 0;
}

static __always_inline int restore(const struct probe_key *key, __u64 mask)
{
    const __u64 *kept = bpf_map_lookup_elem(&redirtied, key);

    return kept && (*kept & mask) ? restore_bits(key, *kept & mask) : 0;
}

/* Of the blocks from `first` up to `end`, those in the first one's chunk. */
static __always_inline __u64 mask_of(__u64 first, __u64 end)
{
    __u64 count = end - first;

    return ~(count < BLOCKS_PER_CHUNK ? ~0ull << count : 0) << (first % BLOCKS_PER_CHUNK);
}

/* Defines ACTION_blocks(SPAN(span)), which adds up what the action returns for each chunk. */
#define FOR_SPANS(action)                                                                          \
    __noinline int action##_chunk(__u64 inode, __u32 device, __u64 first, __u64 end)               \
    {                                                                                              \
        struct probe_key key = {inode, device, (__u32)(first / BLOCKS_PER_CHUNK)};                 \
        return action(&key, mask_of(first, end));                                                  \
    }                                                                                              \
    __noinline int action##_blocks(__u64 inode, __u32 device, __u64 first, __u64 end)              \
    {                                                                                              \
        int sum = 0;                                                                               \
        for (__u32 i = 0; i < MAX_CHUNKS_AT_ONCE && first < end; i++) {                            \
            sum += action##_chunk(inode, device, first, end);                                      \
            first = (first | (BLOCKS_PER_CHUNK - 1)) + 1;                                          \
        }                                                                                          \
        return sum;                                                                                \
    }

FOR_SPANS(mark)
FOR_SPANS(clear)
FOR_SPANS(keep)
FOR_SPANS(restore)
