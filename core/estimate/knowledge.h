/* What has been learned of a device. */
#pragma once

#include "model.h"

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

bool knowledge_is_measured(const struct knowledge *known);
struct capacity knowledge_capacity(const struct knowledge *known);
