#include "clean_ahead.h"

#include "protocol/pace.h"

/* For the advice to reach the background writer, and a few of its rounds. */
#define MIN_WRITING_SECONDS 2.0

/* The trends need this long to forget a batch. */
#define HIDDEN_SECONDS 6.0

/* Over this time, batches even out to within about this factor. */
#define LASTING_SECONDS 15.0
#define LASTING_MARGIN  3.0

/* More pages than any stretch of files holds. */
#define MAX_FACTOR 1000.0

void clean_ahead_observe(struct clean_ahead *ahead, struct work backlog, double inflow,
                         double seconds)
{
    ahead->seconds = fmax(0, ahead->seconds - seconds);
    ahead->writing_seconds = fmax(0, ahead->writing_seconds - seconds);
    ahead->hidden_seconds = ahead->seconds > 0 ? HIDDEN_SECONDS : ahead->hidden_seconds - seconds;
    if (ahead->hidden_seconds <= 0) {
        ahead->inflow = inflow;
        ahead->pattern = backlog;
    }

    /* One batch may follow another, and must not keep a load that has ended from being forgotten.
     */
    smooth(&ahead->lasting_inflow, inflow, seconds, LASTING_SECONDS);
    if (ahead->hidden_seconds > 0)
        ahead->inflow = fmin(ahead->inflow, LASTING_MARGIN * ahead->lasting_inflow);
    ahead->inflow = fmax(0, ahead->inflow);
}

/* More pages in the same stretch of the files, so with smaller gaps. */
static double sweep_seconds(struct work pattern, double cost, struct leeway leeway)
{
    double factor = fmin(cost / work_cost(pattern), MAX_FACTOR);
    struct work denser = {(uint64_t)((double)pattern.requests * factor),
                          (uint64_t)((double)pattern.bytes * factor),
                          (uint64_t)((double)pattern.near_requests * factor), pattern.gap_bytes, 0};

    return model_seconds(leeway.model, denser) / leeway.share;
}

void clean_ahead_plan(struct clean_ahead *ahead, struct work backlog, struct burst burst,
                      struct leeway leeway)
{
    if (burst.until_seconds <= ahead->seconds ||
        burst.until_seconds > seconds_of(PACE_MAX_CLEAN_AHEAD_USEC) || ahead->pattern.requests == 0)
        return;

    /* A steady sweep leaves half of what it writes in a round. */
    double round = 2 * leeway.harmless;
    bool keeps_up = sweep_seconds(ahead->pattern, round, leeway) * ahead->inflow < round;
    double batch = work_cost(backlog) + ahead->inflow * (burst.until_seconds - ahead->seconds);
    double spare = burst.from_seconds - sweep_seconds(ahead->pattern, batch, leeway);

    /* Of the whole batch, since what was asked for earlier may not have been written yet. */
    double bytes = ahead->inflow * burst.until_seconds * (double)ahead->pattern.bytes /
                   work_cost(ahead->pattern);

    if (keeps_up || spare < 0 || bytes >= leeway.room_bytes)
        return;
    ahead->seconds = burst.until_seconds;
    ahead->writing_seconds = fmax(MIN_WRITING_SECONDS, spare);
}
