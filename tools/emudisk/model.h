/* When an emulated disk answers a request. Pure: the caller supplies the time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

#define DISK_BLOCK_BYTES 4096u
#define DISK_NEVER       UINT64_MAX

enum disk_kind {
    DISK_INSTANT, /* for filling the disk before a run */
    DISK_RAID,
    DISK_CLOUD,
};

struct disk_params {
    enum disk_kind kind;
    uint64_t latency_usec; /* added to every answer */
    uint64_t bytes_per_second;
    uint64_t seek_usec;   /* RAID */
    uint64_t cache_bytes; /* RAID */
    uint64_t iops;        /* cloud */
};

struct disk_request {
    STAILQ_ENTRY(disk_request) link;
    bool is_write;
    uint64_t offset;
    uint64_t bytes;
    uint64_t due_nsec;
    void *owner;
};

STAILQ_HEAD(disk_queue, disk_request);

struct disk {
    struct disk_params params;
    uint64_t blocks;
    uint64_t *cached; /* one bit a block */
    uint64_t cached_blocks;
    uint64_t head_block;
    uint64_t busy_until_nsec;
    uint64_t destaging_blocks; /* still hold their cache space */
    bool last_was_read;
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
