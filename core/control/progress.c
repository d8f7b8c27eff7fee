#include "progress.h"

/* Short, since pages pile up for as long as a drain that has stopped is believed. */
#define RATE_SECONDS 1.0

/* It keeps up if it would write the excess within a third of the shortest checkpoint interval. */
#define KEEPING_UP_SECONDS 10.0

/* Once it has fallen behind, a spurt must not pass for a recovery. */
#define CAUGHT_UP_SECONDS 2.0

/* The drain needs this long to get going on a sudden backlog. */
#define GRACE_USEC (2 * USEC_PER_SEC)

/* From this load on, the device is short of time for the clusters' own pages. */
#define OVERLOAD 0.4

bool progress_has_fallen_behind(const struct progress *progress)
{
    return progress->behind_usec > GRACE_USEC;
}

void progress_observe(struct progress *progress, const struct sample *sample, double excess,
                      double writeback_load)
{
    double seconds = sample_seconds(sample);
    double horizon = progress_has_fallen_behind(progress) ? CAUGHT_UP_SECONDS : KEEPING_UP_SECONDS;

    smooth(&progress->drained_rate, work_cost(sample->drained) / seconds, seconds, RATE_SECONDS);

    /* In an overload, unsorted flushes would only take the drain's time and write less in it. */
    bool is_behind = excess > progress->drained_rate * horizon && writeback_load < OVERLOAD;
    progress->behind_usec = is_behind ? progress->behind_usec + sample->interval_usec : 0;
}
