#include "answer.h"

#include "activity.h"
#include "base/clock.h"
#include "checkpointer.h"
#include "core/trace/trace.h"
#include "drain.h"
#include "drain_state.h"
#include "traffic.h"

/* A report that names no filesystem is about the data directory's. */
static bool is_about(const struct watch *watch, const struct pace_report *report)
{
    return watch->dir.id.device == (report->file_device ?: watch->cluster->id.device);
}

/* The writes were made since the report before, and so where that one said. */
static void charge_writes(const struct cluster *cluster, const struct pace_report *report)
{
    FOR_EACH_WATCH_OF (watch, cluster)
        if (watch_is_drained(watch) && is_about(watch, &cluster->checkpointer->lease.report)) {
            traffic_charge_claim(watch->device, report->written_requests, report->written_bytes);
            return;
        }
}

/* Returns the device that the report is about, or NULL if nothing is drained there. */
static const struct device *gather(struct situation *situation, const struct cluster *cluster)
{
    const struct pace_report *report = &situation->report;
    const struct device *device = NULL;

    /* An offer to take over its flushes would only make the checkpointer report more often. */
    if (report->phase == PACE_PHASE_IDLE && cluster_is_quiet(cluster, situation->now_usec))
        return NULL;
    if (report->phase == PACE_PHASE_WRITE)
        situation->sync_forecast_seconds = drain_sync_forecast(cluster);
    FOR_EACH_WATCH_OF (watch, cluster) {
        const struct controller *c = &watch->device->pacer->controller;
        bool is_drained = watch_is_drained(watch) && !watch->drain->error;
        situation->is_mapped &=
            watch->dir.is_wal || (is_drained && watch->activity->unmapped_bytes == 0);
        situation->wal_is_exposed |=
            watch->dir.is_wal && !watch->has_write_error && controller_exposes_commits(c);
        if (!is_drained)
            continue;

        situation->sweeps_somewhere |= controller_sweeps_freely(c);
        situation->exposes_commits |= controller_exposes_commits(c);
        situation->has_uncached_device |= !c->stands_aside && !c->estimator.known.has_cache;
        if (is_about(watch, report)) {
            device = watch->device;
            situation->scan_is_behind |= drain_is_behind(watch, situation->now_usec);
        }
    }
    if (!device)
        return NULL;

    situation->controller = &device->pacer->controller;
    situation->file_backlog = backlog_of_file(&device->pacer->backlog, report_file(report));
    situation->has_busy_neighbour =
        report->question == PACE_ASK_SYNC && drain_has_other_backlog(device, cluster->id);
    situation->waits_its_turn = arbiter_serves_another(&device->pacer->arbiter, cluster->id);
    return device;
}

struct pace_lease answer_report(struct inventory *inventory, struct snapshot *snapshot,
                                struct cluster *cluster, const struct pace_report *report,
                                bool *is_urgent)
{
    const struct events *events = inventory->events;
    struct lease_state *state = &cluster->checkpointer->lease;
    enum demand old_demand = state->advice.demand;
    struct situation situation = {
        .report = *report,
        .now_usec = now_usec(),
        .policies = cluster->policies,
        .settings = inventory->config->daemon.settings.policy_settings,
        .fast_pacing = cluster->pace_fast_checkpoints,
        .is_mapped = probes_proof(inventory->probes, SIGNAL_DIRTY_PAGES) == PROOF_FIRED &&
                     !cluster->problem};

    if (report->written_bytes > 0)
        charge_writes(cluster, report);
    if (lease_needs_snapshot(state, report))
        snapshot_renew_for_fsync(snapshot, inventory);
    const struct device *device = gather(&situation, cluster);
    if (events->trace)
        events->trace(events->context,
                      trace_report(cluster->name, device ? device->name : NULL, &situation));

    struct pace_lease lease = lease_answer(state, &situation);
    if (state->advice.write_back_everything)
        drain_ask_for_everything(cluster);
    *is_urgent = state->advice.write_back_everything || state->advice.demand > old_demand;
    return lease;
}
