/* When a device's estimate is worth a line in the log: once for each change that has settled. */
#pragma once

#include "estimator.h"

/* Zero where it is not known. */
struct estimate {
    double iops, cache_bytes;
};

struct change_detector {
    struct estimate told, latest;
    uint64_t settled_usec; /* for so long the estimate has stayed near the latest */
};

/* True if `told` has changed. */
bool change_detector_observe(struct change_detector *detector, const struct knowledge *known,
                             uint64_t interval_usec);
