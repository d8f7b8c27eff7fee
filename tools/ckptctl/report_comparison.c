#include "report_comparison.h"

#include <math.h>

#include "daemon/cleanup.h"
#include "daemon/fields.h"
#include "values.h"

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
    json_t *checkpoints, *stalls;
};

static struct series series_of(const json_t *records, const char *key)
{
    struct series series = {0};
    json_t *record;
    size_t i;

    json_array_foreach (records, i, record)
        if (has(record, key)) {
            double value = number_at(record, key);
            series =
                (struct series){series.count + 1, series.sum + value, fmax(series.most, value)};
        }
    return series;
}

static json_t *sum_of(const json_t *records, const char *key)
{
    struct series series = series_of(records, key);
    return field_rounded_if(series.count > 0, series.sum);
}

static json_t *most_of(const json_t *records, const char *key)
{
    struct series series = series_of(records, key);
    return field_rounded_if(series.count > 0, series.most);
}

static json_t *mean_of(const json_t *records, const char *key)
{
    struct series series = series_of(records, key);
    return field_rounded_if(series.count > 0, series.sum / fmax(1, series.count));
}

static int compare_numbers(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static json_t *median_of(const json_t *records, const char *key)
{
    CLEANUP(free_memory)
    double *values = must(calloc(json_array_size(records) + 1, sizeof(double)));
    size_t count = 0, i;
    json_t *record;

    json_array_foreach (records, i, record)
        if (has(record, key))
            values[count++] = number_at(record, key);
    qsort(values, count, sizeof(double), compare_numbers);
    return count ? field_rounded_if(true, (values[(count - 1) / 2] + values[count / 2]) / 2)
                 : json_null();
}

/* Not rounded, or a rare stall would read as none. */
static json_t *ratio(double amount, double whole)
{
    return whole > 0 ? json_real(amount / whole) : json_null();
}

static json_t *points_where(const json_t *points, bool (*test)(const json_t *, const char *),
                            const char *key)
{
    json_t *chosen = json_array(), *point;
    size_t i;

    json_array_foreach (points, i, point)
        if (test(point, key))
            json_array_append(chosen, point);
    return chosen;
}

/* Rates are over the time in which commits were timed, so time without probes dilutes nothing. */
static json_t *figures_of(const json_t *points, const json_t *checkpoints, const json_t *stalls)
{
    json_auto_t *timed = points_where(points, has, "flushes");
    json_auto_t *overloaded = points_where(points, is_true, "overloaded");
    double timed_usec = series_of(timed, "interval_usec").sum;
    size_t stall_count = json_array_size(stalls);

    return OBJECT(
        {"observed_usec", field_rounded_if(true, series_of(points, "interval_usec").sum)},
        {"timed_usec", field_rounded_if(true, timed_usec)},
        {"flushes_per_second", ratio(series_of(timed, "flushes").sum * 1e6, timed_usec)},
        {"slow_share", ratio(series_of(timed, "slow_usec").sum, timed_usec)},
        {"stalls", field_count_if(timed_usec > 0 || stall_count > 0, stall_count)},
        {"stalls_per_hour", ratio((double)stall_count * 3600e6, timed_usec)},
        {"typical_p99_usec", median_of(points, "p99_usec")},
        {"worst_p99_usec", most_of(points, "p99_usec")},
        {"longest_usec", most_of(points, "longest_usec")},
        {"mean_dirty_bytes", mean_of(points, "dirty_bytes")},
        {"peak_dirty_bytes", most_of(points, "dirty_bytes")},
        {"drained_bytes", sum_of(points, "drained_bytes")},
        {"checkpoints", field_count(json_array_size(checkpoints))},
        {"timed_checkpoints", field_rounded_if(true, series_of(checkpoints, "total_usec").count)},
        {"mean_write_usec", mean_of(checkpoints, "write_usec")},
        {"mean_sync_usec", mean_of(checkpoints, "sync_usec")},
        {"mean_total_usec", mean_of(checkpoints, "total_usec")},
        {"mean_delay_usec", mean_of(checkpoints, "delay_usec")},
        {"delay_usec", sum_of(checkpoints, "delay_usec")},
        {"overloaded_usec", field_rounded_if(true, series_of(overloaded, "interval_usec").sum)},
        {"demand_iops", mean_of(overloaded, "demand_iops")},
        {"capacity_iops", mean_of(overloaded, "capacity_iops")});
}

static struct stretch run_from(const json_t *points, size_t first)
{
    const json_t *point = json_array_get(points, first);
    struct stretch run = {.first = first,
                          .end = first,
                          .policy = string_at(point, "policy"),
                          .attached = is_true(point, "attached")};

    while (point && is(point, "policy", run.policy) && is_true(point, "attached") == run.attached) {
        run.longest_run_usec += number_at(point, "interval_usec");
        point = json_array_get(points, ++run.end);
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

static double time_of(const json_t *points, size_t index)
{
    return number_at(json_array_get(points, index), "time_usec");
}

static double start_of(const json_t *points, const struct stretch *stretch)
{
    return time_of(points, stretch->first) -
           number_at(json_array_get(points, stretch->first), "interval_usec");
}

/*
 * A record belongs to the stretch in which it ended. Between the points of two stretches, its
 * policy decides. One whose policy left no points, as while idle, belongs to none.
 */
static void deal(const json_t *cluster, const char *key, struct stretch *stretches, size_t count)
{
    const json_t *points = json_object_get(cluster, "points");
    size_t at = 0, i;
    json_t *record;

    json_array_foreach (json_object_get(cluster, key), i, record) {
        double time = number_at(record, "time_usec");
        while (at + 1 < count && time >= time_of(points, stretches[at + 1].first))
            at++;
        struct stretch *owner = &stretches[at];
        if (at + 1 < count && time > time_of(points, owner->end - 1) &&
            !is(record, "policy", owner->policy))
            owner++;
        if (is(record, "policy", owner->policy))
            json_array_append(strcmp(key, "stalls") ? owner->checkpoints : owner->stalls, record);
    }
}

static json_t *describe(const json_t *points, const struct stretch *stretch)
{
    json_auto_t *own = json_array();
    json_t *fields = OBJECT(
        {"policy", field_text(stretch->policy)}, {"attached", json_boolean(stretch->attached)},
        {"start_usec", field_rounded_if(true, start_of(points, stretch))},
        {"end_usec", field_rounded_if(true, time_of(points, stretch->end - 1))});

    for (size_t i = stretch->first; i < stretch->end; i++)
        json_array_append(own, json_array_get(points, i));
    json_object_update_new(fields, figures_of(own, stretch->checkpoints, stretch->stalls));
    return fields;
}

static json_t *stretches_of(const json_t *cluster)
{
    const json_t *points = json_object_get(cluster, "points");
    CLEANUP(free_memory) struct stretch *stretches = NULL;
    json_t *described = json_array();
    size_t count = 0;

    for (size_t next = 0; next < json_array_size(points);) {
        struct stretch run = run_from(points, next);
        next = run.end;
        if (count > 0 && absorb(&stretches[count - 1], &run))
            continue;
        run.checkpoints = json_array();
        run.stalls = json_array();
        stretches = grow(stretches, count, sizeof(*stretches));
        stretches[count++] = run;
    }
    if (count == 0)
        return described;
    deal(cluster, "checkpoints", stretches, count);
    deal(cluster, "stalls", stretches, count);
    for (size_t i = 0; i < count; i++) {
        json_array_append_new(described, describe(points, &stretches[i]));
        json_decref(stretches[i].checkpoints);
        json_decref(stretches[i].stalls);
    }
    return described;
}

/* The one that kept commits waiting longest is first. */
static json_t *verdicts_of(const json_t *stalls)
{
    json_auto_t *groups = json_object();
    json_t *verdicts = json_array(), *each;
    const char *verdict;
    size_t i;

    json_array_foreach (stalls, i, each) {
        verdict = string_at(each, "verdict");
        if (!has(groups, verdict))
            json_object_set_new(groups, verdict, json_array());
        json_array_append(json_object_get(groups, verdict), each);
    }
    json_object_foreach (groups, verdict, each) {
        double slow_usec = series_of(each, "slow_usec").sum;
        for (i = 0; i < json_array_size(verdicts) &&
                    number_at(json_array_get(verdicts, i), "slow_usec") >= slow_usec;)
            i++;
        json_array_insert_new(verdicts, i,
                              OBJECT({"verdict", field_text(verdict)},
                                     {"count", field_count(json_array_size(each))},
                                     {"slow_usec", field_rounded_if(true, slow_usec)}));
    }
    return verdicts;
}

void comparison_add(json_t *cluster)
{
    const json_t *stalls = json_object_get(cluster, "stalls");

    json_object_set_new(cluster, "total",
                        figures_of(json_object_get(cluster, "points"),
                                   json_object_get(cluster, "checkpoints"), stalls));
    json_object_set_new(cluster, "stretches", stretches_of(cluster));
    json_object_set_new(cluster, "verdicts", verdicts_of(stalls));
}
