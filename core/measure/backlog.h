/*
 * A snapshot of what is dirty on one device, and a cursor that sweeps it: file by file, each in
 * offset order, round and round. The cursor outlives the snapshots.
 */
#pragma once

#include <stddef.h>

#include "sample.h"

#define BLOCK_BYTES UINT64_C(4096)
#define CHUNK_BYTES (64 * BLOCK_BYTES)

/* The largest folio. Blocks that may share one with a new block cannot be written without it. */
#define FOLIO_CHUNKS 8

/* Three names of 39 bytes. PostgreSQL's own files need half of that. */
#define RELATIVE_PATH_BYTES 120

struct file_id {
    uint64_t device; /* the filesystem's */
    uint64_t inode;
};

int file_id_compare(struct file_id a, struct file_id b);

struct dirty_chunk {
    uint64_t blocks; /* a bit for each */
    uint32_t index;
    uint64_t new_blocks; /* those of them that the filesystem has yet to allocate */
};

struct dirty_file {
    struct file_id id;
    uint64_t watch_inode;
    uint32_t generation;            /* tells it from a later file with the same inode */
    uint32_t process;               /* that dirtied it last */
    char path[RELATIVE_PATH_BYTES]; /* below the watched directory */
    bool drainable;
    bool is_temporary; /* it may well be deleted unwritten, so it is left until it nears its expiry
                        */
    bool leaves_new_blocks; /* nobody can drain them, nor their neighbours */
    uint64_t age_usec;      /* since the kernel began to count towards its expiry */
    struct work work;
    bool is_expiring;
    struct work left;           /* those blocks, which are then in neither `work` nor the chunks */
    struct dirty_chunk *chunks; /* in order */
    size_t chunk_count;
};

static inline struct file_id dirty_file_watch(const struct dirty_file *file)
{
    return (struct file_id){file->id.device, file->watch_inode};
}

struct backlog {
    struct dirty_file **files; /* in order of their ids; the caller's memory */
    size_t file_count;
    struct work work;            /* of the drainable files */
    double chunk_cost;           /* the mean of their dirty chunks, in the whole snapshot */
    uint64_t age_usec;           /* that the oldest third of `work` has reached */
    uint64_t expiring_age_usec;  /* at which a file counts as expiring; zero for never */
    struct work expiring;        /* the part of `work` that is in such files */
    uint64_t temporary_age_usec; /* the same age, for temporary files */
    struct work temporary;       /* all of theirs; it is in `work` only from that age on */
    bool has_expiring_temporary;
    bool takes_only_expiring;
    struct file_id cursor_file;
    uint32_t cursor_chunk;
};

/* A range of chunks. Those of them that were dirty are chunks[0] to chunks[count - 1]. */
struct dirty_range {
    const struct dirty_file *file;
    const struct dirty_chunk *chunks;
    size_t count;
    struct work work;
};

/* Works out each file's work, and keeps the cursor. */
void backlog_replace(struct backlog *backlog, struct dirty_file **files, size_t file_count);

/* The whole chunks, in bytes, that hold that cost at the snapshot's density. Never none. */
uint64_t backlog_span_bytes(const struct backlog *backlog, double cost);

/* How old the snapshot may get, with the drain at so much cost a second. */
uint64_t backlog_snapshot_usec(const struct backlog *backlog, enum demand demand,
                               double drain_rate);

/* What has been dirtied since is news to an fsync's lease, so for that it must be little. */
#define FRESH_SNAPSHOT_USEC (50 * USEC_PER_MSEC)

uint64_t backlog_expires_in_usec(const struct backlog *backlog, uint64_t expiry_usec);

/* What the drain has yet to write of that file. */
struct work backlog_of_file(const struct backlog *backlog, struct file_id id);

/* Moves the cursor into that file, unless it is there already. */
void backlog_focus(struct backlog *backlog, struct file_id id);

/* Removes the next range: one chunk, and more of its file until either limit is reached. */
bool backlog_take(struct backlog *backlog, double cost, uint64_t bytes, struct dirty_range *range);
