#include "status.h"

#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "core/control/pacer.h"
#include "daemon/diagnosis/checkpoint_log.h"
#include "daemon/diagnosis/commits.h"
#include "daemon/diagnosis/device_load.h"
#include "daemon/diagnosis/waits.h"
#include "daemon/host/selftest.h"
#include "daemon/pacing/activity.h"
#include "daemon/pacing/checkpointer.h"
#include "daemon/pacing/drain.h"
#include "daemon/pacing/drain_state.h"
#include "daemon/pacing/traffic.h"
#include "daemon/state/pauses.h"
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
    const struct lease_state *state = &checkpointer->lease;
    const struct pace_report *report = &state->report;
    bool running = report->phase != PACE_PHASE_IDLE;
    uint64_t now = now_usec(), deadline = lease_deadline_usec(state, now);

    if (!running && report->elapsed_usec == 0)
        return json_null();
    return OBJECT({"paced", json_boolean(report->exemption == PACE_EXEMPT_NO)},
                  {"exemption", field_text(checkpointer_exemption(checkpointer))},
                  {"progress", json_real((double)report->progress / PACE_WHOLE)},
                  {"files_synced", field_count(report->files_synced)},
                  {"elapsed_usec",
                   field_count(report->elapsed_usec + (running ? now - state->reported_usec : 0))},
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

    FOR_EACH_WATCH_OF (watch, cluster) {
        const struct activity *activity = watch->activity;
        struct meter *flushes = watch->dir.is_wal ? &sum.wal_flushes : &sum.data_fsyncs;
        *flushes = meter_sum(*flushes, activity->flushes);
        histogram_add(watch->dir.is_wal ? &sum.wal_histogram : &sum.data_histogram,
                      &activity->flush_histogram);
        sum.writeback = meter_sum(sum.writeback, activity->writeback);
        sum.dirty_bytes += activity->dirty.bytes;
        sum.unmapped_bytes += activity_unmapped(activity).bytes;
        sum.writeback_bytes += activity->writeback_bytes;
        sum.changed_bytes += watch->drain->changed_bytes;
        sum.incomplete |= activity->unknown_since_usec != 0;
    }
    return sum;
}

static bool lies_on(const struct cluster *cluster, const struct device *device)
{
    FOR_EACH_WATCH_OF (watch, cluster)
        if (watch->device == device)
            return true;
    return false;
}

static json_t *device_names(const struct inventory *inventory, const struct cluster *cluster)
{
    json_t *names = json_array();

    FOR_EACH_DEVICE (device, &inventory->devices)
        if (lies_on(cluster, device))
            json_array_append_new(names, field_text(device->name));
    return names;
}

static json_t *directories_of(const struct cluster *cluster)
{
    json_t *directories = json_array();

    FOR_EACH_WATCH_OF (watch, cluster) {
        const struct directory *dir = &watch->dir;
        json_array_insert_new(directories,
                              dir->is_wal || dir->is_tablespace ? json_array_size(directories) : 0,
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
static json_t *sync_forecast(const struct cluster *cluster, bool is_known)
{
    double seconds = drain_sync_forecast(cluster);

    FOR_EACH_WATCH_OF (watch, cluster) {
        const struct activity *activity = watch->activity;
        const struct controller *controller = &watch->device->pacer->controller;
        struct work left = watch_is_drained(watch)
                               ? activity->left
                               : work_add(activity->dirty, activity_unmapped(activity));
        if (work_cost(left) <= controller_allowance(controller))
            continue;
        is_known &= knowledge_is_measured(&controller->estimator.known);
        seconds = fmax(seconds, model_seconds(&controller->estimator.known.model, left));
    }
    return field_rounded_if(is_known, seconds * 1e6);
}

static uint64_t dirty_bytes(const struct dirty_file *file)
{
    return file->work.bytes + file->left.bytes;
}

static json_t *dirty_file_status(const struct watch *watch, const struct dirty_file *file)
{
    CLEANUP(free_memory) char *path = format_message("%s/%s", watch->dir.path, file->path);
    uint64_t end_chunk = file->chunks[file->chunk_count - 1].index + UINT64_C(1);
    uint64_t expiry = watch->device->pacer->controller.expiry_usec;

    return OBJECT({"path", field_text(path)}, {"dirty_bytes", field_count(dirty_bytes(file))},
                  {"from_offset", field_count(file->chunks[0].index * CHUNK_BYTES)},
                  {"to_offset", field_count(end_chunk * CHUNK_BYTES)},
                  {"expires_in_usec",
                   field_count_if(expiry != NO_DEADLINE, expiry - MIN(expiry, file->age_usec))});
}

json_t *status_dirtiest_files(const struct view *view, const struct cluster *cluster, size_t limit)
{
    CLEANUP(free_memory) const struct dirty_file **top = must(calloc(limit + 1, sizeof(void *)));
    json_t *files = json_array();

    for (size_t i = 0; i < view->snapshot->dirty.file_count; i++) {
        const struct dirty_file *file = &view->snapshot->dirty.files[i];
        const struct watch *watch = inventory_watch_of(view->inventory, file);
        if (!watch || watch->cluster != cluster || dirty_bytes(file) == 0)
            continue;

        size_t rank = limit;
        for (; rank > 0 && (!top[rank - 1] || dirty_bytes(top[rank - 1]) < dirty_bytes(file));
             rank--)
            top[rank] = top[rank - 1];
        top[rank] = file;
    }
    for (size_t i = 0; i < limit && top[i]; i++)
        json_array_append_new(
            files, dirty_file_status(inventory_watch_of(view->inventory, top[i]), top[i]));
    return files;
}

static json_t *signal_status(const struct probes *probes, enum signal signal, struct meter meter,
                             const struct histogram *histogram)
{
    return probes_proof(probes, signal) == PROOF_MISSING ? json_null()
                                                         : meter_status(meter, histogram);
}

static json_t *cluster_status(const struct view *view, const struct cluster *cluster)
{
    const struct probes *probes = view->inventory->probes;
    const struct checkpointer *checkpointer = cluster->checkpointer;
    const struct checkpoint_log *log = cluster->checkpoint_log;
    bool attached = checkpointer_is_attached(checkpointer);
    struct totals sum = totals_of(cluster);
    struct explanation explanation = explain(cluster);
    uint64_t until = cluster->paused_until_usec;

    if (!probes)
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
        {"last_checkpoint", json_incref(cluster->checkpoint_log->last) ?: json_null()},
        {"checkpoint_counts", checkpoint_log_counts(cluster->checkpoint_log)},
        {"total_delay_usec", field_count(cluster->checkpoint_log->delay_usec)},
        {"role", field_text(!log->control.changed_usec ? NULL
                            : log->control.is_standby  ? "standby"
                                                       : "primary")},
        {"replay_bytes",
         field_count_if(waits_are_sampled(cluster->waits) && log->redo_lsn,
                        cluster->waits->wal_lsn - MIN(cluster->waits->wal_lsn, log->redo_lsn))},
        {"waits", waits_status(cluster->waits)}, {"commits", commits_status(cluster)},
        {"stall", commits_running_stall(cluster)},
        {"sync_forecast_usec", sync_forecast(cluster, probes)},
        {"flushes_deferred",
         json_boolean(checkpointer->lease.advice.lease.flags & PACE_LEASE_DEFER_FLUSHES)},
        {"clean_ahead_usec", field_count(checkpointer->lease.advice.lease.clean_ahead_usec)},
        {"leases_granted", field_count(checkpointer->lease.grants)},
        {"leases_deferred", field_count(checkpointer->lease.waits)},
        {"backlog_bytes", field_count(sum.dirty_bytes + sum.unmapped_bytes)},
        {"dirty_bytes", field_count(sum.dirty_bytes)},
        {"dirty_bytes_basis", field_text(!probes          ? "upper_bound"
                                         : sum.incomplete ? "lower_bound"
                                                          : "exact")},
        {"unmapped_bytes", field_count_if(probes, sum.unmapped_bytes)},
        {"cgroup_dirty_threshold_bytes",
         field_count_if(cluster->cgroup_memory.threshold, cluster->cgroup_memory.threshold)},
        {"dirtiest_files",
         probes ? status_dirtiest_files(view, cluster, DIRTIEST_FILES) : json_null()},
        {"writeback_bytes", field_count_if(probes, sum.writeback_bytes)},
        {"drained_bytes", field_count(cluster->drain->drained_bytes)},
        {"writeback", signal_status(probes, SIGNAL_WRITEBACK, sum.writeback, NULL)},
        {"data_fsyncs",
         signal_status(probes, SIGNAL_DATA_FSYNCS, sum.data_fsyncs, &sum.data_histogram)},
        {"wal_flushes",
         signal_status(probes, SIGNAL_WAL_FLUSHES, sum.wal_flushes, &sum.wal_histogram)},
        {"devices", device_names(view->inventory, cluster)},
        {"directories", directories_of(cluster)});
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
    return OBJECT({"iops", field_rounded_if(true, fmax(0, device->load->wanted_iops))},
                  {"bytes_per_second",
                   field_rounded_if(true, fmax(0, device->load->wanted_bytes_per_second))});
}

static json_t *volume_names(const struct device *device)
{
    json_t *names = json_array();
    const struct volume *volume;

    LIST_FOREACH (volume, &device->volumes, link)
        json_array_insert_new(names, 0, field_text(volume->name));
    return names;
}

/* Fewer say little of how quick a read can be. */
#define TELLING_READS 1000

static json_t *device_status(const struct device *device)
{
    const struct traffic *traffic = device->traffic;
    const struct controller *controller = &device->pacer->controller;
    const struct knowledge *known = &controller->estimator.known;
    bool probed = device->probes, is_measured = knowledge_is_measured(known);
    struct histogram reads, writes;

    volumes_read_histograms(device->probes, &device->volumes, &reads, &writes);
    return OBJECT(
        {"name", field_text(device->name)}, {"volumes", volume_names(device)},
        {"capacity", capacity_status(controller_capacity(controller))},
        {"io_max", capacity_status(controller->quota.limit)},
        {"capacity_error", field_share_if(is_measured, capacity_error(known))},
        {"use", field_share_if(is_measured && probed, device->load->use)},
        {"demand", probed ? demand_status(device) : json_null()},
        {"overloaded", probed ? json_boolean(device_is_overloaded(device)) : json_null()},
        {"cache_bytes", field_count_if(known->cache_bytes > 0, known->cache_bytes)},
        {"standing_aside", json_boolean(controller->stands_aside)},
        {"capacity_at_least", capacity_status(controller->estimator.at_least)},
        {"pace_iops", field_rounded_if(true, controller_pace_rate(controller))},
        {"limit", field_text(limit_name(device->pacer->limit))},
        {"drain_mode", field_text(drain_mode_name(controller->mode))},
        {"drain_iops", field_rounded_if(true, traffic->drained.count_rate)},
        {"drain_bytes_per_second", field_rounded_if(true, traffic->drained.byte_rate)},
        {"reads", meter_status(traffic->reads, probed ? &reads : NULL)},
        {"writes", meter_status(traffic->writes, probed ? &writes : NULL)},
        {"unloaded_read_usec", field_rounded_if(traffic->reads.total.count >= TELLING_READS,
                                                controller->estimator.unloaded_read_usec)},
        {"in_flight", field_count(traffic->in_flight)},
        {"oldest_read_usec", field_count_if(probed, traffic->oldest_read_usec)},
        {"oldest_write_usec", field_count_if(probed, traffic->oldest_write_usec)});
}

static json_t *probes_status(const struct view *view)
{
    const struct probes *probes = view->inventory->probes;
    static const char *const proofs[] = {"missing", "untested", "proven"};
    json_t *signals = json_object();

    for (enum signal each = 0; each < SIGNALS; each++)
        json_object_set_new(signals, signal_name(each),
                            field_text(proofs[probes_proof(probes, each)]));
    return OBJECT(
        {"state", field_text(probes ? "on" : "off")},
        {"setting", field_text(probes_mode_name(view->inventory->config->daemon.settings.probes))},
        {"reason", field_text(view->probes_reason)}, {"signals", signals},
        {"flush_timer", field_text(probes_timer_name(probes))});
}

__attribute__((format(printf, 3, 4))) static void alert(json_t *alerts, const char *severity,
                                                        const char *format, ...)
{
    va_list list;

    va_start(list, format);
    CLEANUP(free_memory) char *message = text_format(format, list);
    va_end(list);
    json_array_append_new(
        alerts, OBJECT({"severity", field_text(severity)}, {"message", field_text(message)}));
}

static json_t *alerts_of(const struct view *view)
{
    const struct inventory *inventory = view->inventory;
    json_auto_t *errors = write_errors_messages(&inventory->stored->write_errors);
    json_auto_t *unsaved = stored_problems(inventory->stored);
    json_t *alerts = json_array(), *message;
    const struct volume *volume;
    size_t i;

    json_array_foreach (errors, i, message)
        alert(alerts, "critical", "%s", json_string_value(message));
    FOR_EACH_DEVICE (device, &inventory->devices) {
        FOR_EACH_WATCH_ON (watch, device) {
            if (watch->drain->error)
                alert(alerts, "warning", "cannot drain %s: %s", watch->dir.path,
                      strerror(-watch->drain->error));
            if (watch->drain->problem && !inventory->probes)
                alert(alerts, "warning", "%s", watch->drain->problem);
        }
        LIST_FOREACH (volume, &device->volumes, link)
            if (!volume->keeps_statistics)
                alert(alerts, "warning",
                      "%s keeps no statistics, so its queue cannot be seen; write 1 to "
                      "/sys/block/%s/queue/iostats, and restart ckptd",
                      volume->name, volume->name);
    }
    FOR_EACH_CLUSTER (cluster, &inventory->clusters) {
        const char *module = checkpointer_problem(cluster->checkpointer, cluster->checkpointer_pid);
        if (cluster->problem)
            alert(alerts, "warning", "cluster \"%s\": %s", cluster->name, cluster->problem);
        if (module)
            alert(alerts, "warning", "cluster \"%s\": %s", cluster->name, module);
    }
    if (inventory->problem)
        alert(alerts, "warning", "%s", inventory->problem);
    json_array_foreach (unsaved, i, message)
        alert(alerts, "warning", "%s", json_string_value(message));
    if (view->reload_error)
        alert(alerts, "warning", "the last reload failed: %s", view->reload_error);
    return alerts;
}

json_t *status_for_cluster(const struct view *view, const struct cluster *cluster)
{
    json_t *status = cluster_status(view, cluster), *devices = json_array();

    FOR_EACH_DEVICE (device, &view->inventory->devices)
        if (lies_on(cluster, device))
            json_array_append_new(devices, device_status(device));
    json_object_set_new(status, "devices", devices);
    return status;
}

json_t *status_of(const struct view *view)
{
    const struct inventory *inventory = view->inventory;
    json_t *clusters = json_array(), *devices = json_array();

    FOR_EACH_CLUSTER (cluster, &inventory->clusters)
        json_array_append_new(clusters, cluster_status(view, cluster));
    FOR_EACH_DEVICE (device, &inventory->devices)
        json_array_append_new(devices, device_status(device));
    return OBJECT({"protocol", field_count(API_PROTOCOL)}, {"version", field_text(CKPTD_VERSION)},
                  {"time_usec", field_count(calendar_usec())},
                  {"commit_latency_target_usec",
                   field_count(inventory->config->daemon.settings.commit_latency_target)},
                  {"probes", probes_status(view)}, {"clusters", clusters}, {"devices", devices},
                  {"alerts", alerts_of(view)}, {"pauses", pauses_list(inventory->stored->pauses)},
                  {"histogram_bounds_usec", histogram_bounds()});
}
