#include "checkpointer.h"

#include <sys/param.h>

#include "clock.h"
#include "cluster.h"
#include "device.h"
#include "drain.h"
#include "root.h"
#include "survey.h"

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
static bool is_about(const struct root *root, const struct pace_report *report)
{
    return root->place.id.device == (report->file_device ?: root->cluster->id.device);
}

/* The writes were made since the report before, and so where that one said. */
static void charge_writes(struct cluster *cluster, const struct pace_report *report)
{
    const struct root *root;

    LIST_FOREACH (root, &cluster->manager->roots, link)
        if (root->cluster == cluster && root_is_drained(root) &&
            is_about(root, &cluster->checkpointer.report)) {
            device_charge_claim(root->device, report->written_requests, report->written_bytes);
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
    struct root *root;

    /* An offer to take over its flushes would only make the checkpointer report more often. */
    if (report->phase == PACE_PHASE_IDLE && cluster_is_quiet(cluster, now))
        return situation;
    if (report->phase == PACE_PHASE_WRITE)
        situation.sync_forecast_seconds = cluster_sync_forecast(cluster);
    LIST_FOREACH (root, &m->roots, link) {
        if (root->cluster != cluster || root->place.is_wal)
            continue;

        bool is_drained = root_is_drained(root) && !root->error;
        situation.is_mapped &= is_drained && root->blind.unmapped_bytes == 0;
        situation.sweeps_somewhere |=
            is_drained && controller_sweeps_freely(&root->device->controller);
        if (is_drained && is_about(root, report)) {
            situation.controller = &root->device->controller;
            situation.backlog = &root->device->backlog;
            situation.has_busy_neighbour = report->question == PACE_ASK_SYNC &&
                                           device_has_other_backlog(root->device, cluster->id);
            situation.waits_its_turn = turn_is_elsewhere(&root->device->turn, cluster->id);
            situation.blind_pass_is_behind |= drain_is_behind(root, now);
        }
    }
    return situation;
}

static void follow_advice(struct cluster *cluster, const struct advice *advice)
{
    struct root *root;

    if (advice->write_back_everything)
        LIST_FOREACH (root, &cluster->manager->roots, link)
            root->is_due_in_full |= root->cluster == cluster && !root->place.is_wal;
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
