#include "recent_traffic.h"

#include <sys/param.h>

/* How far back the contents of a full cache are looked for. */
#define RUN_UP_USEC (1500 * USEC_PER_MSEC)

/* Writes are dear if a byte of them costs at least this much of the mean. */
#define DEAR 0.9

void span_extend(struct span *span, struct span more)
{
    span->work = work_add(span->work, more.work);
    span->count += more.count;
    span->served += more.served;
    span->usec += more.usec;
}

void recent_traffic_add(struct recent_traffic *recent, struct span window)
{
    recent->spans[recent->count++ % RECENT_SPANS] = window;
}

struct span recent_traffic_at(const struct recent_traffic *recent, size_t age)
{
    bool is_kept = age < MIN(recent->count, RECENT_SPANS);
    return is_kept ? recent->spans[(recent->count - 1 - age) % RECENT_SPANS] : (struct span){0};
}

struct span recent_traffic_sum(const struct recent_traffic *recent)
{
    struct span sum = {0};

    for (size_t age = 0; age < RECENT_SPANS; age++)
        span_extend(&sum, recent_traffic_at(recent, age));
    return sum;
}

static struct work scattered_part(struct span window)
{
    struct work work = window.work;

    work.bytes -= work.streamed_bytes;
    work.streamed_bytes = 0;
    return work;
}

struct work recent_traffic_cached_pattern(const struct recent_traffic *recent,
                                          const struct model *model, uint64_t cache_bytes,
                                          uint64_t episode_bytes)
{
    uint64_t wanted = cache_bytes / 2 + episode_bytes, calm_usec = 0, bytes = 0;
    double seconds = 0;
    size_t oldest = 1;

    for (; oldest < RECENT_SPANS && calm_usec < RUN_UP_USEC && (!cache_bytes || bytes < wanted);
         oldest++) {
        struct span window = recent_traffic_at(recent, oldest);
        struct work work = scattered_part(window);
        bytes += work.bytes;
        seconds += model_seconds(model, work);
        calm_usec += window.is_saturated ? 0 : window.usec;
    }

    /* A cache runs full while the device is at its dearest writes, and not at the cheap ones. */
    struct work pattern = {0};
    for (size_t age = 1; age < oldest; age++) {
        struct work work = scattered_part(recent_traffic_at(recent, age));
        if (model_seconds(model, work) * (double)bytes >= DEAR * seconds * (double)work.bytes)
            pattern = work_add(pattern, work);
    }
    return pattern;
}

double recent_traffic_arrival_rate(const struct recent_traffic *recent)
{
    struct span sum = {0};
    double rate = 0;

    for (size_t age = 0; age < MIN(recent->count, RECENT_SPANS); age++) {
        span_extend(&sum, recent_traffic_at(recent, age));
        rate = fmax(rate, (double)(sum.work.bytes - sum.work.streamed_bytes) / (double)sum.usec);
    }
    return rate;
}
