/* The keys and values that the probes and the daemon share. Device numbers are the kernel's. */
#pragma once

#include <linux/types.h>

/* A chunk is 256 kB of a file: one bit for each 4 kB block, whatever the size of a page. */
#define PROBE_BLOCK_SHIFT 12
#define PROBE_CHUNK_SHIFT 18

/* Blocks that ext4 has yet to allocate are marked apart, under a chunk number with this bit. */
#define PROBE_NEW_CHUNK 0x80000000u

/* Deep enough for base/5/16384, and for PG_15_202209061/5/16384 in a tablespace. */
#define PROBE_PATH_DEPTH 3
#define PROBE_NAME_BYTES 40

#define PROBE_MAX_WATCHES   1024
#define PROBE_MAX_DEVICES   256
#define PROBE_MAX_FILES     32768
#define PROBE_FIRST_CHUNKS  8192
#define PROBE_MORE_CHUNKS   131072 /* or more, as the daemon sees fit */
#define PROBE_MAX_IN_FLIGHT 16384
#define PROBE_MAX_FLUSHES   4096
#define PROBE_MAX_SENDERS   1024
#define PROBE_MAX_FSYNCS    256
#define PROBE_MAX_REDIRTIED 8192
#define PROBE_MAX_LOSSES    256
#define PROBE_MAX_EMPTIED   4096

#define PROBE_COMM_BYTES 16

/* An fsync that is quicker than this is not worth naming. */
#define PROBE_NAMED_FSYNC_NSEC 1000000

/* The first bucket ends at 64 microseconds, and four more make a doubling. The last has no end. */
#define PROBE_BUCKETS 81

static inline __attribute__((always_inline)) __u32 probe_bucket(__u64 usec)
{
    __u64 bucket = 1, rest = usec >> 4;

    if (rest < 4)
        return 0;
    for (__u32 shift = 16; shift > 0; shift /= 2)
        if (rest >> shift >= 4) {
            rest >>= shift;
            bucket += 4 * (__u64)shift;
        }
    bucket += rest - 4;
    return bucket < PROBE_BUCKETS ? (__u32)bucket : PROBE_BUCKETS - 1;
}

struct probe_latency {
    __u64 count;
    __u64 bytes;
    __u64 total_nsec;
};

/* Names a file or a directory; `chunk` is zero except in the map of chunks. */
struct probe_key {
    __u64 inode;
    __u32 device;
    __u32 chunk;
};

/* A watched directory: a data directory, its pg_wal, or a tablespace. */
struct probe_watch {
    __u64 is_wal;
    __u64 lost_bytes; /* dirtied while a map was full */
    struct probe_latency writeback;
    struct probe_latency flush;
    __u64 throttled_jiffies; /* for which the kernel has held those who write there */
    __u64 flush_buckets[PROBE_BUCKETS];
};

struct probe_file {
    __u64 watch_inode;
    __u64 dirtied_nsec; /* of its latest page */
    __u64 age_jiffies;  /* by then, as the kernel's flusher counts it */
    __u32 generation;
    union {
        struct {
            __u16 has_large_folios, has_new_blocks;
        };
        __u32 is_unusual;
    };
    __u32 depth;
    __u32 process;                                  /* that dirtied that page */
    char names[PROBE_PATH_DEPTH][PROBE_NAME_BYTES]; /* the file's own first */
};

struct probe_flush {
    __u64 start_nsec;
    struct probe_key watch;
    __u64 inode_address;
    __u64 call;       /* by which its timer knows it again */
    __u64 woken_nsec; /* when it may have ended, or zero while it is known to be running */
};

/*
 * Either a file's longest fsync since the daemon last looked, or pages of it that ext4 has failed
 * to write back, and has not kept for an fsync to report.
 */
struct probe_event {
    __u64 nsec;  /* how long the fsync took, or when the pages were lost */
    __s64 error; /* a negative errno, for a loss */
    struct probe_file file;
};

/* Each request is compared with the last of its kind, to see how far apart they lie. */
enum probe_kind {
    PROBE_READ,
    PROBE_WRITEBACK,
    PROBE_OTHER_WRITE,
    PROBE_KINDS
};

#define PROBE_FAR_BYTES 2097152

/* A request that starts this near the end of the last is no seek: WAL rewrites its last page. */
#define PROBE_OVERLAP_BYTES 8192

/* Each cluster's WAL is a stream of its own. They are told apart by the 16 MB that they are in. */
#define PROBE_STREAMS      128
#define PROBE_STREAM_SHIFT 24

struct probe_device {
    struct probe_latency io[2]; /* reads, then writes */
    struct probe_latency cache_flushes;
    __u64 seeks, near_seeks, gap_bytes, streamed_bytes;
    __u64 last_end[PROBE_KINDS];
    __u64 buckets[2][PROBE_BUCKETS];
    __u64 stream_ends[PROBE_STREAMS];
};

/* A bio in flight, keyed by its address. */
struct probe_io {
    __u64 start_nsec;
    struct probe_key watch; /* zero unless this is the writeback of a watched file */
    __u32 disk;
    __u32 bytes;     /* zero for a flush of the device's cache */
    __u32 gap_bytes; /* zero if it is no seek */
    __u32 is_write;
    __u64 thread; /* that sent it, with its process in the upper half */
    char name[PROBE_COMM_BYTES];
    __u64 inode, first_block; /* of the watched file */
};

enum probe_deed {
    PROBE_DID_READ,
    PROBE_DID_WRITE,
    PROBE_DID_DIRTY /* a file that is no watched cluster's */
};

struct probe_sender_key {
    struct probe_key watch; /* as in probe_io */
    __u32 disk, process;
    __u64 deed;
};

/* What one process has done to a disk since the daemon last looked. */
struct probe_sender {
    __u64 count, bytes;
    char name[PROBE_COMM_BYTES];
};
