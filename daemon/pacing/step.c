#include "step.h"

#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "core/trace/trace.h"
#include "daemon/api/api_socket.h"
#include "daemon/host/log.h"
#include "daemon/inventory/cluster.h"
#include "daemon/inventory/watch.h"
#include "drain.h"
#include "reports.h"

/* So much may be claimed before the device has been seen to write it. */
#define MAX_UNSEEN_BYTES (UINT64_C(64) << 20)

/* Long enough to even out a burst of writeback, and the fall in the backlog that goes with it. */
#define DEMAND_SECONDS 10.0
#define USE_SECONDS    3.0

/* Of the device's time. The drain's own pace stays below this. */
#define OVERLOAD 0.97

void device_charge_claim(struct device *device, uint64_t requests, uint64_t bytes)
{
    bytes = MIN(bytes, MAX_UNSEEN_BYTES - device->unseen_bytes);
    device->unseen_bytes += bytes;
    controller_charge(&device->controller,
                      work_scattered(MIN(requests, bytes / BLOCK_BYTES), bytes));
}

static void measure_traffic(struct device *device, struct sample *sample)
{
    struct disk_counters fresh = volumes_measure(device->manager->probes, &device->volumes);

    sample->reads = fresh.reads;
    sample->writes = fresh.writes;
    sample->traffic = fresh.traffic;
    sample->served = fresh.served;
    sample->discards = fresh.discards;
    sample->is_located = device->manager->probes;
    sample->in_flight = device->in_flight = fresh.in_flight;
    device->unseen_bytes -= MIN(device->unseen_bytes, sample->writes.bytes);
    if (device->limited_disk) {
        struct work before = device->usage;
        device->usage = io_usage_read(device->usage_fd, device->limited_disk);
        sample->limited = work_since(device->usage, before);
    }

    struct work drained = sample->drained = device->drained_lately;
    device->drained_lately = (struct work){0};
    meter_add(&device->reads, sample->reads, sample->interval_usec);
    meter_add(&device->writes, sample->writes, sample->interval_usec);
    meter_add(&device->drained, (struct tally){drained.requests, drained.bytes, 0},
              sample->interval_usec);
}

static void measure_watch(struct watch *watch, struct sample *sample, uint64_t now)
{
    struct probes *probes = watch->device->manager->probes;
    const struct checkpointer *checkpointer = &watch->cluster->checkpointer;

    if (watch->dir.is_wal && probes && !cluster_is_quiet(watch->cluster, now)) {
        struct tally flushes = probes_read_watch(probes, watch->dir.id).flushes;
        sample->wal_flushes =
            tally_add(sample->wal_flushes, tally_since(flushes, watch->flushes_seen));
        watch->flushes_seen = flushes;
    }
    if (!watch_is_drained(watch))
        return;

    sample->writeback =
        work_add(sample->writeback, work_scattered((uint64_t)watch->writeback.count_rate,
                                                   (uint64_t)watch->writeback.byte_rate));
    sample->unmapped_cost += drain_unmapped_cost(watch);
    sample->deadline_usec =
        MIN(sample->deadline_usec, checkpointer_deadline_usec(checkpointer, now));
}

/* The probes do not see a flush of the device's cache either, but a commit would wait for that. */
static uint64_t vacant_usec(const struct device *device, uint64_t now)
{
    const struct manager *m = device->manager;
    const struct watch *watch;

    if (!m->probes || device->oldest_read_usec > 0 || device->oldest_write_usec > 0)
        return 0;
    LIST_FOREACH (watch, &m->watches, link)
        if (watch->device == device && watch->running_flush_usec > 0)
            return 0;
    return MAX(1, now - m->statistics_usec);
}

static struct claim claim_of(const struct watch *watch, uint64_t now)
{
    const struct checkpointer *checkpointer = &watch->cluster->checkpointer;
    const struct pace_report *report = &checkpointer->report;

    if (!watch_is_drained(watch) || now - checkpointer->reported_usec >= DEMAND_USEC ||
        report->file_device != watch->dir.id.device)
        return (struct claim){0};
    return (struct claim){checkpointer->advice.demand,
                          checkpointer_deadline_usec(checkpointer, now),
                          watch->cluster->id,
                          {report->file_device, report->file_inode}};
}

bool device_has_other_backlog(const struct device *device, struct file_id cluster)
{
    const struct watch *watch;
    double cost = 0;

    LIST_FOREACH (watch, &device->manager->watches, link)
        if (watch->device == device && watch_is_drained(watch) &&
            file_id_compare(watch->cluster->id, cluster) != 0)
            cost += work_cost(watch->dirty);
    return cost > controller_allowance(&device->controller);
}

static enum demand serve_first_claim(struct device *device, uint64_t interval_usec, uint64_t now)
{
    struct claim first = {0};
    const struct watch *watch;

    LIST_FOREACH (watch, &device->manager->watches, link) {
        struct claim claim = watch->device == device ? claim_of(watch, now) : (struct claim){0};
        if (claim_precedes(&claim, &first))
            first = claim;
    }
    arbiter_step(&device->arbiter, &device->backlog, &first,
                 first.demand != DEMAND_NONE && device_has_other_backlog(device, first.cluster),
                 interval_usec);
    return first.demand;
}

static void trace(struct device *device, const struct sample *sample)
{
    const struct controller *c = &device->controller;
    struct traced_step step = {
        calendar_usec(),        *sample,       c->charged, c->ceiling.bytes_per_second,
        c->latency_target_usec, c->quota.limit};

    if (!device->is_in_trace)
        api_trace(device->manager, trace_device(device->name, &c->estimator.known));
    device->is_in_trace = true;
    api_trace(device->manager, trace_step(device->name, &step));
}

static void note_for_tick(struct device *device, const struct sample *sample)
{
    device->lately.completed =
        tally_add(device->lately.completed, tally_add(sample->reads, sample->writes));
    device->lately.served += sample->served;
    device->lately.traffic = work_add(device->lately.traffic, sample->traffic);
    device->lately.frozen_usec =
        MAX(device->lately.frozen_usec, device->controller.congestion.stalled_usec);
}

/* With no cache to sort them, requests cost the same wherever they lie, and so do WAL's. */
static struct work as_served(const struct knowledge *known, struct work work, uint64_t requests)
{
    return known->small_request_bytes > 0 && !known->has_cache
               ? work_scattered(requests, work.bytes)
               : work;
}

static char *headline_as_text(struct estimate estimate)
{
    return estimate.cache_bytes > 0
               ? format_message("about %.0f requests a second behind a cache of %.0f kB",
                                estimate.iops, estimate.cache_bytes / 1024)
               : format_message("about %.0f requests a second", estimate.iops);
}

static void log_news(struct device *device, uint64_t interval_usec)
{
    struct change_detector *detector = &device->detector;
    struct estimate before = detector->told;

    if (!change_detector_observe(detector, &device->controller.estimator.known, interval_usec))
        return;
    CLEANUP(free_memory) char *now = headline_as_text(detector->told);
    CLEANUP(free_memory) char *then = headline_as_text(before);
    if (before.iops == 0)
        log_at(LOG_INFO, "%s takes %s", device->name, now);
    else
        log_at(LOG_NOTICE, "%s has changed: it takes %s, and took %s", device->name, now, then);
}

void device_tick(struct device *device, uint64_t interval_usec)
{
    const struct knowledge *known = &device->controller.estimator.known;
    uint64_t requests = requests_served(device->lately.completed.count, device->lately.served);
    struct work done = as_served(known, device->lately.traffic, requests);
    struct work all = work_add(done, as_served(known, device->dirty, device->dirty.requests));
    struct work old = as_served(known, device->ticked_dirty, device->ticked_dirty.requests);
    double seconds = seconds_of(interval_usec);
    double load = model_seconds(&known->model, all) - model_seconds(&known->model, old);

    smooth(&device->use, model_seconds(&known->model, done) / seconds, seconds, USE_SECONDS);
    smooth(&device->wanted.iops, ((double)all.requests - (double)old.requests) / seconds, seconds,
           DEMAND_SECONDS);
    smooth(&device->wanted.bytes_per_second, ((double)all.bytes - (double)old.bytes) / seconds,
           seconds, DEMAND_SECONDS);
    smooth(&device->wanted.load, knowledge_is_measured(known) ? load / seconds : 0, seconds,
           DEMAND_SECONDS);
    device->ticked_dirty = device->dirty;
    log_news(device, interval_usec);
    memset(&device->lately, 0, sizeof(device->lately));
}

bool device_is_overloaded(const struct device *device)
{
    double capacity = controller_capacity(&device->controller).iops;

    /* The limit alone may only mean that a deadline is near. */
    return device->manager->probes &&
           (device->wanted.load > OVERLOAD ||
            (device->limit == LIMIT_OVERLOAD && capacity > 0 && device->wanted.iops > capacity));
}

uint64_t device_step(struct device *device)
{
    const struct settings *settings = &device->manager->config.daemon.settings;
    const struct estimator *estimator = &device->controller.estimator;
    uint64_t now = now_usec();
    struct sample sample = {.interval_usec = now - device->stepped_usec,
                            .vacant_usec = vacant_usec(device, now),
                            .backlog = device->backlog.work,
                            .deadline_usec = NO_DEADLINE,
                            .flusher_is_near = device->manager->flusher_is_near};
    struct watch *watch;

    device->stepped_usec = now;
    measure_traffic(device, &sample);
    LIST_FOREACH (watch, &device->manager->watches, link)
        if (watch->device == device)
            measure_watch(watch, &sample, now);
    sample.demand = serve_first_claim(device, sample.interval_usec, now);

    device->controller.ceiling.bytes_per_second = settings->max_rate;
    device->controller.latency_target_usec = settings->commit_latency_target;
    if (api_is_traced(device->manager))
        trace(device, &sample);
    struct decision decision = controller_step(&device->controller, &sample);
    note_for_tick(device, &sample);
    if (decision.limit == LIMIT_FROZEN && device->limit != LIMIT_FROZEN)
        log_at(LOG_WARNING, "%s has completed no request for a second; the drain waits",
               device->name);
    device->limit = decision.limit;
    device->demand = sample.demand;
    if (device->stored_revision != estimator->revision)
        capacity_put(device->manager->store, device->identity, &estimator->known);
    device->stored_revision = estimator->revision;

    if (pool_is_idle(device->worker))
        drain_start(device, &decision, now);
    return decision.next_step_usec;
}
