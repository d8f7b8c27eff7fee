#include "forecast.h"

#include <math.h>

#include "base/text.h"
#include "core/trace/stall_words.h"
#include "figures.h"
#include "protocol/json.h"

#define SPAN      0.3
#define EASY_USEC 2e6
#define HARD_USEC 4e6

/* Less than this holds hardly one checkpoint. */
#define TELLING_USEC 600e6

/* A gain below this share is not worth a daemon. */
#define NEGLIGIBLE 0.05

static bool is_passive(const json_t *record)
{
    return is(record, "policy", "observe") || is(record, "policy", "paused");
}

void forecast_add_point(struct forecast *forecast, const json_t *point)
{
    if (!is_passive(point) || !has(point, "flushes"))
        return;
    if (forecast->observed_usec == 0)
        forecast->first_usec = number_at(point, "time_usec") - number_at(point, "interval_usec");
    forecast->observed_usec += number_at(point, "interval_usec");
}

/* A record of 0.1.0 has only its verdict. */
static double paced_share(const json_t *stall)
{
    return has(stall, "writeback_share")
               ? number_at(stall, "writeback_share")
               : is(stall, "verdict", "checkpoint") || is(stall, "verdict", "flusher");
}

static void add_gain(struct gain *gain, double usec, double most)
{
    gain->least_usec += usec * fmax(0, most - SPAN);
    gain->most_usec += usec * most;
}

/* The longer the burst, the nearer the disk is to its limit, where the drain alone does little. */
static double most_behind_cache(double usec)
{
    double nearness = (usec - EASY_USEC) / (HARD_USEC - EASY_USEC);

    return 1 - (1 - SPAN) * fmax(0, fmin(1, nearness));
}

void forecast_add_stall(struct forecast *forecast, const json_t *stall)
{
    double usec = number_at(stall, stall_waited_key(stall));

    if (!is_passive(stall) || number_at(stall, "time_usec") < forecast->first_usec)
        return;
    forecast->waited_usec += usec;
    add_gain(&forecast->alone, usec * paced_share(stall),
             has(stall, "cache_bytes") ? most_behind_cache(usec) : 1);
    add_gain(&forecast->with_module, usec * paced_share(stall), 1);
}

static json_t *range_of(struct gain gain, double waited_usec)
{
    return OBJECT({"least", field_share_if(true, gain.least_usec / fmax(waited_usec, 1))},
                  {"most", field_share_if(true, gain.most_usec / fmax(waited_usec, 1))});
}

json_t *forecast_figures(const struct forecast *forecast)
{
    if (forecast->observed_usec == 0)
        return json_null();
    return OBJECT({"observed_usec", field_rounded_if(true, forecast->observed_usec)},
                  {"waited_usec", field_rounded_if(true, forecast->waited_usec)},
                  {"alone", range_of(forecast->alone, forecast->waited_usec)},
                  {"with_module", range_of(forecast->with_module, forecast->waited_usec)});
}

char *forecast_in_words(const json_t *figures)
{
    const json_t *alone = json_object_get(figures, "alone");
    const json_t *with = json_object_get(figures, "with_module");
    const char *caution = number_at(figures, "observed_usec") < TELLING_USEC
                              ? " That is little to judge by: observe a busy day."
                              : "";

    if (number_at(figures, "waited_usec") == 0)
        return format_message("Nothing to gain from pacing: in %s of observing there was no stall, "
                              "so for that load you do not need ckptd.%s",
                              DURATION_AT(figures, "observed_usec"), caution);
    if (number_at(with, "most") < NEGLIGIBLE)
        return format_message(
            "Nothing to gain from pacing: the %s of waiting in %s of observing had causes that "
            "pacing does not remove. ckptctl stalls has their remedies.%s",
            DURATION_AT(figures, "waited_usec"), DURATION_AT(figures, "observed_usec"), caution);
    return format_message("Of the %s of waiting in %s of observing, pacing would have removed an "
                          "estimated %.0f to %.0f%% with the daemon alone, and %.0f to %.0f%% with "
                          "the module.%s",
                          DURATION_AT(figures, "waited_usec"),
                          DURATION_AT(figures, "observed_usec"), 100 * number_at(alone, "least"),
                          100 * number_at(alone, "most"), 100 * number_at(with, "least"),
                          100 * number_at(with, "most"), caution);
}
