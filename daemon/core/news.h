/* When a device's estimate is worth a line in the log: once for each change that has settled. */
#pragma once

#include "estimator.h"

/* Zero where it is not known. */
struct headline {
    double iops, cache_bytes;
};

struct news {
    struct headline told, latest;
    uint64_t settled_usec; /* for so long the estimate has stayed near the latest */
};

/* True if `told` has changed. */
bool news_observe(struct news *news, const struct knowledge *known, uint64_t interval_usec);
