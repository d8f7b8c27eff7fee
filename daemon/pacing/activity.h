/* What the probes say of one watch: how much is dirty, what they may have missed, and its I/O. */
#pragma once

#include "core/measure/meter.h"
#include "daemon/host/probes.h"
#include "daemon/inventory/cluster.h"

struct activity {
    uint64_t read_usec;       /* when its counters last were */
    uint64_t quiet_from_usec; /* unless there is more than a trickle before */
    struct meter writeback, flushes;
    struct histogram flush_histogram;
    struct tally flushes_taken; /* by the device's step */
    uint64_t writeback_bytes;   /* in flight */

    struct work dirty;
    struct work left; /* of that, the new pages that nobody can drain */

    uint64_t unknown_since_usec; /* pages dirtied before then may be in no map; or zero */
    uint64_t scanned_usec;       /* a scan that began then has left only new pages */
    uint64_t lost_bytes;         /* that full maps have ever had no room for */
    uint64_t unmapped_bytes;     /* of those, what may still be dirty */
    uint64_t system_dirty_bytes; /* read only while there are such */
};

struct activity *activity_new(const struct watch *watch);

/* The watch's device must have probes. This also forgets the writeback in flight. */
void activity_read(struct watch *watch, uint64_t now_usec);

/* Sums up its files in a new snapshot of its device's backlog. */
void activity_count_dirty(struct watch *watch, const struct backlog *backlog);

/* The WAL flushes since the last call. */
struct tally activity_take_flushes(struct watch *watch);

/* Some of its dirty pages may be in no map, so it is to be scanned. */
void activity_mark_unknown(struct activity *activity);

/* A scan that began then has ended, and has had to leave so many bytes. */
void activity_mark_scanned(struct activity *activity, uint64_t usec, uint64_t left_bytes);

/* A checkpoint that began then has ended, and has written what no scan is about to. */
void activity_mark_synced(struct watch *watch, uint64_t usec);

bool activity_needs_scan(const struct activity *activity);

/* What is dirty although a full map had no room for it, or at most that. */
struct work activity_unmapped(const struct activity *activity);

/* Is its backlog the drain's business? */
bool watch_is_drained(const struct watch *watch);

/* Has it written next to nothing for a good while? Then it is looked at less often. */
bool cluster_is_quiet(const struct cluster *cluster, uint64_t now_usec);
