/* The simulator's state, which its parts share. Pages are numbered across the whole table. */
#pragma once

#include "core/control/pacer.h"
#include "core/measure/meter.h"
#include "core/policy/lease.h"
#include "lab/emudisk/model.h"
#include "protocol/schedule.h"
#include "sim.h"

#define TICK_USEC   100
#define CHUNK_PAGES (CHUNK_BYTES / PAGE_BYTES)
#define LATE_MS     50
#define CLIENTS     16

/* Latencies are counted in steps of 2%, up to an hour. */
#define LATENCY_STEP    1.02
#define LATENCY_BUCKETS 1200

enum writer {
    BY_WAL,
    BY_READER,
    BY_BGWRITER,
    BY_CHECKPOINTER,
    BY_FLUSHER,
    BY_DRAIN,
    BY_NEIGHBOUR,
    BY_LOADER,
    WRITERS
};

STAILQ_HEAD(io_queue, io);

/* blk-wbt: how many writes may be in flight, and what it has seen of reads in its window. */
struct wbt {
    unsigned depth;
    uint64_t quickest_read_usec;
};

struct kernel {
    struct disk disk;
    struct bitset dirty;
    uint64_t *expires_usec; /* for each file, by its inode's dirtied_when; zero if it is clean */
    uint64_t flusher_wakes_usec, flusher_file, flusher_page, flusher_woke_usec;
    bool flusher_was_seen; /* since the last line of the trace */
    struct wbt wbt;
    struct io_queue blocked[WRITERS]; /* waiting for room in the device's queue */
    struct io_queue queued;
    unsigned waiting[WRITERS], unfinished[WRITERS], turn, writes_in_flight;
    uint64_t host_free_usec, last_end[3];
    struct sample sample;   /* so far */
    struct tally writeback; /* of the table, in all */
    uint64_t written_bytes;
};

struct client {
    enum {
        CLIENT_IDLE,
        CLIENT_READING,
        CLIENT_COMMITTING
    } state;
    uint64_t due_usec, page, lsn;
};

struct postgres {
    struct client clients[CLIENTS];
    uint64_t next_due_usec, batch_done;
    uint64_t lsn, flushing_lsn, flushed_lsn, flushing_usec;

    uint64_t *pool, pool_pages, allocations; /* which are also the clock's hand */
    struct bitset in_pool, was_used, buffer_dirty, imaged, files_to_sync;

    uint64_t cleaned, allocations_seen; /* the background writer's */
    struct bitset bgwriter_pending;
    unsigned bgwriter_pending_count;
};

struct checkpointer {
    uint64_t start_usec, start_lsn, resume_usec, sync_start_usec, fsync_start_usec, fsync_end_usec;
    bool is_immediate, explicit_is_done, in_fsync;
    struct bitset to_write, to_flush, to_sync;
    uint64_t buffers, processed, unflushed, file;

    /* The module's. */
    struct pace_report report;
    struct schedule schedule;
    struct pace_lease advice;
    uint64_t advised_usec;
    double typical_sync_usec;
};

struct neighbour {
    uint64_t page, random;
};

struct loader {
    uint64_t pages, bytes; /* done, and towards the next page */
    bool is_syncing, is_done;
};

struct daemon {
    struct pacer pacer;
    struct lease_state lease;
    struct meter writeback;
    struct dirty_file *files;
    struct dirty_chunk *chunks;
    size_t chunk_room;
    uint64_t stepped_usec, next_step_usec, snapshot_usec, next_snapshot_usec;
    uint64_t drained_bytes, deferred_usec;
};

struct world {
    const struct scenario *scenario;
    uint64_t now_usec, random;
    uint64_t table_pages, pages; /* the second includes a bulk load's files */
    uint64_t file_pages, file_count;
    struct kernel kernel;
    struct postgres postgres;
    struct checkpointer checkpointer;
    struct neighbour neighbour;
    struct loader loader;
    struct daemon daemon;
    uint64_t latencies[LATENCY_BUCKETS];
    double recent_worst_ms;
    uint64_t late_at_usec;
    struct outcome outcome;
};

/* From 0 up to 1. */
double draw(uint64_t *random);
void new_bitset(struct bitset *set, uint64_t limit);

void kernel_init(struct world *w);
void kernel_tick(struct world *w);
void kernel_free(struct world *w);
void kernel_dirty(struct world *w, uint64_t page);
void kernel_write_back(struct world *w, enum writer writer, uint64_t first, uint64_t pages);

/* With no bytes, it is a flush of the disk's cache. */
void kernel_submit(struct world *w, enum writer writer, uint64_t offset, uint64_t bytes,
                   struct client *client);

void flusher_init(struct world *w);
void flusher_note_dirty(struct world *w, uint64_t file);
uint64_t flusher_age_usec(const struct world *w, uint64_t file);
void flusher_tick(struct world *w);

void wbt_tick(struct world *w);
void wbt_note_read(struct world *w, uint64_t usec);
bool wbt_admits(const struct world *w, enum writer writer);

void postgres_init(struct world *w);
void postgres_preload(struct world *w);
void postgres_tick(struct world *w);
void postgres_finish(struct world *w);
void postgres_on_done(struct world *w, enum writer writer, struct client *client);
bool postgres_write_buffer(struct world *w, uint64_t page);

/* Starts writeback of the pages, unless that is left to the daemon, and empties the set. */
void postgres_flush(struct world *w, enum writer writer, struct bitset *pages);

void checkpointer_init(struct world *w);
void checkpointer_tick(struct world *w);
void checkpointer_finish(struct world *w);
uint64_t checkpointer_clean_ahead_usec(const struct world *w);
bool checkpointer_defers_flushes(const struct world *w);

void neighbour_tick(struct world *w);

void loader_tick(struct world *w);

void daemon_init(struct world *w);
void daemon_tick(struct world *w);
void daemon_finish(struct world *w);
struct pace_lease daemon_answer(struct world *w, const struct pace_report *report);
