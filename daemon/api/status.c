#include "status.h"

#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/diagnosis/checkpoint_log.h"
#include "daemon/diagnosis/commits.h"
#include "daemon/diagnosis/slow_fsyncs.h"
#include "daemon/host/log.h"
#include "daemon/inventory/cluster.h"
#include "daemon/inventory/watch.h"
#include "daemon/pacing/reports.h"
#include "daemon/pacing/step.h"
#include "daemon/state/pauses.h"
#include "daemon/state/write_errors.h"
#include "explain.h"
#include "protocol/json.h"

#define DIRTIEST_FILES 5

/* Below this many a second, a recent mean is only the ghost of old traffic. */
#define RECENT_RATE 0.01

/* A reply has a bucket for each doubling, and one for the rest. */
static json_t *histogram_bounds(void)
{
    json_t *bounds = json_array();

    for (size_t i = 0; i < BUCKETS - 1; i += BUCKETS_PER_DOUBLING)
        json_array_append_new(bounds, field_count(histogram_bound_usec(i)));
    return bounds;
}

static json_t *histogram_status(const struct histogram *histogram)
{
    json_t *counts = json_array();
    uint64_t count = 0;

    for (size_t i = 0; i < BUCKETS; i++) {
        count += histogram->counts[i];
        if (i % BUCKETS_PER_DOUBLING == 0)
            json_array_append_new(counts, field_count(count));
    }
    return counts;
}

/* `histogram` may be NULL. */
static json_t *meter_status(struct meter meter, const struct histogram *histogram)
{
    bool recent = meter.count_rate > RECENT_RATE;
    return OBJECT(
        {"count", field_count(meter.total.count)}, {"bytes", field_count(meter.total.bytes)},
        {"total_usec", field_count(meter.total.latency_usec)},
        {"per_second", field_rounded_if(true, meter.count_rate)},
        {"bytes_per_second", field_rounded_if(true, meter.byte_rate)},
        {"mean_usec", field_rounded_if(recent, recent ? meter.latency_rate / meter.count_rate : 0)},
        {"histogram", histogram ? histogram_status(histogram) : json_null()});
}

static json_t *checkpoint_status(const struct checkpointer *checkpointer)
{
    static const char *const exemptions[PACE_EXEMPTIONS] = {NULL, "immediate", "margin", "duty",
                                                            "direct_io"};
    const struct pace_report *report = &checkpointer->report;
    bool running = report->phase != PACE_PHASE_IDLE;
    uint64_t now = now_usec(), deadline = checkpointer_deadline_usec(checkpointer, now);

    if (!running && report->elapsed_usec == 0)
        return json_null();
    return OBJECT({"paced", json_boolean(report->exemption == PACE_EXEMPT_NO)},
                  {"exemption", field_text(exemptions[report->exemption])},
                  {"progress", json_real((double)report->progress / PACE_WHOLE)},
                  {"files_synced", field_count(report->files_synced)},
                  {"elapsed_usec", field_count(report->elapsed_usec +
                                               (running ? now - checkpointer->reported_usec : 0))},
                  {"deadline_usec", field_count_if(deadline != NO_DEADLINE, deadline)},
                  {"write_delay_usec", field_count(report->write_delay_usec)},
                  {"sync_delay_usec", field_count(report->sync_delay_usec)});
}

struct totals {
    uint64_t dirty_bytes, unmapped_bytes, writeback_bytes, changed_bytes;
    bool incomplete;
    struct meter writeback, data_fsyncs, wal_flushes;
    struct histogram data_histogram, wal_histogram;
};

static struct totals totals_of(const struct cluster *cluster)
{
    struct totals sum = {0};
    const struct watch *watch;

    LIST_FOREACH (watch, &cluster->manager->watches, link) {
        if (watch->cluster != cluster)
            continue;
        struct meter *flushes = watch->dir.is_wal ? &sum.wal_flushes : &sum.data_fsyncs;
        *flushes = meter_sum(*flushes, watch->flushes);
        histogram_add(watch->dir.is_wal ? &sum.wal_histogram : &sum.data_histogram,
                      &watch->flush_histogram);
        sum.writeback = meter_sum(sum.writeback, watch->writeback);
        sum.dirty_bytes += watch->dirty.bytes;
        sum.unmapped_bytes += watch_unmapped(watch).bytes;
        sum.writeback_bytes += watch->writeback_bytes;
        sum.changed_bytes += watch->blind.changed_bytes;
        sum.incomplete |= watch->blind.unknown_since_usec != 0;
    }
    return sum;
}

static json_t *device_names(const struct cluster *cluster)
{
    json_t *names = json_array();
    const struct device *device;
    const struct watch *watch;

    LIST_FOREACH (device, &cluster->manager->devices, link)
        LIST_FOREACH (watch, &cluster->manager->watches, link)
            if (watch->cluster == cluster && watch->device == device) {
                json_array_append_new(names, field_text(device->name));
                break;
            }
    return names;
}

static json_t *directories_of(const struct cluster *cluster)
{
    json_t *directories = json_array();
    const struct watch *watch;

    LIST_FOREACH (watch, &cluster->manager->watches, link) {
        const struct directory *dir = &watch->dir;
        if (watch->cluster == cluster)
            json_array_insert_new(
                directories, dir->is_wal || dir->is_tablespace ? json_array_size(directories) : 0,
                OBJECT({"path", field_text(dir->path)},
                       {"role", field_text(dir->is_wal          ? "wal"
                                           : dir->is_tablespace ? "tablespace"
                                                                : "data")},
                       {"filesystem", field_text(dir->filesystem)},
                       {"device", field_text(watch->device->name)}));
    }
    return directories;
}

/* What is not drained is left to the fsyncs, at the device's full speed. */
static json_t *sync_forecast(const struct cluster *cluster)
{
    double seconds = cluster_sync_forecast(cluster);
    bool is_known = cluster->manager->probes;
    const struct watch *watch;

    LIST_FOREACH (watch, &cluster->manager->watches, link) {
        const struct controller *controller = &watch->device->controller;
        struct work left =
            watch_is_drained(watch) ? watch->left : work_add(watch->dirty, watch_unmapped(watch));
        if (watch->cluster != cluster || work_cost(left) <= controller_allowance(controller))
            continue;
        is_known &= knowledge_is_measured(&controller->estimator.known);
        seconds = fmax(seconds, model_seconds(&controller->estimator.known.model, left));
    }
    return field_rounded_if(is_known, seconds * 1e6);
}

static json_t *checkpoint_counts(const struct checkpoints *checkpoints)
{
    json_t *counts = json_array();

    for (enum pace_cause each = 0; each < PACE_CAUSES; each++)
        json_array_append_new(counts, OBJECT({"cause", field_text(cause_name(each))},
                                             {"count", field_count(checkpoints->counts[each])}));
    return counts;
}

static json_t *signal_status(const struct manager *m, enum signal signal, struct meter meter,
                             const struct histogram *histogram)
{
    return m->proofs[signal] == PROOF_MISSING ? json_null() : meter_status(meter, histogram);
}

static json_t *cluster_status(const struct cluster *cluster)
{
    const struct manager *m = cluster->manager;
    const struct checkpointer *checkpointer = &cluster->checkpointer;
    bool attached = checkpointer_is_attached(checkpointer);
    struct totals sum = totals_of(cluster);
    struct explanation explanation = explain(cluster);
    uint64_t until = cluster->paused_until_usec;

    if (!m->probes)
        sum.dirty_bytes = MIN(sum.changed_bytes, system_dirty_bytes());
    return OBJECT(
        {"name", field_text(cluster->name)},
        {"data_directory", field_text(cluster->data_directory)},
        {"policy", field_text(policies_as_text(cluster->configured_policies).text)},
        {"paused", json_boolean(until)},
        {"paused_until_usec", field_count_if(until && until != NO_END, until)},
        {"limited_by", field_text(explanation.word)},
        {"explanation", field_text(explanation.sentence)},
        {"checkpointer_pid",
         field_count_if(cluster->checkpointer_pid, (uint64_t)cluster->checkpointer_pid)},
        {"module", field_text(attached ? "attached" : "absent")},
        {"phase", field_text(checkpointer_phase(checkpointer))},
        {"checkpoint", checkpoint_status(checkpointer)},
        {"last_checkpoint", json_incref(cluster->checkpoints.last) ?: json_null()},
        {"checkpoint_counts", checkpoint_counts(&cluster->checkpoints)},
        {"total_delay_usec", field_count(cluster->checkpoints.delay_usec)},
        {"commits", commits_status(cluster)}, {"stall", commits_running_stall(cluster)},
        {"sync_forecast_usec", sync_forecast(cluster)},
        {"flushes_deferred",
         json_boolean(checkpointer->advice.lease.flags & PACE_LEASE_DEFER_FLUSHES)},
        {"leases_granted", field_count(checkpointer->grants)},
        {"leases_deferred", field_count(checkpointer->waits)},
        {"backlog_bytes", field_count(sum.dirty_bytes + sum.unmapped_bytes)},
        {"dirty_bytes", field_count(sum.dirty_bytes)},
        {"dirty_bytes_basis", field_text(!m->probes       ? "upper_bound"
                                         : sum.incomplete ? "lower_bound"
                                                          : "exact")},
        {"unmapped_bytes", field_count_if(m->probes, sum.unmapped_bytes)},
        {"dirtiest_files", m->probes ? files_dirtiest(cluster, DIRTIEST_FILES) : json_null()},
        {"writeback_bytes", field_count_if(m->probes, sum.writeback_bytes)},
        {"drained_bytes", field_count(cluster->drained_bytes)},
        {"writeback", signal_status(m, SIGNAL_WRITEBACK, sum.writeback, NULL)},
        {"data_fsyncs", signal_status(m, SIGNAL_DATA_FSYNCS, sum.data_fsyncs, &sum.data_histogram)},
        {"wal_flushes", signal_status(m, SIGNAL_WAL_FLUSHES, sum.wal_flushes, &sum.wal_histogram)},
        {"devices", device_names(cluster)}, {"directories", directories_of(cluster)});
}

static json_t *capacity_status(struct capacity capacity)
{
    if (capacity.iops == 0 && capacity.bytes_per_second == 0)
        return json_null();
    return OBJECT({"iops", field_rounded_if(capacity.iops > 0, capacity.iops)},
                  {"bytes_per_second",
                   field_rounded_if(capacity.bytes_per_second > 0, capacity.bytes_per_second)});
}

/* One standard deviation, of whichever cost the capacity rests on most. */
static double capacity_error(const struct knowledge *known)
{
    return expm1(sqrt(fmax(0, known->small_request_bytes ? known->model.seek_variance
                                                         : known->model.byte_variance)));
}

static json_t *demand_status(const struct device *device)
{
    return OBJECT(
        {"iops", field_rounded_if(true, fmax(0, device->wanted.iops))},
        {"bytes_per_second", field_rounded_if(true, fmax(0, device->wanted.bytes_per_second))});
}

static json_t *volume_names(const struct device *device)
{
    json_t *names = json_array();
    const struct volume *volume;

    LIST_FOREACH (volume, &device->volumes, link)
        json_array_insert_new(names, 0, field_text(volume->name));
    return names;
}

static json_t *device_status(const struct device *device)
{
    const struct controller *controller = &device->controller;
    const struct knowledge *known = &controller->estimator.known;
    bool probed = device->manager->probes, is_measured = knowledge_is_measured(known);
    struct histogram reads, writes;

    volumes_read_histograms(device->manager->probes, &device->volumes, &reads, &writes);
    return OBJECT({"name", field_text(device->name)}, {"volumes", volume_names(device)},
                  {"capacity", capacity_status(controller_capacity(controller))},
                  {"io_max", capacity_status(controller->quota.limit)},
                  {"capacity_error", field_share_if(is_measured, capacity_error(known))},
                  {"use", field_share_if(is_measured && probed, device->use)},
                  {"demand", probed ? demand_status(device) : json_null()},
                  {"overloaded", probed ? json_boolean(device_is_overloaded(device)) : json_null()},
                  {"cache_bytes", field_count_if(known->cache_bytes > 0, known->cache_bytes)},
                  {"standing_aside", json_boolean(controller->stands_aside)},
                  {"capacity_at_least", capacity_status(controller->estimator.at_least)},
                  {"pace_iops", field_rounded_if(true, controller_pace_rate(controller))},
                  {"limit", field_text(limit_name(device->limit))},
                  {"drain_iops", field_rounded_if(true, device->drained.count_rate)},
                  {"drain_bytes_per_second", field_rounded_if(true, device->drained.byte_rate)},
                  {"reads", meter_status(device->reads, probed ? &reads : NULL)},
                  {"writes", meter_status(device->writes, probed ? &writes : NULL)},
                  {"in_flight", field_count(device->in_flight)},
                  {"oldest_read_usec", field_count_if(probed, device->oldest_read_usec)},
                  {"oldest_write_usec", field_count_if(probed, device->oldest_write_usec)});
}

static json_t *probes_status(const struct manager *m)
{
    static const char *const proofs[] = {"missing", "untested", "proven"};
    json_t *signals = json_object();

    for (enum signal each = 0; each < SIGNALS; each++)
        json_object_set_new(signals, signal_name(each), field_text(proofs[m->proofs[each]]));
    return OBJECT({"state", field_text(m->probes ? "on" : "off")},
                  {"setting", field_text(probes_mode_name(m->config.daemon.settings.probes))},
                  {"reason", field_text(m->probes_reason)}, {"signals", signals});
}

/* Takes over the message. */
static void alert(json_t *alerts, const char *severity, char *message)
{
    json_array_append_new(
        alerts, OBJECT({"severity", field_text(severity)}, {"message", field_text(message)}));
    free(message);
}

static json_t *alerts_of(const struct manager *m)
{
    json_t *alerts = json_array();
    const struct cluster *cluster;
    const struct device *device;
    const struct volume *volume;
    const struct watch *watch;
    const char *key;
    json_t *message;

    json_object_foreach (halts_messages(m), key, message)
        alert(alerts, "critical", format_message("%s", json_string_value(message) ?: key));
    LIST_FOREACH (watch, &m->watches, link) {
        if (watch->error)
            alert(alerts, "warning",
                  format_message("cannot drain %s: %s", watch->dir.path, strerror(-watch->error)));
        if (watch->blind.problem && !m->probes)
            alert(alerts, "warning", format_message("%s", watch->blind.problem));
    }
    LIST_FOREACH (device, &m->devices, link)
        LIST_FOREACH (volume, &device->volumes, link)
            if (!volume->keeps_statistics)
                alert(alerts, "warning",
                      format_message(
                          "%s keeps no statistics, so its queue cannot be "
                          "seen; write 1 to /sys/block/%s/queue/iostats, and restart ckptd",
                          volume->name, volume->name));
    TAILQ_FOREACH (cluster, &m->clusters, link)
        if (cluster->problem)
            alert(alerts, "warning",
                  format_message("cluster \"%s\": %s", cluster->name, cluster->problem));

    const char *problems[] = {m->discovery_problem,          state_file_problem(m->store),
                              state_file_problem(m->pauses), state_file_problem(m->names),
                              state_file_problem(m->halts),  state_file_problem(m->halts_copy),
                              history_problem(m->history)};
    for (size_t i = 0; i < LENGTH(problems); i++)
        if (problems[i])
            alert(alerts, "warning", format_message("%s", problems[i]));
    if (m->reload_error)
        alert(alerts, "warning", format_message("the last reload failed: %s", m->reload_error));
    return alerts;
}

json_t *status_of(struct manager *m)
{
    json_t *clusters = json_array(), *devices = json_array();
    const struct cluster *cluster;
    const struct device *device;

    TAILQ_FOREACH (cluster, &m->clusters, link)
        json_array_append_new(clusters, cluster_status(cluster));
    LIST_FOREACH (device, &m->devices, link)
        json_array_append_new(devices, device_status(device));
    return OBJECT({"protocol", field_count(API_PROTOCOL)}, {"version", field_text(CKPTD_VERSION)},
                  {"time_usec", field_count(calendar_usec())},
                  {"commit_latency_target_usec",
                   field_count(m->config.daemon.settings.commit_latency_target)},
                  {"probes", probes_status(m)}, {"clusters", clusters}, {"devices", devices},
                  {"alerts", alerts_of(m)}, {"pauses", pauses_list(m)},
                  {"histogram_bounds_usec", histogram_bounds()});
}
