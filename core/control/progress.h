/*
 * Whether the drain is getting through its backlog. PostgreSQL's flushes may be left to it only
 * while it is: pages that neither of them writes all go out at the fsync, which is worse than
 * stock.
 */
#pragma once

#include "core/measure/sample.h"

struct progress {
    double drained_rate;  /* lately, in cost a second */
    uint64_t behind_usec; /* up to now, without a break */
};

/*
 * `excess` is the cost of the backlog beyond what the device takes without harm. `writeback_load`
 * is the share of the device that the clusters' files take, or zero if that is not known.
 */
void progress_observe(struct progress *progress, const struct sample *sample, double excess,
                      double writeback_load);

bool progress_has_fallen_behind(const struct progress *progress);
