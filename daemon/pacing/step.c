#include "step.h"

#include <sys/param.h>

#include "activity.h"
#include "base/clock.h"
#include "checkpointer.h"
#include "core/trace/trace.h"
#include "daemon/host/log.h"
#include "daemon/state/capacity.h"
#include "drain.h"
#include "traffic.h"

static uint64_t vacant_usec(const struct snapshot *snapshot, const struct device *device,
                            uint64_t now)
{
    if (!device->probes || device->traffic->oldest_read_usec > 0 ||
        device->traffic->oldest_write_usec > 0)
        return 0;
    return MAX(1, now - snapshot->counted_usec);
}

static void add_watch(struct step *step, struct watch *watch, uint64_t now)
{
    const struct lease_state *lease = &watch->cluster->checkpointer->lease;
    const struct meter *writeback = &watch->activity->writeback;
    struct sample *sample = &step->sample;

    if (watch->dir.is_wal && watch->device->probes && !cluster_is_quiet(watch->cluster, now))
        sample->wal_flushes = tally_add(sample->wal_flushes, activity_take_flushes(watch));
    if (!watch_is_drained(watch))
        return;

    sample->writeback = work_add(sample->writeback, work_scattered((uint64_t)writeback->count_rate,
                                                                   (uint64_t)writeback->byte_rate));
    sample->dirty_room_bytes =
        MIN(sample->dirty_room_bytes, dirty_room_bytes(watch->cluster->cgroup_memory));
    sample->unmapped_cost += drain_unmapped_cost(watch);
    sample->deadline_usec = MIN(sample->deadline_usec, lease_deadline_usec(lease, now));

    struct claim claim = lease_claim(lease, watch->cluster->id, now);
    if (claim.file.device == watch->dir.id.device && claim_precedes(&claim, &step->claim))
        step->claim = claim;
}

static struct step gather(const struct settings *settings, const struct snapshot *snapshot,
                          struct device *device, uint64_t now)
{
    struct step step = {.sample = traffic_sample(device, now),
                        .max_bytes_per_second = settings->max_rate,
                        .latency_target_usec = settings->commit_latency_target,
                        .quota = device->io_limit.writes};

    step.sample.vacant_usec = vacant_usec(snapshot, device, now);
    step.sample.backlog = device->pacer->backlog.work;
    step.sample.deadline_usec = NO_DEADLINE;
    step.sample.expiring = device->pacer->backlog.expiring;
    step.sample.expiry_usec = device->probes ? snapshot->flusher.expiry_usec : NO_DEADLINE;
    step.sample.expires_in_usec =
        backlog_expires_in_usec(&device->pacer->backlog, step.sample.expiry_usec);
    step.sample.flusher_period_usec = snapshot->flusher.period_usec;
    step.sample.dirty_room_bytes = dirty_room_bytes(snapshot->flusher.machine);
    FOR_EACH_WATCH_ON (watch, device)
        add_watch(&step, watch, now);
    step.sample.flusher_is_near = step.sample.dirty_room_bytes == 0;
    step.others_have_backlog =
        step.claim.demand != DEMAND_NONE && drain_has_other_backlog(device, step.claim.cluster);
    return step;
}

static void trace(const struct events *events, const struct device *device, const struct step *step,
                  uint64_t now)
{
    const struct controller *c = &device->pacer->controller;

    if (events->trace &&
        (device->pacer->steps == 0 || events->trace_began_usec >= now - step->sample.interval_usec))
        events->trace(events->context, trace_device(device->name, &c->estimator.known));
    if (events->trace)
        events->trace(
            events->context,
            trace_step(device->name, &(struct traced_step){calendar_usec(), *step, c->charged}));
}

uint64_t step_device(struct inventory *inventory, const struct snapshot *snapshot,
                     struct device *device)
{
    struct pacer *pacer = device->pacer;
    const struct estimator *estimator = &pacer->controller.estimator;
    uint64_t now = now_usec(), revision = estimator->revision;
    bool was_frozen = pacer->limit == LIMIT_FROZEN;

    struct step step = gather(&inventory->config->daemon.settings, snapshot, device, now);
    trace(inventory->events, device, &step, now);
    struct decision decision = pacer_step(pacer, &step);

    traffic_note_frozen(device->traffic, pacer->controller.congestion.stalled_usec);
    if (decision.limit == LIMIT_FROZEN && !was_frozen)
        log_at(LOG_WARNING, "%s has completed no request for a second; the drain waits",
               device->name);
    if (estimator->revision != revision)
        capacity_put(inventory->stored->capacity, device->identity, &estimator->known);
    drain_start(inventory, device, decision, now);
    return decision.next_step_usec;
}
