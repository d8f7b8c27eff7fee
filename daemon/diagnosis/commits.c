#include "commits.h"

#include <sys/param.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "core/trace/stall_json.h"
#include "core/trace/trace.h"
#include "daemon/pacing/activity.h"
#include "daemon/pacing/checkpointer.h"
#include "daemon/pacing/drain_state.h"
#include "daemon/pacing/traffic.h"
#include "device_load.h"
#include "protocol/json.h"
#include "senders.h"
#include "waits.h"

#define POINT_USEC (9500 * USEC_PER_MSEC)

/* Flushes that take so many times the usual cap the commits' rate, however far under the target. */
#define LABOURED_FACTOR 4
#define USUAL_SECONDS   60.0

static json_t *fields_of_stall(const struct cluster *cluster, const struct lookout *lookout)
{
    json_t *fields = OBJECT(
        {"policy", field_text(cluster_policy_in_force(cluster).text)},
        {"attached", json_boolean(checkpointer_is_attached(cluster->checkpointer))},
        {"exemption", field_text(lookout->exemption)}, {"device", field_text(lookout->device)});

    json_object_update_new(fields, stall_record(&lookout->finder.stall));
    return fields;
}

static void record_stall(struct inventory *inventory, struct cluster *cluster,
                         const struct lookout *lookout)
{
    const struct stall *stall = &lookout->finder.stall;
    enum verdict verdict = stall_verdict(stall);

    cluster->commits->stalls[verdict].count++;
    cluster->commits->stalls[verdict].slow_usec += stall->flush_usec;
    cluster->commits->stalls[verdict].waited_usec += stall->waited_usec;
    events_publish(inventory->events, "stall",
                   history_add(inventory->stored->history, RECORD_STALL, stall->end_usec,
                               cluster->name, fields_of_stall(cluster, lookout)));
}

static void end_lookout(struct inventory *inventory, struct cluster *cluster,
                        struct lookout *lookout)
{
    if (stall_is_running(&lookout->finder))
        record_stall(inventory, cluster, lookout);
    lookout->finder = (struct stall_finder){0};
}

void commits_end(struct inventory *inventory, struct cluster *cluster)
{
    end_lookout(inventory, cluster, &cluster->commits->of_wal);
    end_lookout(inventory, cluster, &cluster->commits->of_data);
}

void commits_restart(struct commits *commits)
{
    commits->ticked = (struct watch_counters){0};
    commits->running_usec = 0;
    commits->checkpointed_flushes = (struct histogram){0};
}

json_t *commits_running_stall(const struct cluster *cluster)
{
    const struct commits *commits = cluster->commits;
    const struct lookout *lookout =
        stall_is_running(&commits->of_wal.finder) ? &commits->of_wal : &commits->of_data;

    return stall_is_running(&lookout->finder) ? fields_of_stall(cluster, lookout) : json_null();
}

static void add_to_period(struct period *period, const struct period *more)
{
    histogram_add(&period->flushes, &more->flushes);
    period->usec += more->usec;
    period->slow_usec += more->slow_usec;
    period->longest_usec = MAX(period->longest_usec, more->longest_usec);
    period->dirty_bytes = MAX(period->dirty_bytes, more->dirty_bytes);
}

static uint64_t laboured_flush_usec(const struct commits *commits, uint64_t target_usec)
{
    double usual = commits->usual.count > 0 ? commits->usual.usec / commits->usual.count : INFINITY;

    return (uint64_t)fmin((double)target_usec / 2,
                          fmax((double)target_usec / 8, LABOURED_FACTOR * usual));
}

/* A flush that outlasts a tick is counted as it runs, and not again when it ends. */
static struct histogram measure_waits(struct watch *wal, uint64_t running_usec, struct tick *tick)
{
    struct commits *commits = wal->cluster->commits;
    struct watch_counters now = probes_read_watch(wal->device->probes, wal->dir.id);
    struct histogram flushes =
        histogram_since(&now.flush_histogram, &commits->ticked.flush_histogram);
    uint64_t running = running_usec >= tick->target_usec ? running_usec : 0;
    uint64_t slow = histogram_slow_usec(&flushes, tick->target_usec) + running;

    tick->slow_usec = MIN(slow - MIN(slow, commits->running_usec), tick->interval_usec);
    tick->laboured_usec =
        histogram_slow_usec(&flushes, laboured_flush_usec(commits, tick->target_usec));
    smooth(&commits->usual.count, (double)histogram_count(&flushes),
           seconds_of(tick->interval_usec), USUAL_SECONDS);
    smooth(&commits->usual.usec, (double)histogram_slow_usec(&flushes, 0),
           seconds_of(tick->interval_usec), USUAL_SECONDS);
    tick->throttled_usec = now.throttled_usec - commits->ticked.throttled_usec;
    tick->longest_usec = MAX(histogram_longest_usec(&flushes), running_usec);
    commits->ticked = now;
    commits->running_usec = running;
    return flushes;
}

static void measure_device(const struct device *device, struct tick *tick)
{
    const struct knowledge *known = &device->pacer->controller.estimator.known;

    tick->frozen_usec = device->traffic->lately.frozen_usec;
    tick->read_usec = MAX(device->traffic->oldest_read_usec,
                          (uint64_t)tally_mean_usec(device->traffic->lately.reads));
    tick->cache_flush_usec = device->traffic->lately.cache_flushes.latency_usec;
    tick->completed = device->traffic->lately.completed;
    tick->traffic = device->traffic->lately.traffic;
    if (knowledge_is_measured(known)) {
        tick->seek_seconds = known->model.seek_seconds;
        tick->byte_seconds = known->model.byte_seconds;
    }
    tick->cache_bytes = known->cache_bytes;
    tick->capacity_iops = controller_capacity(&device->pacer->controller).iops;
    tick->demand_iops = fmax(0, device->load->wanted_iops);
    tick->is_overloaded = device_is_overloaded(device);
}

struct seen {
    struct senders senders;
    struct running_flush *flushes;
    size_t flush_count;
};

static bool can_time_commits(const struct cluster *cluster)
{
    const struct watch *wal = cluster_wal_watch(cluster);

    return wal && probes_proof(wal->device->probes, SIGNAL_WAL_FLUSHES) != PROOF_MISSING;
}

static void time_flushes(struct watch *wal, const struct seen *seen, struct tick *tick,
                         struct period *second)
{
    struct commits *commits = wal->cluster->commits;
    uint64_t running = 0;

    for (size_t i = 0; i < seen->flush_count; i++)
        if (file_id_compare(seen->flushes[i].watch, wal->dir.id) == 0)
            running = MAX(running, seen->flushes[i].age_usec);
    second->flushes = measure_waits(wal, running, tick);
    second->slow_usec = MIN(tick->slow_usec + tick->throttled_usec, tick->interval_usec);
    second->longest_usec = tick->longest_usec;
    commits->slow_usec += second->slow_usec;
    commits->throttled_usec += tick->throttled_usec;
}

static void look_out(struct inventory *inventory, struct cluster *cluster, const struct seen *seen,
                     const struct watch *watch, struct tick *tick)
{
    const struct pace_report *report = &cluster->checkpointer->lease.report;
    struct lookout *lookout =
        watch->dir.is_wal ? &cluster->commits->of_wal : &cluster->commits->of_data;

    measure_device(watch->device, tick);
    senders_credit(&seen->senders, cluster, watch->device, tick);
    snprintf(lookout->device, sizeof(lookout->device), "%s", watch->device->name);
    if (!lookout->finder.is_open)
        lookout->exemption = NULL;
    if (report->phase != PACE_PHASE_IDLE && report->exemption != PACE_EXEMPT_NO)
        lookout->exemption = checkpointer_exemption(cluster->checkpointer);
    if (inventory->events->trace && watch->dir.is_wal)
        inventory->events->trace(inventory->events->context, trace_tick(cluster->name, tick));
    if (stall_observe(&lookout->finder, tick))
        record_stall(inventory, cluster, lookout);
}

/* Waits for data are judged by the data's own device, if it has one. */
static void look_for_stalls(struct inventory *inventory, struct cluster *cluster,
                            const struct seen *seen, struct tick *tick)
{
    const struct watch *wal = cluster_wal_watch(cluster), *data = cluster_data_watch(cluster);

    if (data && (!wal || data->device != wal->device)) {
        struct tick of_data = {tick->time_usec, tick->interval_usec, tick->target_usec,
                               .is_sampled = tick->is_sampled};
        for (enum wait_kind kind = WAITING_FOR_READ; kind <= WAITING_FOR_WRITE; kind++) {
            of_data.waits[kind] = tick->waits[kind];
            tick->waits[kind] = (struct wait_totals){0};
        }
        for (enum role role = ROLE_READER; role <= ROLE_BACKUP; role++)
            of_data.parties[role] = tick->parties[role];
        look_out(inventory, cluster, seen, data, &of_data);
    }
    if (wal)
        look_out(inventory, cluster, seen, wal, tick);
}

/* Read afresh: a flush that the checkpoint held up often ends after the last tick. */
struct histogram commits_take_since_checkpoint(struct cluster *cluster)
{
    if (!can_time_commits(cluster))
        return (struct histogram){0};

    struct watch *wal = cluster_wal_watch(cluster);
    struct histogram before = cluster->commits->checkpointed_flushes;
    cluster->commits->checkpointed_flushes =
        probes_read_watch(wal->device->probes, wal->dir.id).flush_histogram;
    return histogram_since(&cluster->commits->checkpointed_flushes, &before);
}

/* A flush that is still running at the end is part of the period too. */
static json_t *p99_of(const struct period *period)
{
    bool has_flushes = histogram_count(&period->flushes) > 0;

    return field_count_if(
        period->longest_usec > 0,
        has_flushes
            ? MIN(histogram_commit_p99_usec(&period->flushes, period->usec), period->longest_usec)
            : period->longest_usec);
}

static void record_point(struct inventory *inventory, struct cluster *cluster)
{
    struct commits *commits = cluster->commits;
    const struct period *period = &commits->current;
    const struct watch *data = cluster_data_watch(cluster);
    uint64_t drained = cluster->drain->drained_bytes - commits->drained_bytes;
    struct tick device = {0};
    bool is_timed = can_time_commits(cluster);

    commits->drained_bytes = cluster->drain->drained_bytes;
    if (period->longest_usec == 0 && period->slow_usec == 0 && period->dirty_bytes == 0 &&
        drained == 0)
        return;
    if (data)
        measure_device(data->device, &device);
    json_decref(history_add(
        inventory->stored->history, RECORD_POINT, calendar_usec(), cluster->name,
        OBJECT({"policy", field_text(cluster_policy_in_force(cluster).text)},
               {"attached", json_boolean(checkpointer_is_attached(cluster->checkpointer))},
               {"interval_usec", field_count(period->usec)},
               {"flushes", field_count_if(is_timed, histogram_count(&period->flushes))},
               {"p99_usec", p99_of(period)},
               {"longest_usec", field_count_if(period->longest_usec, period->longest_usec)},
               {"slow_usec", field_count_if(is_timed, period->slow_usec)},
               {"dirty_bytes", field_count_if(inventory->probes, period->dirty_bytes)},
               {"drained_bytes", field_count(drained)},
               {"demand_iops", field_rounded_if(inventory->probes && data, device.demand_iops)},
               {"capacity_iops", field_rounded_if(device.capacity_iops > 0, device.capacity_iops)},
               {"overloaded", json_boolean(device.is_overloaded)})));
}

static void tick_cluster(struct inventory *inventory, struct cluster *cluster,
                         const struct seen *seen, uint64_t interval_usec)
{
    struct commits *commits = cluster->commits;
    struct period second = {.usec = interval_usec};
    struct tick tick = {.time_usec = calendar_usec(),
                        .interval_usec = interval_usec,
                        .target_usec = inventory->config->daemon.settings.commit_latency_target};

    waits_take(cluster->waits, &tick);
    if (can_time_commits(cluster))
        time_flushes(cluster_wal_watch(cluster), seen, &tick, &second);
    if (can_time_commits(cluster) || tick.is_sampled)
        look_for_stalls(inventory, cluster, seen, &tick);
    else
        commits_end(inventory, cluster);
    FOR_EACH_WATCH_OF (watch, cluster)
        second.dirty_bytes +=
            watch->activity->dirty.bytes + activity_unmapped(watch->activity).bytes;

    commits->latest_usec = second.longest_usec;
    add_to_period(&commits->current, &second);
    if (commits->current.usec >= POINT_USEC) {
        record_point(inventory, cluster);
        commits->previous = commits->current;
        commits->current = (struct period){0};
    }
}

void commits_tick(struct inventory *inventory, uint64_t interval_usec)
{
    struct seen seen = {.senders.inventory = inventory};

    if (inventory->probes) {
        seen.senders = senders_take(inventory);
        seen.flushes = probes_read_flushes(inventory->probes, &seen.flush_count);
    }
    FOR_EACH_CLUSTER (cluster, &inventory->clusters)
        tick_cluster(inventory, cluster, &seen, interval_usec);
    senders_free(&seen.senders);
    free(seen.flushes);
}

static json_t *stall_counts(const struct cluster *cluster)
{
    const struct commits *commits = cluster->commits;
    json_t *stalls = json_array();

    for (enum verdict each = 0; each < VERDICTS; each++)
        json_array_append_new(
            stalls, OBJECT({"verdict", field_text(verdict_name(each))},
                           {"count", field_count(commits->stalls[each].count)},
                           {"slow_usec", field_count(commits->stalls[each].slow_usec)},
                           {"waited_usec", field_count(commits->stalls[each].waited_usec)}));
    return stalls;
}

json_t *commits_status(const struct cluster *cluster)
{
    const struct commits *commits = cluster->commits;
    struct period recent = commits->previous;

    if (!can_time_commits(cluster))
        return json_null();
    add_to_period(&recent, &commits->current);

    return OBJECT({"p99_usec", p99_of(&recent)},
                  {"longest_usec", field_count_if(recent.longest_usec, recent.longest_usec)},
                  {"latest_usec", field_count_if(commits->latest_usec, commits->latest_usec)},
                  {"slow_usec", field_count(commits->slow_usec)},
                  {"throttled_usec", field_count(commits->throttled_usec)},
                  {"stalls", stall_counts(cluster)});
}
