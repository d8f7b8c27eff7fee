/* Follows each cluster's commit latency every second, and records its stalls and timeline. */
#pragma once

#include "core/verdict/verdict.h"
#include "daemon/inventory/inventory.h"

struct period {
    struct histogram flushes;
    uint64_t usec, slow_usec;
    uint64_t longest_usec, dirty_bytes; /* the most */
};

struct commits {
    struct watch_counters ticked; /* of pg_wal, at the last tick */
    uint64_t running_usec;        /* the age of a slow flush then */
    struct {
        double count, usec;
    } usual;                               /* the flushes of a tick, as a recent mean */
    struct histogram checkpointed_flushes; /* when the last checkpoint was recorded */

    /* The second is used only if the data lies on another device than WAL. */
    struct lookout {
        struct stall_finder finder;
        char device[DEVICE_NAME_BYTES];
        const char *exemption; /* of a checkpoint that has run in the latest stall, or NULL */
    } of_wal, of_data;
    struct {
        uint64_t count, slow_usec, waited_usec;
    } stalls[VERDICTS];
    uint64_t slow_usec, throttled_usec, latest_usec;
    struct period current, previous; /* each becomes a point of the timeline */
    uint64_t drained_bytes;          /* at the last point */
};

void commits_tick(struct inventory *inventory, uint64_t interval_usec);

/* pg_wal is watched afresh, so its counters start from zero. */
void commits_restart(struct commits *commits);

/* Records the stall that is running, if one is. */
void commits_end(struct inventory *inventory, struct cluster *cluster);

/* The WAL flushes since the last call. */
struct histogram commits_take_since_checkpoint(struct cluster *cluster);

json_t *commits_status(const struct cluster *cluster);

/* The stall that is running, or a null. */
json_t *commits_running_stall(const struct cluster *cluster);
