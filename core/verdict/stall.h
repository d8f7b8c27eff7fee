/* Finds the periods in which a cluster's sessions were held up, and gathers the evidence on each.
 */
#pragma once

#include <stddef.h>

#include "core/estimate/model.h"
#include "protocol/waits.h"

/* Whose requests a device has served. */
enum source {
    SOURCE_CHECKPOINT,
    SOURCE_FLUSHER,
    SOURCE_OTHER,
    SOURCE_DRAIN,
    SOURCE_BACKENDS,
    SOURCE_WAL,
    SOURCES
};

/* Whom a verdict may name. */
enum role {
    ROLE_CHECKPOINTER,
    ROLE_OTHER,   /* the busiest in SOURCE_OTHER */
    ROLE_BACKEND, /* the busiest in SOURCE_BACKENDS, apart from backups */
    ROLE_DIRTIER, /* the dirtiest file, and who wrote to it last */
    ROLE_READER,  /* the session that has waited most for reads */
    ROLE_BACKUP,  /* the same if it is a backup's, or else the one that has read most for one */
    ROLE_HOLDER,  /* of a lock; from here on they have nothing to do with the disk */
    ROLE_STANDBY,
    ROLES
};

#define OTHER_NAME_BYTES 80
#define PARTY_PATH_BYTES 256

/* What is not known is zero, or empty. */
struct party {
    double weight; /* of several in one role, the heaviest is named */
    uint32_t pid, database, relation;
    bool is_idle;
    uint64_t query_id;
    char name[OTHER_NAME_BYTES], type[32];
    char path[PARTY_PATH_BYTES]; /* another cluster's directory, or a file from this one's */
};

/* About a second in the life of a cluster, and of the device that it waited for. */
struct tick {
    uint64_t time_usec; /* of its end, since 1970 */
    uint64_t interval_usec;
    uint64_t target_usec;    /* a wait of this much is slow */
    uint64_t slow_usec;      /* the part of the interval in which a slow flush was running */
    uint64_t throttled_usec; /* and in which the kernel held a writer of WAL */
    uint64_t laboured_usec;  /* and in which an unusually long flush ended */
    uint64_t longest_usec;   /* of the flushes that ended or are still running */

    bool is_sampled; /* by the module */
    struct wait_totals waits[WAIT_KINDS];

    uint64_t frozen_usec; /* for so long the device has completed nothing */
    uint64_t read_usec;   /* what its reads have taken, or the oldest has so far */
    struct tally completed;
    uint64_t cache_flush_usec; /* summed, for a volatile cache */
    uint64_t wal_requests;
    struct work traffic;
    struct work sent[SOURCES];
    struct work written;         /* the part of all those */
    struct work read, backed_up; /* two parts of SOURCE_BACKENDS: reads for queries, and backups */
    struct party parties[ROLES];

    double seek_seconds, byte_seconds; /* zero until the device has been measured */
    uint64_t cache_bytes;
    double capacity_iops, demand_iops;
    bool is_overloaded;
};

/* Of a device's traffic, a second. */
struct rates {
    double requests, bytes;
};

struct usual {
    struct rates traffic, sent[SOURCES], read;
    double seconds; /* that they stand for */
};

struct stall {
    uint64_t start_usec, end_usec;                  /* since 1970 */
    uint64_t waited_usec;                           /* in which sessions waited for anything */
    uint64_t disk_usec, flush_usec, throttled_usec; /* the parts of that, each within the last */
    uint64_t longest_usec, frozen_usec;
    uint64_t halted_usec; /* the sum of the longer pauses in which the device completed nothing */
    struct wait_totals waits[WAIT_KINDS];
    struct tick first, last;

    /* Of the ticks in which the disk was waited for. */
    uint64_t interval_usec;
    struct tally completed;
    uint64_t cache_flush_usec;
    struct work traffic;
    struct work onset;  /* that without the last, in which sessions may have caught up */
    struct usual usual; /* before them */

    /* Of the onset too, and of the ticks just before, in which a cache may have been filled. */
    double seconds[SOURCES], usual_seconds[SOURCES], read_seconds, usual_read_seconds,
        backup_seconds;
    double dirty_bytes; /* the most, in one file */
    struct work sent[SOURCES], written;
    uint64_t wal_requests;
    struct party parties[ROLES];
    bool follows_flood, is_last_uncredited;
};

#define LEAD_IN_TICKS 2

struct stall_finder {
    struct stall stall, before; /* the second is the last one in which the disk had a part */
    bool is_open, has_deferred;
    struct tick deferred;
    uint64_t quiet_ticks;            /* in a row, with no waiting */
    uint64_t aside_usec;             /* in a row, with none for the disk */
    struct tick calm[LEAD_IN_TICKS]; /* the latest first */
    size_t calm_count;
    struct usual usual;
};

/* True if that has ended a stall, which stays in `finder->stall` until the next call. */
bool stall_observe(struct stall_finder *finder, const struct tick *tick);

/* Has the open one lasted long enough to count? */
bool stall_is_running(const struct stall_finder *finder);

/* Of the device's time. */
double stall_share(const struct stall *stall, enum source source);

/* The device's time for that work, by the model at the onset: a later one has adapted. */
double stall_price(const struct stall *stall, struct work work);
bool stall_is_measured(const struct stall *stall);

/* What the device would have been sent in the stall's time, had nothing changed. */
struct work stall_usual_work(const struct stall *stall);

/* Did it do more than that, have a segment's zeros to write, or had it just been flooded? */
bool stall_had_more_work(const struct stall *stall);

/* Was the wait for WAL mostly for a segment's zeros? Those show only once they are complete. */
bool stall_was_for_segment(const struct stall *stall);

/* Is it known that no more was written than usual, so that no cache can have been filled? */
bool stall_had_usual_writes(const struct stall *stall);

/* The same process's weights add up. */
void party_weigh(struct party *kept, const struct party *other);

void wait_totals_add(struct wait_totals *sum, const struct wait_totals *more);
const char *source_name(enum source source);
