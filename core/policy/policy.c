/* The table of policies, and those that were proposed on pgsql-hackers. */
#include "policy.h"

#include <sys/param.h>

#include "adaptive.h"

/* A lease is short, so that congestion reaches the checkpointer soon. */
#define LEASE_USEC (100 * USEC_PER_MSEC)

#define MAX_RATIO_SLEEP_USEC (10 * USEC_PER_SEC)
#define SPREAD_NAP_USEC      (100 * USEC_PER_MSEC)

/* The ramp lags by RAMP_MARGIN of the budget at first, and by nothing from RAMP_PROGRESS on. */
#define RAMP_NAP_USEC (200 * USEC_PER_MSEC)
#define RAMP_MARGIN   0.1
#define RAMP_PROGRESS 0.3

/* Nothing may wait after an fsync, so the pause is served before the next one. */
static void pause_after_fsync(const struct pace_report *report, struct advice *advice,
                              uint64_t usec)
{
    advice->lease.flags &= (uint16_t)~PACE_LEASE_SMALL_FILES;
    if (report->question == PACE_ASK_SYNC && report->files_synced > 0 &&
        report->since_fsync_usec < usec)
        advise_wait(advice, usec - report->since_fsync_usec);
}

/* Mitsumasa Kondo's. */
static void advise_fsync_ratio(const struct situation *situation, struct policy_memory *memory,
                               struct advice *advice)
{
    const struct policy_settings *settings = &situation->settings;
    uint64_t took = situation->report.fsync_usec;
    uint64_t sleep = (uint64_t)fmin((double)took * settings->fsync_ratio, MAX_RATIO_SLEEP_USEC);

    pause_after_fsync(&situation->report, advice,
                      took > settings->fsync_ratio_threshold_usec ? sleep : 0);
}

/* Mitsumasa Kondo's. */
static void advise_write_ramp(const struct situation *situation, struct policy_memory *memory,
                              struct advice *advice)
{
    const struct pace_report *report = &situation->report;
    double progress = pace_share(report->progress), left = 1 - progress / RAMP_PROGRESS;

    if (report->phase != PACE_PHASE_WRITE || left <= 0)
        return;
    advice->lease.nap_usec = RAMP_NAP_USEC;
    if (report->question == PACE_ASK_WRITE &&
        pace_share(report->budget_used) <
            progress * pace_share(report->completion_target) + RAMP_MARGIN * left)
        advise_wait(advice, RAMP_NAP_USEC);
}

/* Heikki Linnakangas's. The fsyncs are due at even steps through what the writes leave. */
static void advise_fsync_spread(const struct situation *situation, struct policy_memory *memory,
                                struct advice *advice)
{
    const struct pace_report *report = &situation->report;
    double synced =
        (double)report->files_synced / MAX(report->files_expected, report->files_synced + 1);
    double target = pace_share(report->completion_target);
    bool is_ahead = pace_share(report->budget_used) < target + (1 - target) * synced;

    pause_after_fsync(report, advice, is_ahead ? SPREAD_NAP_USEC : 0);
}

/* Greg Smith's. */
static void advise_fsync_pause(const struct situation *situation, struct policy_memory *memory,
                               struct advice *advice)
{
    pause_after_fsync(&situation->report, advice, situation->settings.fsync_pause_usec);
}

/* Robert Haas's. */
static void advise_early_writeback(const struct situation *situation, struct policy_memory *memory,
                                   struct advice *advice)
{
    advice->write_back_everything =
        situation->report.phase == PACE_PHASE_WRITE && !memory->has_begun;
}

static const struct {
    const char *name;
    advisor *advise;
} policies[POLICIES] = {
    [POLICY_ADAPTIVE] = {"adaptive", advise_adaptive},
    [POLICY_FSYNC_RATIO] = {"fsync-ratio", advise_fsync_ratio},
    [POLICY_WRITE_RAMP] = {"write-ramp", advise_write_ramp},
    [POLICY_FSYNC_SPREAD] = {"fsync-spread", advise_fsync_spread},
    [POLICY_FSYNC_PAUSE] = {"fsync-pause", advise_fsync_pause},
    [POLICY_EARLY_WRITEBACK] = {"early-writeback", advise_early_writeback},
};

const char *policy_name(enum policy policy)
{
    return policies[policy].name;
}

struct advice policies_advise(const struct situation *situation, struct policy_memory *memory)
{
    const struct pace_report *report = &situation->report;
    unsigned set = report->exemption == PACE_EXEMPT_DIRECT_IO ? 0 : situation->policies;
    struct advice advice = {.lease = {.bytes = UINT64_MAX, .usec = LEASE_USEC}};

    /* One checkpoint can follow another with no idle report between them. */
    if (report->phase == PACE_PHASE_IDLE || report->elapsed_usec < memory->elapsed_usec)
        *memory = (struct policy_memory){0};
    if (set && situation->fast_pacing == FAST_PACING_YES)
        advice.lease.flags |= PACE_LEASE_FAST_CHECKPOINTS | PACE_LEASE_BACKUP_CHECKPOINTS;

    for (enum policy policy = 0; policy < POLICIES; policy++)
        if (policy_is_in(set, policy))
            policies[policy].advise(situation, memory, &advice);
    memory->has_begun = report->phase != PACE_PHASE_IDLE;
    memory->elapsed_usec = report->elapsed_usec;
    return advice;
}
