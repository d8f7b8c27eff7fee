/*
 * A limit on writes that the kernel enforces above the device, as a cgroup's io.max does. What
 * exceeds it waits in one queue with WAL, where no probe sees it. So the limit cannot be learned,
 * and the drain keeps below it by a bucket of its own.
 */
#pragma once

#include "core/estimate/estimator.h"

/* Seconds are those of the limit's time. The zero value limits nothing. */
struct quota {
    struct capacity limit; /* either figure may be zero, for none */
    double credit;         /* in seconds; negative when overdrawn */
    double others;         /* the share that all but the drain have lately used */
};

bool quota_is_set(const struct quota *quota);

/* `used` is all that the kernel has counted against the limit, and `own` the drain's part. */
void quota_step(struct quota *quota, struct work used, struct work own, double seconds);

/* The cost, of work like `pattern`, that passes in so many seconds. */
double quota_cost_in(const struct quota *quota, struct work pattern, double seconds);

/* How long the drain needs for that, in what the others leave it. */
double quota_pass_seconds(const struct quota *quota, struct work work);
