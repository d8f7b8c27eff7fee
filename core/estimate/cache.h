/*
 * What is in a device's write cache. That depends on how fast the device is, which is the thing to
 * be learned. So the contents are followed for many speeds at once, and when the cache turns out to
 * be full, the speeds that would have filled it just then are the likely ones.
 */
#pragma once

#include "model.h"

/* Speeds that are 8% apart, from a hundredth of the model's to 700 times it. */
#define CACHE_LANES 146

struct contents {
    double bytes, seconds;
    double busy_seconds; /* since it was empty */
    bool was_full;       /* in that time */
};

/* The zero value is empty. */
struct cache {
    struct contents lanes[CACHE_LANES];
};

/* What it takes in over so many seconds. */
void cache_pour(struct cache *cache, const struct model *model, struct work work, double seconds);

/* If the device were that many times as fast as the model says. The seconds are the device's. */
struct contents cache_contents(const struct cache *cache, double speed);

/* Notes that it is full, and so starts afresh from a model that has changed. */
void cache_fill(struct cache *cache, double bytes, double seconds);

struct likely_speed {
    double speed;    /* as a multiple of the model's */
    double variance; /* of its logarithm */
};

/*
 * The cache is full. Three things then speak of the speed: the model, what has just been
 * `measured`, and the cache's size unless that is zero. The errors are those of logarithms.
 */
struct likely_speed cache_weigh_speeds(const struct cache *cache, uint64_t cache_bytes,
                                       double model_error, double measured, double measured_error);
