/* A device's recent traffic, in windows. */
#pragma once

#include <stddef.h>

#include "model.h"

/* Short enough to fit several into a brief overload, long enough to hold a few requests. */
#define WINDOW_USEC (50 * USEC_PER_MSEC)

struct span {
    struct work work;
    uint64_t count;  /* of all requests, streamed ones too */
    uint64_t served; /* the same, once the kernel has merged neighbours; zero if unknown */
    uint64_t usec;
    bool is_saturated;
};

/* Some 13 s. */
#define RECENT_SPANS 256

struct recent_traffic {
    struct span spans[RECENT_SPANS];
    size_t count; /* ever added */
};

void span_extend(struct span *span, struct span more);

void recent_traffic_add(struct recent_traffic *recent, struct span window);

/* The latest has age 0. One that is no longer kept is empty. */
struct span recent_traffic_at(const struct recent_traffic *recent, size_t age);

struct span recent_traffic_sum(const struct recent_traffic *recent);

/* The scattered writes that a full cache is busy with, going by the latest to have entered it. */
struct work recent_traffic_cached_pattern(const struct recent_traffic *recent,
                                          const struct model *model, uint64_t cache_bytes,
                                          uint64_t episode_bytes);

/* Of scattered bytes a microsecond, over whichever stretch up to now gives the most. */
double recent_traffic_arrival_rate(const struct recent_traffic *recent);
