#include "news.h"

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

bool news_observe(struct news *news, const struct knowledge *known, uint64_t interval_usec)
{
    struct headline now = {knowledge_capacity(known).iops,
                           known->has_cache ? (double)known->cache_bytes : 0};

    news->settled_usec += interval_usec;
    if (differs(now.iops, news->latest.iops, SETTLED_FACTOR) ||
        differs(now.cache_bytes, news->latest.cache_bytes, CACHE_FACTOR)) {
        news->latest = now;
        news->settled_usec = 0;
    }
    if (now.iops == 0 || news->settled_usec < SETTLE_USEC ||
        !(differs(now.iops, news->told.iops, RATE_FACTOR) ||
          differs(now.cache_bytes, news->told.cache_bytes, CACHE_FACTOR)))
        return false;
    news->told = now;
    return true;
}
