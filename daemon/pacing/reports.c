#include "reports.h"

#include <sys/param.h>

#include "base/clock.h"
#include "daemon/inventory/cluster.h"
#include "daemon/inventory/watch.h"
#include "drain.h"
#include "snapshot.h"
#include "step.h"

/* The deadline of a checkpointer that has been silent for so long no longer presses on others. */
#define SILENCE_USEC (60 * USEC_PER_SEC)

bool checkpointer_is_attached(const struct checkpointer *checkpointer)
{
    return checkpointer->report.magic == PACE_MAGIC;
}

bool checkpointer_writes_directly(const struct checkpointer *checkpointer)
{
    return checkpointer->report.exemption == PACE_EXEMPT_DIRECT_IO;
}

const char *checkpointer_phase(const struct checkpointer *checkpointer)
{
    static const char *const phases[PACE_PHASES] = {"idle", "write", "sync"};

    return checkpointer_is_attached(checkpointer) ? phases[checkpointer->report.phase] : "unknown";
}

uint64_t checkpointer_deadline_usec(const struct checkpointer *checkpointer, uint64_t now)
{
    uint64_t deadline = checkpointer->report.deadline_usec;

    if (checkpointer->report.phase == PACE_PHASE_IDLE ||
        now - checkpointer->reported_usec > SILENCE_USEC)
        return NO_DEADLINE;
    return deadline - MIN(deadline, now - checkpointer->reported_usec);
}

/* A report that names no filesystem is about the data directory's. */
static bool is_about(const struct watch *watch, const struct pace_report *report)
{
    return watch->dir.id.device == (report->file_device ?: watch->cluster->id.device);
}

/* The writes were made since the report before, and so where that one said. */
static void charge_writes(struct cluster *cluster, const struct pace_report *report)
{
    const struct watch *watch;

    LIST_FOREACH (watch, &cluster->manager->watches, link)
        if (watch->cluster == cluster && watch_is_drained(watch) &&
            is_about(watch, &cluster->checkpointer.report)) {
            device_charge_claim(watch->device, report->written_requests, report->written_bytes);
            return;
        }
}

static struct situation situation_of(struct cluster *cluster, const struct pace_report *report,
                                     uint64_t now)
{
    struct manager *m = cluster->manager;
    struct situation situation = {.report = report,
                                  .now_usec = now,
                                  .settings = &m->config.daemon.settings.policy_settings,
                                  .memory = &cluster->checkpointer.memory,
                                  .paces_fast_checkpoints = cluster->pace_fast_checkpoints,
                                  .is_mapped = m->proofs[SIGNAL_DIRTY_PAGES] == PROOF_FIRED &&
                                               !cluster->problem};
    struct watch *watch;

    /* An offer to take over its flushes would only make the checkpointer report more often. */
    if (report->phase == PACE_PHASE_IDLE && cluster_is_quiet(cluster, now))
        return situation;
    if (report->phase == PACE_PHASE_WRITE)
        situation.sync_forecast_seconds = cluster_sync_forecast(cluster);
    LIST_FOREACH (watch, &m->watches, link) {
        if (watch->cluster != cluster || watch->dir.is_wal)
            continue;

        bool is_drained = watch_is_drained(watch) && !watch->error;
        situation.is_mapped &= is_drained && watch->blind.unmapped_bytes == 0;
        situation.sweeps_somewhere |=
            is_drained && controller_sweeps_freely(&watch->device->controller);
        if (is_drained && is_about(watch, report)) {
            situation.controller = &watch->device->controller;
            situation.backlog = &watch->device->backlog;
            situation.has_busy_neighbour = report->question == PACE_ASK_SYNC &&
                                           device_has_other_backlog(watch->device, cluster->id);
            situation.waits_its_turn = arbiter_serves_another(&watch->device->arbiter, cluster->id);
            situation.scan_is_behind |= drain_is_behind(watch, now);
        }
    }
    return situation;
}

static void follow_advice(struct cluster *cluster, const struct advice *advice)
{
    struct watch *watch;

    if (advice->write_back_everything)
        LIST_FOREACH (watch, &cluster->manager->watches, link)
            watch->is_due_in_full |= watch->cluster == cluster && !watch->dir.is_wal;
    if (advice->write_back_everything || advice->demand > cluster->checkpointer.advice.demand)
        manager_step_soon(cluster->manager);
}

struct pace_lease checkpointer_answer(struct cluster *cluster, const struct pace_report *report)
{
    struct checkpointer *checkpointer = &cluster->checkpointer;
    uint64_t now = now_usec();

    if (report->written_bytes > 0)
        charge_writes(cluster, report);
    if (report->question == PACE_ASK_SYNC && checkpointer->advice.demand == DEMAND_NONE)
        survey_for_fsync(cluster->manager);

    struct situation situation = situation_of(cluster, report, now);
    struct advice advice = policies_advise(
        report->exemption == PACE_EXEMPT_DIRECT_IO ? 0 : cluster->policies, &situation);
    follow_advice(cluster, &advice);
    checkpointer->report = *report;
    checkpointer->reported_usec = now;
    checkpointer->advice = advice;
    if (report->question != PACE_ASK_NOTHING)
        (*(advice.lease.bytes ? &checkpointer->grants : &checkpointer->waits))++;

    advice.lease.magic = PACE_MAGIC;
    advice.lease.version = PACE_VERSION;
    advice.lease.sequence = report->sequence;
    return advice.lease;
}
