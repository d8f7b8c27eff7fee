/* Learns what a device can take from the traffic that is there. */
#pragma once

#include "cache.h"
#include "recent_traffic.h"

/* What the kernel's queue for a device usually holds. The rest of a burst waits unseen. */
#define QUEUE_REQUESTS 128

/* All that is worth keeping across a restart. A figure of zero has not been observed. */
struct knowledge {
    struct model model;
    bool has_cache;
    uint64_t cache_bytes;

    /* The latest patterns that it has been saturated with. */
    uint64_t small_gap_bytes, small_request_bytes, large_request_bytes;
};

struct capacity {
    double iops;             /* with small requests */
    double bytes_per_second; /* with large ones */
};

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

void estimator_init(struct estimator *estimator);
void estimator_observe(struct estimator *estimator, const struct sample *sample);

/* `completed` are the writes of the interval that began with `requests` being sent at once. */
void estimator_note_burst(struct estimator *estimator, uint64_t requests, struct tally completed);

/* How long writes have to wait, beyond what they take alone, for the device to be measured. */
double estimator_telling_wait_usec(const struct estimator *estimator);

/* For a device that has turned out to be much faster than was learned. */
void estimator_forget(struct estimator *estimator);

bool knowledge_is_measured(const struct knowledge *known);
struct capacity knowledge_capacity(const struct knowledge *known);
