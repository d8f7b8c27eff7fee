#include "report_comparison.h"

#include <math.h>

#include "base/cleanup.h"
#include "core/trace/stall_words.h"
#include "forecast.h"
#include "protocol/json.h"
#include "protocol/values.h"

/* At a restart the module is away for seconds. A shorter run than this is taken for that. */
#define SETTLED_USEC 60e6

/* Of one field, over the records that know it. */
struct series {
    double count, sum, most;
};

struct stretch {
    size_t first, end; /* of the points */
    const char *policy;
    bool attached;
    double longest_run_usec;
    struct records checkpoints, stalls;
};

static struct series series_of(const struct records *records, const char *key)
{
    struct series series = {0};

    for (size_t i = 0; i < records->count; i++)
        if (has(records->at[i]->form, key)) {
            double value = record_number(records->at[i], key);
            series =
                (struct series){series.count + 1, series.sum + value, fmax(series.most, value)};
        }
    return series;
}

static json_t *sum_of(const struct records *records, const char *key)
{
    struct series series = series_of(records, key);
    return field_rounded_if(series.count > 0, series.sum);
}

static json_t *most_of(const struct records *records, const char *key)
{
    struct series series = series_of(records, key);
    return field_rounded_if(series.count > 0, series.most);
}

static json_t *mean_of(const struct records *records, const char *key)
{
    struct series series = series_of(records, key);
    return field_rounded_if(series.count > 0, series.sum / fmax(1, series.count));
}

static int compare_numbers(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static json_t *median_of(const struct records *records, const char *key)
{
    CLEANUP(free_memory)
    double *values = must(calloc(records->count + 1, sizeof(double)));
    size_t count = 0;

    for (size_t i = 0; i < records->count; i++)
        if (has(records->at[i]->form, key))
            values[count++] = record_number(records->at[i], key);
    qsort(values, count, sizeof(double), compare_numbers);
    return count ? field_rounded_if(true, (values[(count - 1) / 2] + values[count / 2]) / 2)
                 : json_null();
}

/* Not rounded, or a rare stall would read as none. */
static json_t *ratio(double amount, double whole)
{
    return whole > 0 ? json_real(amount / whole) : json_null();
}

static struct records points_where(const struct records *points,
                                   bool (*test)(const json_t *, const char *), const char *key)
{
    struct records chosen = {0};

    for (size_t i = 0; i < points->count; i++)
        if (test(points->at[i]->form, key))
            records_add(&chosen, points->at[i]);
    return chosen;
}

/* Rates are over the time in which commits were timed, so time without probes dilutes nothing. */
static json_t *figures_of(const struct records *points, const struct records *checkpoints,
                          const struct records *stalls)
{
    CLEANUP(records_release) struct records timed = points_where(points, has, "flushes");
    CLEANUP(records_release)
    struct records overloaded = points_where(points, is_true, "overloaded");
    double timed_usec = series_of(&timed, "interval_usec").sum;
    size_t stall_count = stalls->count;

    return OBJECT(
        {"observed_usec", field_rounded_if(true, series_of(points, "interval_usec").sum)},
        {"timed_usec", field_rounded_if(true, timed_usec)},
        {"flushes_per_second", ratio(series_of(&timed, "flushes").sum * 1e6, timed_usec)},
        {"slow_share", ratio(series_of(&timed, "slow_usec").sum, timed_usec)},
        {"stalls", field_count_if(timed_usec > 0 || stall_count > 0, stall_count)},
        {"stalls_per_hour", ratio((double)stall_count * 3600e6, timed_usec)},
        {"typical_p99_usec", median_of(points, "p99_usec")},
        {"worst_p99_usec", most_of(points, "p99_usec")},
        {"longest_usec", most_of(points, "longest_usec")},
        {"mean_dirty_bytes", mean_of(points, "dirty_bytes")},
        {"peak_dirty_bytes", most_of(points, "dirty_bytes")},
        {"drained_bytes", sum_of(points, "drained_bytes")},
        {"checkpoints", field_count(checkpoints->count)},
        {"timed_checkpoints", field_rounded_if(true, series_of(checkpoints, "total_usec").count)},
        {"mean_write_usec", mean_of(checkpoints, "write_usec")},
        {"mean_sync_usec", mean_of(checkpoints, "sync_usec")},
        {"mean_total_usec", mean_of(checkpoints, "total_usec")},
        {"mean_delay_usec", mean_of(checkpoints, "delay_usec")},
        {"delay_usec", sum_of(checkpoints, "delay_usec")},
        {"overloaded_usec", field_rounded_if(true, series_of(&overloaded, "interval_usec").sum)},
        {"demand_iops", mean_of(&overloaded, "demand_iops")},
        {"capacity_iops", mean_of(&overloaded, "capacity_iops")});
}

static struct stretch run_from(const struct records *points, size_t first)
{
    const json_t *form = points->at[first]->form;
    struct stretch run = {.first = first,
                          .end = first,
                          .policy = string_at(form, "policy"),
                          .attached = is_true(form, "attached")};

    for (; run.end < points->count; run.end++) {
        form = points->at[run.end]->form;
        if (!is(form, "policy", run.policy) || is_true(form, "attached") != run.attached)
            break;
        run.longest_run_usec += record_number(points->at[run.end], "interval_usec");
    }
    return run;
}

static bool absorb(struct stretch *stretch, const struct stretch *run)
{
    if (strcmp(stretch->policy, run->policy) != 0 ||
        (stretch->attached != run->attached &&
         fmin(stretch->longest_run_usec, run->longest_run_usec) >= SETTLED_USEC))
        return false;
    if (run->longest_run_usec > stretch->longest_run_usec) {
        stretch->longest_run_usec = run->longest_run_usec;
        stretch->attached = run->attached;
    }
    stretch->end = run->end;
    return true;
}

static double time_of(const struct records *points, size_t index)
{
    return record_number(points->at[index], "time_usec");
}

static double start_of(const struct records *points, const struct stretch *stretch)
{
    return time_of(points, stretch->first) -
           record_number(points->at[stretch->first], "interval_usec");
}

/*
 * A record belongs to the stretch in which it ended. Between the points of two stretches, its
 * policy decides. One whose policy left no points, as while idle, belongs to none.
 */
static void deal(const struct report_cluster *cluster, const struct records *records,
                 struct stretch *stretches, size_t count)
{
    const struct records *points = &cluster->points;
    size_t at = 0;

    for (size_t i = 0; i < records->count; i++) {
        struct record *record = records->at[i];
        double time = record_number(record, "time_usec");
        while (at + 1 < count && time >= time_of(points, stretches[at + 1].first))
            at++;
        struct stretch *owner = &stretches[at];
        if (at + 1 < count && time > time_of(points, owner->end - 1) &&
            !is(record->form, "policy", owner->policy))
            owner++;
        if (is(record->form, "policy", owner->policy))
            records_add(records == &cluster->stalls ? &owner->stalls : &owner->checkpoints, record);
    }
}

static json_t *describe(const struct records *points, const struct stretch *stretch)
{
    const struct records own = {points->at + stretch->first, stretch->end - stretch->first};
    json_t *fields = OBJECT(
        {"policy", field_text(stretch->policy)}, {"attached", json_boolean(stretch->attached)},
        {"start_usec", field_rounded_if(true, start_of(points, stretch))},
        {"end_usec", field_rounded_if(true, time_of(points, stretch->end - 1))});

    json_object_update_new(fields, figures_of(&own, &stretch->checkpoints, &stretch->stalls));
    return fields;
}

static struct records stretches_of(const struct report_cluster *cluster, json_t *forms)
{
    const struct records *points = &cluster->points;
    CLEANUP(free_memory) struct stretch *stretches = NULL;
    struct records described = {0};
    size_t count = 0;

    for (size_t next = 0; next < points->count;) {
        struct stretch run = run_from(points, next);
        next = run.end;
        if (count > 0 && absorb(&stretches[count - 1], &run))
            continue;
        stretches = grow(stretches, count, sizeof(*stretches));
        stretches[count++] = run;
    }
    if (count == 0)
        return described;
    deal(cluster, &cluster->checkpoints, stretches, count);
    deal(cluster, &cluster->stalls, stretches, count);
    for (size_t i = 0; i < count; i++) {
        json_auto_t *fields = describe(points, &stretches[i]);
        records_add(&described, record_pack(fields, forms));
        records_release(&stretches[i].checkpoints);
        records_release(&stretches[i].stalls);
    }
    return described;
}

static void add_to(json_t *object, const char *key, double more)
{
    json_object_set_new(object, key, field_rounded_if(true, number_at(object, key) + more));
}

/* The one with the most waiting is first. */
static json_t *verdicts_of(const struct records *stalls)
{
    json_auto_t *groups = json_object();
    json_t *verdicts = json_array(), *each;
    const char *verdict;
    size_t i;

    for (i = 0; i < stalls->count; i++) {
        const struct record *stall = stalls->at[i];
        verdict = string_at(stall->form, "verdict");
        if (!has(groups, verdict))
            json_object_set_new(groups, verdict, OBJECT({"verdict", field_text(verdict)}));
        each = json_object_get(groups, verdict);
        add_to(each, "count", 1);
        add_to(each, "slow_usec", record_number(stall, "slow_usec"));
        add_to(each, "waited_usec", record_number(stall, stall_waited_key(stall->form)));
    }
    json_object_foreach (groups, verdict, each) {
        for (i = 0; i < json_array_size(verdicts) &&
                    number_at(json_array_get(verdicts, i), "waited_usec") >=
                        number_at(each, "waited_usec");)
            i++;
        json_array_insert(verdicts, i, each);
    }
    return verdicts;
}

static json_t *forecast_of(const struct report_cluster *cluster)
{
    struct forecast forecast = {0};

    for (size_t i = 0; i < cluster->points.count; i++) {
        json_auto_t *point = record_unpack(cluster->points.at[i]);
        forecast_add_point(&forecast, point);
    }
    for (size_t i = 0; i < cluster->stalls.count; i++) {
        json_auto_t *stall = record_unpack(cluster->stalls.at[i]);
        forecast_add_stall(&forecast, stall);
    }
    return forecast_figures(&forecast);
}

void comparison_add(struct report_cluster *cluster, json_t *forms)
{
    cluster->total = figures_of(&cluster->points, &cluster->checkpoints, &cluster->stalls);
    cluster->stretches = stretches_of(cluster, forms);
    cluster->verdicts = verdicts_of(&cluster->stalls);
    cluster->forecast = forecast_of(cluster);
}
