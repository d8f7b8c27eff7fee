/* Finds the periods in which a cluster's commits were slow, and says what made them so. */
#pragma once

#include <stddef.h>

#include "core/estimate/model.h"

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

enum verdict {
    VERDICT_CHECKPOINT,
    VERDICT_FLUSHER,
    VERDICT_THROTTLING,
    VERDICT_OTHER_PROCESS,
    VERDICT_DEVICE,
    VERDICT_OVERLOAD,
    VERDICT_DRAIN,
    VERDICT_UNKNOWN,
    VERDICTS
};

#define OTHER_NAME_BYTES 80

/* About a second in the life of a cluster, and of the device that has its WAL. */
struct tick {
    uint64_t time_usec; /* of its end, since 1970 */
    uint64_t interval_usec;
    uint64_t target_usec;    /* a wait of this much is slow */
    uint64_t slow_usec;      /* the part of the interval in which a slow flush was running */
    uint64_t throttled_usec; /* and in which the kernel held a writer of WAL */
    uint64_t longest_usec;   /* of the flushes that ended or are still running */

    uint64_t frozen_usec; /* for so long the device has completed nothing */
    struct tally completed;
    struct work traffic;
    struct work sent[SOURCES];
    char other[OTHER_NAME_BYTES]; /* the busiest in SOURCE_OTHER */

    double seek_seconds, byte_seconds; /* zero until the device has been measured */
    uint64_t cache_bytes;
    double capacity_iops, demand_iops;
    bool is_overloaded;
};

/* Of a device's traffic, a second. */
struct rates {
    double requests, bytes;
};

struct stall {
    uint64_t start_usec, end_usec; /* since 1970 */
    uint64_t slow_usec, throttled_usec, longest_usec, frozen_usec;
    struct tick first, last;

    /* Of its slow ticks. */
    uint64_t interval_usec;
    struct tally completed;
    struct work traffic;
    struct rates usual; /* before them */

    /* These include the ticks just before, in which a cache may have been filled. */
    double seconds[SOURCES];
    char other[OTHER_NAME_BYTES];
    double other_seconds; /* in that one's busiest tick */
};

#define LEAD_IN_TICKS 2

struct stall_finder {
    struct stall stall;
    bool is_open;
    struct tick calm[LEAD_IN_TICKS]; /* the latest first */
    size_t calm_count;
    struct rates usual;
};

/* True if that has ended a stall, which stays in `finder->stall` until the next call. */
bool stall_observe(struct stall_finder *finder, const struct tick *tick);

/* Has the open one lasted long enough to count? */
bool stall_is_running(const struct stall_finder *finder);

enum verdict stall_verdict(const struct stall *stall);

/* Of the device's time. */
double stall_share(const struct stall *stall, enum source source);

const char *source_name(enum source source);
const char *verdict_name(enum verdict verdict);
