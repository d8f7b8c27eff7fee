#include "trends.h"

#include <sys/param.h>

#include "core/measure/meter.h"

#define RECENT_SECONDS 0.25
#define TREND_SECONDS  3.0
#define USUAL_SECONDS  10.0

/* A bulk change writes WAL this many times faster than usual, and at least so fast. */
#define SURGE_FACTOR           3.0
#define SURGE_BYTES_PER_SECOND 16e6

/* No transaction of the ordinary kind writes this much. */
#define BULK_FLUSH_BYTES 524288.0

static void observe_wal(struct trends *trends, const struct sample *sample, uint64_t charged_bytes)
{
    double seconds = sample_seconds(sample);

    /* Reads in sequence are streamed too, but WAL can be no more than what was written. */
    uint64_t written = MIN(sample->traffic.streamed_bytes, sample->writes.bytes);
    double rate = (double)(written - MIN(written, charged_bytes)) / seconds;

    /* What is going on when the daemon starts is all that it knows of the usual. */
    trends->observed_seconds += seconds;
    smooth(&trends->wal_bytes, rate, seconds, RECENT_SECONDS);
    smooth(&trends->usual_wal_bytes, rate, seconds,
           fmin(USUAL_SECONDS, trends->observed_seconds / 2));
}

void trends_observe(struct trends *trends, const struct sample *sample, struct step_work work)
{
    double seconds = sample_seconds(sample), cost = work_cost(work.charged);

    if (cost > 0) {
        smooth(&trends->seconds_per_cost, work.charged_seconds / cost, seconds, RECENT_SECONDS);
        smooth(&trends->bytes_per_cost, (double)work.charged.bytes / cost, seconds, RECENT_SECONDS);
    }
    observe_wal(trends, sample, work.charged.bytes);
    smooth(&trends->commits, (double)sample->wal_flushes.count / seconds, seconds, TREND_SECONDS);
    smooth(&trends->other_bytes,
           (double)sample->writes.bytes / seconds - (double)sample->writeback.bytes, seconds,
           METER_SECONDS);
    smooth(&trends->charged, cost / seconds, seconds, RECENT_SECONDS);
    smooth(&trends->charged_load, work.charged_seconds / seconds, seconds, TREND_SECONDS);
    smooth(&trends->load, work.all_seconds / seconds, seconds, TREND_SECONDS);
    smooth(&trends->drained, work_cost(sample->drained) / seconds, seconds, METER_SECONDS);
    smooth(&trends->inflow, (work.backlog_growth + cost) / seconds, seconds, TREND_SECONDS);
}

void trends_rescale(struct trends *trends, double factor)
{
    trends->seconds_per_cost *= factor;
    trends->charged_load *= factor;
    trends->load *= factor;
}

bool trends_show_bulk_wal(const struct trends *trends)
{
    return trends->commits > 1 && trends->other_bytes > BULK_FLUSH_BYTES * trends->commits;
}

bool trends_show_wal_surge(const struct trends *trends)
{
    return trends->wal_bytes > fmax(SURGE_BYTES_PER_SECOND, SURGE_FACTOR * trends->usual_wal_bytes);
}
