/* Latencies, in the probes' buckets. A figure read from these is within an eighth of the truth. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The first ends at 64 microseconds, and the last has no end. */
#define BUCKETS              81
#define BUCKETS_PER_DOUBLING 4

struct histogram {
    uint64_t counts[BUCKETS];
};

/* Everything in the bucket is less than this. */
uint64_t histogram_bound_usec(size_t bucket);

void histogram_add(struct histogram *sum, const struct histogram *more);
struct histogram histogram_since(const struct histogram *now, const struct histogram *before);

uint64_t histogram_count(const struct histogram *histogram);
uint64_t histogram_longest_usec(const struct histogram *histogram);

/* The time spent in those that took at least `least_usec`. */
uint64_t histogram_slow_usec(const struct histogram *histogram, uint64_t least_usec);

/*
 * Of a period's WAL flushes, the one that a hundredth of commits meet. A slow flush holds up every
 * commit that arrives during it, so a hundredth of the period counts as a hundredth of the flushes.
 */
uint64_t histogram_commit_p99_usec(const struct histogram *flushes, uint64_t period_usec);
