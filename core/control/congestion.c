#include "congestion.h"

#include <sys/param.h>

/* A bearable wait: this share of the latency target, or on a slow device so many requests. */
#define WAITING     0.24
#define SHORT_QUEUE 4.0

/* A read's wait counts for this much of a write's, since reads vary more by themselves. */
#define READ_WEIGHT 0.25

/* Over this time, one burst from the background writer stays below CONGESTED. */
#define PRESSURE_SECONDS 0.1
#define CONGESTED        0.5

/* When commits have waited, the drain stops for twice as long. After YIELD_USEC it also slows. */
#define YIELD_USEC     (50 * USEC_PER_MSEC)
#define MAX_YIELD_USEC (300 * USEC_PER_MSEC)

#define FROZEN_USEC USEC_PER_SEC

/* The kernel's usual timeout. What the probes cannot see is taken for a discard only this long. */
#define MAX_DISCARD_USEC (30 * USEC_PER_SEC)

/* Discards count as in flight, so a device that is busy with them must not pass for frozen. */
static void observe_stall(struct congestion *c, const struct sample *sample)
{
    uint64_t completed = sample->reads.count + sample->writes.count + sample->discards;
    bool is_silent = sample->in_flight > 0 && completed == 0;

    c->silent_usec = is_silent && c->was_busy ? c->silent_usec + sample->interval_usec : 0;
    c->was_busy = sample->in_flight > 0;

    /* It was in flight already when the probes looked, so it is neither a read nor a write. */
    bool is_discard = sample->vacant_usec > 0 && sample->vacant_usec < c->silent_usec &&
                      c->silent_usec < MAX_DISCARD_USEC;
    c->stalled_usec = is_silent && !is_discard ? c->stalled_usec + sample->interval_usec : 0;
}

/* How much longer requests take than they would alone. Commits come first, and then reads. */
static double queueing_usec(const struct congestion *c, const struct sample *sample,
                            const struct estimator *estimator)
{
    double usec = tally_mean_usec(sample->writes);

    /* A frozen device completes nothing, and so reports no latency. */
    if (c->stalled_usec > sample->interval_usec)
        usec = (double)c->stalled_usec;

    /* A slow flush on an idle device is the CPU's doing, and a slower pace would not help it. */
    if (sample->in_flight > 1)
        usec = fmax(usec, tally_mean_usec(sample->wal_flushes) - estimator->unloaded_flush_usec);
    /* A volatile cache takes writes at once, and it is the next flush that waits for them. */
    usec = fmax(usec, tally_mean_usec(sample->cache_flushes) - estimator->unloaded_flush_usec);
    return fmax(fmax(0, usec - estimator->unloaded_write_usec),
                (tally_mean_usec(sample->reads) - estimator->unloaded_read_usec) * READ_WEIGHT);
}

void congestion_observe(struct congestion *c, const struct sample *sample,
                        const struct estimator *estimator, uint64_t target_usec)
{
    observe_stall(c, sample);
    c->queueing_usec = queueing_usec(c, sample, estimator);

    double bearable =
        fmax(WAITING * (double)target_usec, SHORT_QUEUE * estimator->unloaded_write_usec);

    /* Until the device has been measured, commits must bear a little more. */
    double harmful = knowledge_is_measured(&estimator->known) ? bearable / 2 : bearable * 2;
    bool commits_wait =
        c->queueing_usec > harmful && tally_mean_usec(sample->wal_flushes) > harmful;
    if (commits_wait || (c->waited_usec > 0 && c->stalled_usec > 0))
        c->waited_usec += MIN(sample->interval_usec, YIELD_USEC / 2);
    else
        c->waited_usec = 0;
    c->yield_usec = c->waited_usec ? MAX(c->yield_usec, MIN(2 * c->waited_usec, MAX_YIELD_USEC))
                                   : c->yield_usec - MIN(c->yield_usec, sample->interval_usec);

    if (c->stalled_usec == 0 || c->queueing_usec > bearable)
        smooth(&c->pressure, c->queueing_usec > bearable, seconds_of(sample->interval_usec),
               PRESSURE_SECONDS);

    bool congested = c->pressure > CONGESTED;
    c->congested_usec = congested ? c->congested_usec + sample->interval_usec : 0;
}

bool congestion_looms(const struct congestion *c)
{
    return c->pressure > CONGESTED / 2 || c->waited_usec > 0;
}

bool congestion_has_hurt(const struct congestion *c)
{
    return c->waited_usec >= YIELD_USEC;
}

bool congestion_is_frozen(const struct congestion *c)
{
    return c->stalled_usec >= FROZEN_USEC;
}
