/* When an emulated disk answers a request. Pure: the caller supplies the time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

#include "bitset.h"

#define DISK_BLOCK_BYTES 4096u
#define DISK_NEVER       UINT64_MAX
#define DISK_ZONES       512u

enum disk_kind {
    DISK_INSTANT, /* for filling the disk before a run */
    DISK_RAID,
    DISK_CLOUD,
    DISK_SSD,
};

struct disk_params {
    enum disk_kind kind;
    uint64_t latency_usec; /* added to every answer */
    uint64_t bytes_per_second;
    uint64_t seek_usec;   /* RAID */
    uint64_t cache_bytes; /* RAID */
    uint64_t burst_bytes; /* RAID: if not zero, the cache is emptied only once it holds this */
    bool is_volatile;     /* RAID: the cache has no battery, so the kernel must flush it */
    uint64_t iops;        /* cloud and SSD */
    uint64_t spare_bytes; /* SSD: of scattered writes, that it takes before it is at its slowest */
    uint64_t collected_bytes_per_second;   /* SSD: at which that room comes back */
    uint64_t slowdown;                     /* SSD: how many times longer a write then takes */
    uint64_t pause_usec, pause_every_usec; /* if not zero, the means of random standstills */
    uint64_t discard_usec; /* if not zero, it takes discards, and each for this long */
};

struct disk_request {
    STAILQ_ENTRY(disk_request) link;
    bool is_write, is_discard, is_flush;
    uint64_t offset;
    uint64_t bytes;
    uint64_t due_nsec;
    void *owner;
};

STAILQ_HEAD(disk_queue, disk_request);

struct disk {
    struct disk_params params;
    struct bitset cached;
    uint64_t cached_blocks;
    uint64_t head_block;
    uint64_t busy_until_nsec;
    uint64_t destaging_blocks; /* still hold their cache space */
    bool last_was_read, is_bursting;
    double garbage_bytes;
    uint64_t collected_nsec, zone_ends[DISK_ZONES];
    uint64_t paused_nsec; /* in all; the disk's own clock is behind by this */
    uint64_t pause_start_nsec, pause_end_nsec, random;
    struct disk_queue reads, writes; /* not yet served */
    struct disk_queue served;        /* by due time */
};

/* Parses "raid seek_usec=500 ...". On failure returns false and describes the cause. */
bool disk_params_parse(const char *text, struct disk_params *out, char *error, size_t error_size);

int disk_init(struct disk *disk, uint64_t size_bytes);
void disk_free(struct disk *disk);
void disk_submit(struct disk *disk, struct disk_request *request, uint64_t now_nsec);

/* Returns a request whose answer is due, or NULL. */
struct disk_request *disk_take_due(struct disk *disk, uint64_t now_nsec);

/* The next moment at which disk_take_due() may have something, or DISK_NEVER. */
uint64_t disk_next_event_nsec(const struct disk *disk);

/* Returns any request that is still held, unanswered, or NULL. */
struct disk_request *disk_abandon(struct disk *disk);
