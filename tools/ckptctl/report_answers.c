#include "report_answers.h"

#include <math.h>

#include "base/cleanup.h"
#include "forecast.h"
#include "protocol/values.h"
#include "report_html.h"
#include "verdicts.h"

/* From this share of the waiting on, the answer is a plain yes. */
#define MOSTLY 0.5

/* Loads further apart than this, or a stretch shorter than that, make a poor comparison. */
#define ALIKE_RATIO 1.25
#define FAIR_USEC   600e6

static bool was_overloaded(const json_t *figures)
{
    return number_at(figures, "overloaded_usec") > 0;
}

/* How many of the records are from when ckptd did not act. */
static size_t count_passive(const struct records *records)
{
    size_t count = 0;

    for (size_t i = 0; i < records->count; i++) {
        const json_t *form = records->at[i]->form;
        count += is(form, "policy", "observe") || is(form, "policy", "paused");
    }
    return count;
}

static bool only_watched(const struct records *records)
{
    return count_passive(records) == records->count;
}

static void blame(const json_t *verdicts, double stalls)
{
    const json_t *checkpoint = NULL, *worst = json_array_get(verdicts, 0);
    double waited_usec = 0;
    json_t *each;
    size_t i;

    json_array_foreach (verdicts, i, each) {
        waited_usec += number_at(each, "waited_usec");
        checkpoint = is(each, "verdict", "checkpoint") ? each : checkpoint;
    }
    double share = number_at(checkpoint, "waited_usec") / fmax(1, waited_usec);
    bool is_involved = checkpoint || is(worst, "verdict", "flusher");
    bool is_open = is(worst, "verdict", "overload") || is(worst, "verdict", "unknown");
    html_element("b", "%s",
                 share >= MOSTLY ? "Yes."
                 : is_involved   ? "Partly."
                 : is_open       ? "Cannot tell yet."
                                 : "No.");
    html_text("The waiting came to %s in %.0f stall%s. ", as_duration(waited_usec).text, stalls,
              plural(stalls));
    if (checkpoint)
        html_text("The checkpoint caused %.0f, with %s of that waiting. ",
                  number_at(checkpoint, "count"), as_percent(share).text);
    else
        html_text("The checkpointer's own writes and fsyncs were the main cause of none. ");
    if (worst != checkpoint) {
        CLEANUP(free_memory) char *title = verdict_title(worst);
        html_text("The main cause was %s. ", title);
    }
    if (is(worst, "verdict", "flusher"))
        html_text("It writes what was left dirty, which may include a checkpoint's pages. ");
}

static bool lacked_module(const struct records *points)
{
    for (size_t i = 0; i < points->count; i++)
        if (!is_true(points->at[i]->form, "attached"))
            return true;
    return false;
}

static void answer_cause(const json_t *head, const struct report_cluster *cluster)
{
    const json_t *total = cluster->total;
    double timed_usec = number_at(total, "timed_usec");

    fputs("<p>", stdout);
    if (number_at(total, "stalls") > 0) {
        blame(cluster->verdicts, number_at(total, "stalls"));
        html_text("Of all the stalls, %zu came while ckptd was observing or paused. ",
                  count_passive(&cluster->stalls));
    } else if (has(total, "longest_usec")) {
        html_element("b", "No stall was seen.");
        html_text("In %s of activity, with %.0f checkpoint%s, WAL flushes did not keep taking "
                  "over %s. The longest took %s. ",
                  as_duration(timed_usec).text, number_at(total, "checkpoints"),
                  plural(number_at(total, "checkpoints")),
                  DURATION_AT(head, "commit_latency_target_usec"),
                  SHOWN(total, "longest_usec", as_latency));
    } else {
        html_element("b", "Unknown.");
        html_text("%s", timed_usec > 0 ? "No WAL was flushed in this period. "
                                       : "No WAL flush was timed in this period: that needs the "
                                         "probes, and a cluster that is not idle. ");
    }
    if (lacked_module(&cluster->points))
        html_text("While the module was not attached, waits for locks, reads or a standby could "
                  "not be seen. ");
    if (timed_usec > 0 && timed_usec < number_at(total, "observed_usec"))
        html_text("WAL flushes were timed for only %s of the %s observed.",
                  as_duration(timed_usec).text, DURATION_AT(total, "observed_usec"));
    puts("</p>");
    if (was_overloaded(total))
        html_element("p class='warning'",
                     "The device was overloaded for %s. In requests a second, the mean demand was "
                     "then %s, and the capacity %s. %s",
                     DURATION_AT(total, "overloaded_usec"), SHOWN(total, "demand_iops", as_count),
                     SHOWN(total, "capacity_iops", as_count),
                     only_watched(&cluster->stretches)
                         ? "Sorted writes may fit where these did not."
                         : "Pacing cannot cure this: write less, or get a faster device.");
}

static void answer_price(const struct report_cluster *cluster)
{
    const json_t *total = cluster->total;
    double timed = number_at(total, "timed_checkpoints");

    fputs("<p>", stdout);
    if (number_at(total, "drained_bytes") == 0 && number_at(total, "delay_usec") == 0 &&
        only_watched(&cluster->stretches) && only_watched(&cluster->checkpoints) &&
        only_watched(&cluster->stalls)) {
        puts("Nothing: it was observing or paused, so it wrote nothing out and delayed no "
             "checkpoint.</p>");
        return;
    }
    if (number_at(total, "drained_bytes") > 0)
        html_text("It had %s of the backlog written out early. ", BYTES_AT(total, "drained_bytes"));
    else
        html_text("It wrote none of the backlog out. ");
    if (has(total, "delay_usec") && number_at(total, "delay_usec") == 0)
        html_text("It delayed no checkpoint.");
    else if (has(total, "delay_usec"))
        html_text("It added %s in all to the %.0f checkpoint%s that the module timed: a mean of "
                  "%s, in a mean total time of %s.",
                  DURATION_AT(total, "delay_usec"), timed, plural(timed),
                  DURATION_AT(total, "mean_delay_usec"),
                  SHOWN(total, "mean_total_usec", as_duration));
    else if (number_at(total, "checkpoints") > 0)
        html_text("How long checkpoints took is unknown without the module, and only through the "
                  "module can ckptd delay one.");
    else
        html_text("No checkpoint ended in this period.");
    puts("</p>");
}

static void tell_change(const json_t *before, const json_t *after, const char *what,
                        const char *key, formatter *format)
{
    if (!has(before, key) || !has(after, key))
        return;
    if (strcmp(SHOWN(before, key, format), SHOWN(after, key, format)) == 0)
        html_text("%s stayed at %s. ", what, SHOWN(after, key, format));
    else
        html_text("%s went from %s to %s. ", what, SHOWN(before, key, format),
                  SHOWN(after, key, format));
}

static const char *module_of(const json_t *stretch)
{
    return is_true(stretch, "attached") ? " with the module" : "";
}

static void answer_change(const json_t *before, const json_t *after)
{
    double old = number_at(before, "flushes_per_second");
    double new = number_at(after, "flushes_per_second");

    fputs("<p>", stdout);
    html_text("The latest change, at %s, was from %s%s to %s%s. ",
              SHOWN(after, "start_usec", as_time), string_at(before, "policy"), module_of(before),
              string_at(after, "policy"), module_of(after));
    tell_change(before, after, "Time in slow WAL flushes", "slow_share", as_percent);
    tell_change(before, after, "The worst p99", "worst_p99_usec", as_latency);
    tell_change(before, after, "A checkpoint's mean time", "mean_total_usec", as_duration);
    if (was_overloaded(before) != was_overloaded(after))
        html_text("The device was overloaded only %s it, so compare with care. ",
                  was_overloaded(after) ? "after" : "before");
    else if (has(before, "flushes_per_second") && has(after, "flushes_per_second"))
        html_text("The load %s: %s flushes a second, then %s. ",
                  fmax(old, new) > ALIKE_RATIO * fmin(old, new) ? "differed, so compare with care"
                                                                : "looks alike",
                  as_rate(old).text, as_rate(new).text);
    double shorter = fmin(number_at(before, "observed_usec"), number_at(after, "observed_usec"));
    if (shorter < FAIR_USEC)
        html_text("One side has only %s, which is little to judge by.", as_duration(shorter).text);
    puts("</p>");
}

void answers_print(const json_t *head, const struct report_cluster *cluster)
{
    json_auto_t *latest = records_latest(&cluster->stretches, 2);

    puts("<div class='answers'><h3>Is the checkpoint what stalls my commits?</h3>");
    answer_cause(head, cluster);
    if (!json_is_null(cluster->forecast)) {
        CLEANUP(free_memory) char *words = forecast_in_words(cluster->forecast);
        puts("<h3>What would pacing gain?</h3>");
        html_element("p", "%s", words);
    }
    puts("<h3>What did ckptd do, and at what price?</h3>");
    answer_price(cluster);
    if (cluster->stretches.count > 1)
        answer_change(json_array_get(latest, 0), json_array_get(latest, 1));
    puts("</div>");
}
