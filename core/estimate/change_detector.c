#include "change_detector.h"

/* A change is told in steps unless the estimate is given this long to follow it. */
#define SETTLE_USEC (30 * USEC_PER_SEC)

/* The rate is good to a fifth or so, and the cache to a factor of two. */
#define SETTLED_FACTOR 1.3
#define RATE_FACTOR    1.7
#define CACHE_FACTOR   4.0

static bool differs(double a, double b, double factor)
{
    return a > b * factor || b > a * factor;
}

bool change_detector_observe(struct change_detector *detector, const struct knowledge *known,
                             uint64_t interval_usec)
{
    struct estimate now = {knowledge_capacity(known).iops,
                           known->has_cache ? (double)known->cache_bytes : 0};

    detector->settled_usec += interval_usec;
    if (differs(now.iops, detector->latest.iops, SETTLED_FACTOR) ||
        differs(now.cache_bytes, detector->latest.cache_bytes, CACHE_FACTOR)) {
        detector->latest = now;
        detector->settled_usec = 0;
    }
    if (now.iops == 0 || detector->settled_usec < SETTLE_USEC ||
        !(differs(now.iops, detector->told.iops, RATE_FACTOR) ||
          differs(now.cache_bytes, detector->told.cache_bytes, CACHE_FACTOR)))
        return false;
    detector->told = now;
    return true;
}
