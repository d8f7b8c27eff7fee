#include "recent_traffic.h"

#include <sys/param.h>

/* How far back the contents of a full cache are looked for. */
#define RUN_UP_USEC (1500 * USEC_PER_MSEC)

/* A replay starts from an empty cache, which at first proves nothing. */
#define SETTLING_WINDOWS 10

/* Writes are dear if a byte of them costs at least this much of the mean. */
#define DEAR 0.9

/* No cache holds more work than this, so a model that is too slow cannot fill one without end. */
#define MAX_FILL_SECONDS 1000.0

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

/* Bytes leave the cache in step with the work, so WAL stays there as long as the data does. */
void fill_pour(struct fill *fill, const struct model *model, struct span span)
{
    double work = fill->seconds + model_seconds(model, span.work);

    fill->seconds = fmin(MAX_FILL_SECONDS, fmax(0, work - seconds_of(span.usec)));
    fill->bytes = work > 0 ? (fill->bytes + (double)span.work.bytes) * fill->seconds / work : 0;
    fill->busy_seconds = fill->seconds > 0 ? fill->busy_seconds + seconds_of(span.usec) : 0;
}

/* Requests also wait while a cache takes them in as fast as it can, far faster than it drains. */
static bool was_full(const struct model *model, struct span window)
{
    return window.is_saturated &&
           model_seconds(model, window.work) < CACHED_FACTOR * seconds_of(window.usec);
}

bool recent_traffic_replay(const struct recent_traffic *recent, const struct model *model,
                           double speed, struct fill *at_onset)
{
    size_t oldest = MIN(recent->count, RECENT_SPANS);
    bool was_empty = false, has_filled = false;
    struct fill fill = {0};

    for (size_t age = oldest; age-- > 1;) {
        struct span window = recent_traffic_at(recent, age);
        bool is_full =
            was_full(model, window) && was_full(model, recent_traffic_at(recent, age - 1));

        window.usec = (uint64_t)((double)window.usec * speed);
        fill_pour(&fill, model, window);
        if (fill.seconds == 0 && !window.is_saturated) {
            was_empty |= age + SETTLING_WINDOWS < oldest;
            has_filled = false;
        }
        if (!has_filled)
            *at_onset = fill;
        has_filled |= is_full;
    }
    return was_empty;
}

struct fill recent_traffic_fill(const struct recent_traffic *recent, const struct model *model)
{
    struct fill fill = {0};

    for (size_t age = RUN_UP_USEC / WINDOW_USEC; age-- > 0;)
        fill_pour(&fill, model, recent_traffic_at(recent, age));
    return fill;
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
