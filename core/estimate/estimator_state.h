/* What estimator.c observes, and episode.c learns from. */
#pragma once

#include "cache.h"
#include "knowledge.h"
#include "recent_traffic.h"

struct estimator {
    struct knowledge known;
    struct capacity at_least;                       /* the best whole second, saturated or not */
    double unloaded_write_usec, unloaded_read_usec; /* of a request that does not queue */
    double unloaded_flush_usec; /* of a volatile cache; zero until one has been seen */
    bool has_seen_write, has_seen_read;
    double quickest_write_usec; /* the least mean of any window */
    double burst_iops;          /* the fastest that it has taken one */
    bool has_slowed;            /* lone writes, to several times what they took */
    struct capacity calm;       /* what it has lately taken with no queue */
    struct cache cache;
    uint64_t revision; /* counts the changes to `known` */

    struct span window, episode;
    struct recent_traffic recent;
    struct tally window_reads, window_writes, window_flushes, second_io;
    uint64_t window_idle_usec, second_usec;

    size_t saturated_windows; /* in a row */
    uint64_t saturated_bytes; /* that have got in since it last had no queue */
    unsigned episode_measurements;
};
