#include "histogram.h"

uint64_t histogram_bound_usec(size_t bucket)
{
    return (UINT64_C(64) + 16 * (bucket % BUCKETS_PER_DOUBLING)) << (bucket / BUCKETS_PER_DOUBLING);
}

static uint64_t middle_usec(size_t bucket)
{
    return ((bucket ? histogram_bound_usec(bucket - 1) : 0) + histogram_bound_usec(bucket)) / 2;
}

void histogram_add(struct histogram *sum, const struct histogram *more)
{
    for (size_t i = 0; i < BUCKETS; i++)
        sum->counts[i] += more->counts[i];
}

struct histogram histogram_since(const struct histogram *now, const struct histogram *before)
{
    struct histogram since;

    for (size_t i = 0; i < BUCKETS; i++)
        since.counts[i] =
            now->counts[i] > before->counts[i] ? now->counts[i] - before->counts[i] : 0;
    return since;
}

uint64_t histogram_count(const struct histogram *histogram)
{
    uint64_t count = 0;

    for (size_t i = 0; i < BUCKETS; i++)
        count += histogram->counts[i];
    return count;
}

uint64_t histogram_longest_usec(const struct histogram *histogram)
{
    for (size_t i = BUCKETS; i-- > 0;)
        if (histogram->counts[i] > 0)
            return middle_usec(i);
    return 0;
}

uint64_t histogram_slow_usec(const struct histogram *histogram, uint64_t least_usec)
{
    uint64_t usec = 0;

    for (size_t i = 0; i < BUCKETS; i++)
        if (middle_usec(i) >= least_usec)
            usec += histogram->counts[i] * middle_usec(i);
    return usec;
}

uint64_t histogram_commit_p99_usec(const struct histogram *flushes, uint64_t period_usec)
{
    uint64_t all = histogram_count(flushes), count = 0, usec = 0;

    for (size_t i = BUCKETS; i-- > 0;) {
        count += flushes->counts[i];
        usec += flushes->counts[i] * middle_usec(i);
        if (100 * count > all || 100 * usec > period_usec)
            return middle_usec(i);
    }
    return 0;
}
