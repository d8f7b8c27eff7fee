#include "status.h"

#include <string.h>
#include <sys/param.h>

#include "cleanup.h"
#include "clock.h"
#include "cluster.h"
#include "log.h"
#include "pace_socket.h"
#include "text.h"

#define DIRTIEST_FILES 5

/* Below this many a second, a recent mean is only the ghost of old traffic. */
#define RECENT_RATE 0.01

static json_t *text(const char *bytes)
{
    if (!bytes)
        return json_null();
    CLEANUP(free_memory) char *utf8 = text_as_utf8(bytes);
    return json_string(utf8);
}

static json_t *count(uint64_t value)
{
    return json_integer((json_int_t)value);
}

static json_t *count_if(bool known, uint64_t value)
{
    return known ? count(value) : json_null();
}

static json_t *rounded_if(bool known, double value)
{
    return known ? json_integer(llround(value)) : json_null();
}

/* An object from pairs of a key and a value, which it takes over. */
struct field {
    const char *key;
    json_t *value;
};

static json_t *object_from(const struct field *fields)
{
    json_t *object = json_object();
    for (; fields->key; fields++)
        json_object_set_new(object, fields->key, fields->value);
    return object;
}

#define OBJECT(...) object_from((const struct field[]){__VA_ARGS__, {NULL, NULL}})

static json_t *meter_status(struct meter meter)
{
    bool recent = meter.count_rate > RECENT_RATE;
    return OBJECT(
        {"count", count(meter.total.count)}, {"bytes", count(meter.total.bytes)},
        {"total_usec", count(meter.total.latency_usec)},
        {"per_second", rounded_if(true, meter.count_rate)},
        {"bytes_per_second", rounded_if(true, meter.byte_rate)},
        {"mean_usec", rounded_if(recent, recent ? meter.latency_rate / meter.count_rate : 0)});
}

static json_t *checkpoint_status(const struct checkpointer *checkpointer)
{
    static const char *const exemptions[PACE_EXEMPTIONS] = {NULL, "immediate", "margin", "duty"};
    const struct pace_report *report = &checkpointer->report;
    bool running = report->phase != PACE_PHASE_IDLE;
    uint64_t now = now_usec();

    if (!running && report->elapsed_usec == 0)
        return json_null();
    return OBJECT(
        {"paced", json_boolean(report->exemption == PACE_EXEMPT_NO)},
        {"exemption", text(exemptions[report->exemption])},
        {"progress", json_real((double)report->progress / PACE_WHOLE)},
        {"files_synced", count(report->files_synced)},
        {"elapsed_usec",
         count(report->elapsed_usec + (running ? now - checkpointer->reported_usec : 0))},
        {"deadline_usec", count_if(running, checkpointer_deadline_usec(checkpointer, now))},
        {"write_delay_usec", count(report->write_delay_usec)},
        {"sync_delay_usec", count(report->sync_delay_usec)});
}

static json_t *file_status(const struct root *root, const struct dirty_file *file)
{
    CLEANUP(free_memory) char *path = format_message("%s/%s", root->place.path, file->path);
    uint64_t end_chunk = file->chunks[file->chunk_count - 1].index + UINT64_C(1);

    return OBJECT({"path", text(path)}, {"dirty_bytes", count(file->work.bytes)},
                  {"from_offset", count(file->chunks[0].index * CHUNK_BYTES)},
                  {"to_offset", count(end_chunk * CHUNK_BYTES)});
}

static json_t *dirtiest_files(const struct cluster *cluster)
{
    struct manager *m = cluster->manager;
    const struct dirty_file *top[DIRTIEST_FILES + 1] = {NULL};
    json_t *files = json_array();

    for (size_t i = 0; i < m->dirty.file_count; i++) {
        const struct dirty_file *file = &m->dirty.files[i];
        const struct root *root = root_of_file(m, file);
        if (!root || root->cluster != cluster || file->work.bytes == 0)
            continue;

        size_t rank = DIRTIEST_FILES;
        for (; rank > 0 && (!top[rank - 1] || top[rank - 1]->work.bytes < file->work.bytes); rank--)
            top[rank] = top[rank - 1];
        top[rank] = file;
    }
    for (size_t i = 0; i < DIRTIEST_FILES && top[i]; i++)
        json_array_append_new(files, file_status(root_of_file(m, top[i]), top[i]));
    return files;
}

struct totals {
    uint64_t dirty_bytes, writeback_bytes, changed_bytes;
    bool incomplete;
    struct meter writeback, data_fsyncs, wal_flushes;
};

static struct totals totals_of(const struct cluster *cluster)
{
    struct totals sum = {0};
    const struct root *root;

    LIST_FOREACH (root, &cluster->manager->roots, link) {
        if (root->cluster != cluster)
            continue;
        struct meter *flushes = root->place.is_wal ? &sum.wal_flushes : &sum.data_fsyncs;
        *flushes = meter_sum(*flushes, root->flushes);
        sum.writeback = meter_sum(sum.writeback, root->writeback);
        sum.dirty_bytes += root->dirty_bytes;
        sum.writeback_bytes += root->writeback_bytes;
        sum.changed_bytes += root->blind.changed_bytes;
        sum.incomplete |= root->blind.unknown_since_usec != 0;
    }
    return sum;
}

static json_t *device_names(const struct cluster *cluster)
{
    json_t *names = json_array();
    const struct device *device;
    const struct root *root;

    LIST_FOREACH (device, &cluster->manager->devices, link)
        LIST_FOREACH (root, &cluster->manager->roots, link)
            if (root->cluster == cluster && root->device == device) {
                json_array_append_new(names, text(device->name));
                break;
            }
    return names;
}

static json_t *signal_status(const struct manager *m, enum signal signal, struct meter meter)
{
    return m->proofs[signal] == PROOF_MISSING ? json_null() : meter_status(meter);
}

static json_t *cluster_status(const struct cluster *cluster)
{
    static const char *const phases[PACE_PHASES] = {"idle", "write", "sync"};
    const struct manager *m = cluster->manager;
    const struct checkpointer *checkpointer = &cluster->checkpointer;
    bool attached = checkpointer_is_attached(checkpointer);
    struct totals sum = totals_of(cluster);

    if (!m->probes) {
        uint64_t everything = system_dirty_bytes();
        sum.dirty_bytes = MIN(sum.changed_bytes, everything);
    }
    return OBJECT(
        {"name", text(cluster->name)}, {"data_directory", text(cluster->data_directory)},
        {"policy", text(policies_as_text(cluster->policies).text)},
        {"module", text(attached ? "attached" : "absent")},
        {"phase", text(attached ? phases[checkpointer->report.phase] : "unknown")},
        {"checkpoint", checkpoint_status(checkpointer)},
        {"sync_forecast_usec", rounded_if(m->probes, cluster_sync_forecast(cluster) * 1e6)},
        {"flushes_deferred",
         json_boolean(checkpointer->advice.lease.flags & PACE_LEASE_DEFER_FLUSHES)},
        {"leases_granted", count(checkpointer->grants)},
        {"leases_deferred", count(checkpointer->waits)}, {"dirty_bytes", count(sum.dirty_bytes)},
        {"dirty_bytes_basis", text(!m->probes       ? "upper_bound"
                                   : sum.incomplete ? "lower_bound"
                                                    : "exact")},
        {"dirtiest_files", m->probes ? dirtiest_files(cluster) : json_null()},
        {"writeback_bytes", count_if(m->probes, sum.writeback_bytes)},
        {"drained_bytes", count(cluster->drained_bytes)},
        {"writeback", signal_status(m, SIGNAL_WRITEBACK, sum.writeback)},
        {"data_fsyncs", signal_status(m, SIGNAL_DATA_FSYNCS, sum.data_fsyncs)},
        {"wal_flushes", signal_status(m, SIGNAL_WAL_FLUSHES, sum.wal_flushes)},
        {"devices", device_names(cluster)});
}

static json_t *capacity_status(struct capacity capacity)
{
    if (capacity.iops == 0 && capacity.bytes_per_second == 0)
        return json_null();
    return OBJECT(
        {"iops", rounded_if(capacity.iops > 0, capacity.iops)},
        {"bytes_per_second", rounded_if(capacity.bytes_per_second > 0, capacity.bytes_per_second)});
}

static json_t *device_status(const struct device *device)
{
    static const char *const limits[LIMITS] = {"none",     "pace",     "queue",
                                               "max_rate", "overload", "frozen"};
    const struct controller *controller = &device->controller;
    const struct knowledge *known = &controller->estimator.known;
    bool probed = device->manager->probes;

    return OBJECT({"name", text(device->name)},
                  {"capacity", capacity_status(knowledge_capacity(known))},
                  {"cache_bytes", count_if(known->cache_bytes > 0, known->cache_bytes)},
                  {"standing_aside", json_boolean(controller->stands_aside)},
                  {"capacity_at_least", capacity_status(controller->estimator.at_least)},
                  {"pace_iops", rounded_if(true, controller_pace_rate(controller))},
                  {"limit", text(limits[device->limit])},
                  {"drain_iops", rounded_if(true, device->drained.count_rate)},
                  {"drain_bytes_per_second", rounded_if(true, device->drained.byte_rate)},
                  {"reads", meter_status(device->reads)}, {"writes", meter_status(device->writes)},
                  {"in_flight", count(device->counters.in_flight)},
                  {"oldest_read_usec", count_if(probed, device->oldest_read_usec)},
                  {"oldest_write_usec", count_if(probed, device->oldest_write_usec)});
}

static json_t *probes_status(const struct manager *m)
{
    static const char *const proofs[] = {"missing", "untested", "proven"};
    json_t *signals = json_object();

    for (enum signal each = 0; each < SIGNALS; each++)
        json_object_set_new(signals, signal_name(each), text(proofs[m->proofs[each]]));
    return OBJECT({"state", text(m->probes ? "on" : "off")}, {"reason", text(m->probes_reason)},
                  {"signals", signals});
}

/* Takes over the message. */
static void alert(json_t *alerts, const char *severity, char *message)
{
    json_array_append_new(alerts, OBJECT({"severity", text(severity)}, {"message", text(message)}));
    free(message);
}

static json_t *alerts_of(const struct manager *m)
{
    json_t *alerts = json_array();
    const struct cluster *cluster;
    const struct device *device;
    const struct root *root;

    for (size_t i = 0; i < m->halt_count; i++)
        alert(alerts, "critical", format_message("%s", m->halts[i].message));
    LIST_FOREACH (root, &m->roots, link)
        if (root->error)
            alert(alerts, "warning",
                  format_message("cannot drain %s: %s", root->place.path, strerror(-root->error)));
    LIST_FOREACH (device, &m->devices, link)
        if (!device->keeps_statistics)
            alert(alerts, "warning",
                  format_message("%s keeps no statistics, so its queue cannot be "
                                 "seen; write 1 to /sys/block/%s/queue/iostats, and restart ckptd",
                                 device->name, device->name));
    TAILQ_FOREACH (cluster, &m->clusters, link)
        if (cluster->problem)
            alert(alerts, "warning",
                  format_message("cluster \"%s\": %s", cluster->name, cluster->problem));
    if (m->discovery_problem)
        alert(alerts, "warning", format_message("%s", m->discovery_problem));
    if (store_problem(m->store))
        alert(alerts, "warning", format_message("%s", store_problem(m->store)));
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
    return OBJECT({"protocol", count(STATUS_PROTOCOL)}, {"version", text(CKPTD_VERSION)},
                  {"probes", probes_status(m)}, {"clusters", clusters}, {"devices", devices},
                  {"alerts", alerts_of(m)});
}
