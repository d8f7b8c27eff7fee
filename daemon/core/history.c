#include "history.h"

#include <sys/param.h>

/* How far back the contents of a full cache are looked for. */
#define RUN_UP_USEC (1500 * USEC_PER_MSEC)

/* A replay starts from an empty cache, which at first proves nothing. */
#define SETTLING_WINDOWS 10

/* No cache holds more work than this, so a model that is too slow cannot fill one without end. */
#define MAX_FILL_SECONDS 1000.0

void span_extend(struct span *span, struct span more)
{
    span->work = work_add(span->work, more.work);
    span->count += more.count;
    span->served += more.served;
    span->usec += more.usec;
}

void history_add(struct history *history, struct span window)
{
    history->spans[history->count++ % HISTORY_SPANS] = window;
}

struct span history_at(const struct history *history, size_t age)
{
    bool is_kept = age < MIN(history->count, HISTORY_SPANS);
    return is_kept ? history->spans[(history->count - 1 - age) % HISTORY_SPANS] : (struct span){0};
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

bool history_replay(const struct history *history, const struct model *model, double speed,
                    struct fill *at_onset)
{
    size_t oldest = MIN(history->count, HISTORY_SPANS);
    bool was_empty = false, has_filled = false;
    struct fill fill = {0};

    for (size_t age = oldest; age-- > 1;) {
        struct span window = history_at(history, age);
        bool is_full = was_full(model, window) && was_full(model, history_at(history, age - 1));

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

struct fill history_recent_fill(const struct history *history, const struct model *model)
{
    struct fill fill = {0};

    for (size_t age = RUN_UP_USEC / WINDOW_USEC; age-- > 0;)
        fill_pour(&fill, model, history_at(history, age));
    return fill;
}

struct work history_cached_pattern(const struct history *history, uint64_t cache_bytes,
                                   uint64_t episode_bytes)
{
    uint64_t wanted = cache_bytes / 2 + episode_bytes, calm_usec = 0;
    struct work pattern = {0};

    for (size_t age = 1; age < HISTORY_SPANS && calm_usec < RUN_UP_USEC; age++) {
        struct span window = history_at(history, age);
        window.work.bytes -= window.work.streamed_bytes;
        window.work.streamed_bytes = 0;
        pattern = work_add(pattern, window.work);
        calm_usec += window.is_saturated ? 0 : window.usec;
        if (cache_bytes > 0 && pattern.bytes >= wanted)
            break;
    }
    return pattern;
}

double history_arrival_rate(const struct history *history)
{
    struct span recent = {0};
    double rate = 0;

    for (size_t age = 0; age < MIN(history->count, HISTORY_SPANS); age++) {
        span_extend(&recent, history_at(history, age));
        rate = fmax(rate,
                    (double)(recent.work.bytes - recent.work.streamed_bytes) / (double)recent.usec);
    }
    return rate;
}
