#include "adaptive.h"

#include "protocol/schedule.h"

#define WAIT_USEC (20 * USEC_PER_MSEC)

/* The forecast may be this far out. */
#define FORECAST_MARGIN 1.25

/* A pass that leaves more than this share of the one before is not worth repeating. */
#define SHRINKING        0.92
#define MIN_PASS_SECONDS 0.5

/* What is left then is more than is comfortable, so the cache is first given time to empty. */
#define SETTLE_USEC (150 * USEC_PER_MSEC)

/*
 * The checkpointer's writes are held while the sweep is this far behind. If it stays so, the
 * module's margin runs out, and PostgreSQL flushes as in stock. A write cache takes those flushes
 * better than an fsync, so there the sweep may be behind by only this share of the time that is
 * left.
 */
#define MAX_BACKLOG_SECONDS 15.0
#define MAX_BACKLOG_SHARE   0.15

static uint32_t write_target(const struct situation *situation)
{
    const struct pace_report *report = &situation->report;
    double budget_left = 1 - pace_share(report->budget_used);

    if (situation->sync_forecast_seconds == 0 || report->deadline_usec == 0)
        return 0;

    /* The deadline is by time or by WAL, whichever is nearer, and so is this. */
    double sync_share = situation->sync_forecast_seconds * FORECAST_MARGIN * budget_left /
                        seconds_of(report->deadline_usec);
    return schedule_share(fmax(MIN_WRITE_TARGET, LAST_WAIT - sync_share));
}

static bool is_far_behind(const struct situation *situation)
{
    const struct controller *c = situation->controller;
    double left =
        c->estimator.known.has_cache ? seconds_of(situation->report.deadline_usec) : INFINITY;

    return controller_knows_capacity(c) && controller_pass_seconds(c, c->backlog) >
                                               fmin(MAX_BACKLOG_SECONDS, MAX_BACKLOG_SHARE * left);
}

static void lease_write(const struct situation *situation, struct advice *advice)
{
    const struct controller *c = situation->controller;
    double bytes = controller_allowance(c) / 2 * PAGE_BYTES;
    bool must_wait = controller_is_full(c);

    if (advice->lease.flags & PACE_LEASE_DEFER_FLUSHES)
        must_wait |= c->flusher_is_near || c->flusher_is_due || is_far_behind(situation);
    else if (controller_knows_capacity(c) && !c->stands_aside &&
             !progress_has_fallen_behind(&c->progress))
        must_wait |= controller_is_in_debt(c);
    else
        bytes = INFINITY;

    if (ceiling_is_set(&c->ceiling))
        bytes = fmin(bytes, fmax((double)ceiling_room_bytes(&c->ceiling), PAGE_BYTES));
    if (must_wait)
        advise_wait(advice, WAIT_USEC);
    else if (isfinite(bytes))
        advice->lease.bytes = (uint64_t)bytes;
}

static void begin_pass(const struct situation *situation, struct pass *pass)
{
    double seconds = controller_pass_seconds(situation->controller, situation->file_backlog);
    double usec = fmin(fmax(MIN_PASS_SECONDS, seconds) * (double)USEC_PER_SEC, (double)INT64_MAX);

    *pass = (struct pass){.file = report_file(&situation->report),
                          .cost_to_beat = work_cost(situation->file_backlog) * SHRINKING,
                          .asked_usec = situation->now_usec,
                          .ends_usec = situation->now_usec + (uint64_t)usec};
}

/* A busy file is dirtied again behind the sweep, so its backlog has a floor. */
static bool is_still_shrinking(const struct situation *situation, struct pass *pass)
{
    uint64_t now = situation->now_usec;
    double rest = work_cost(situation->file_backlog);
    const struct controller *c = situation->controller;

    if (file_id_compare(pass->file, report_file(&situation->report)) != 0) {
        begin_pass(situation, pass);
        pass->first_cost = rest;
    }
    if (pass->was_last)
        return false;

    /* The backlog that it began with lacked the checkpointer's last writes. */
    if (pass->first_cost > 0 && rest > pass->first_cost)
        begin_pass(situation, pass);

    if (situation->waits_its_turn)
        pass->ends_usec += now - pass->asked_usec;
    pass->asked_usec = now;

    if (controller_is_in_debt(c) || controller_is_full(c)) {
        pass->cost_to_beat = INFINITY; /* a pass that was held up proves nothing */
    } else if (now >= pass->ends_usec && rest < pass->cost_to_beat) {
        begin_pass(situation, pass);
    } else if (now >= pass->ends_usec) {
        pass->ends_usec = now;
        pass->was_last = true;
    }
    return !pass->was_last;
}

static void lease_sync(const struct situation *situation, struct pass *pass, struct advice *advice)
{
    const struct pace_report *report = &situation->report;
    const struct controller *c = situation->controller;
    double rest = work_cost(situation->file_backlog);
    bool is_large = !c->stands_aside && rest > controller_allowance(c);

    /* The queue may be the neighbour's sweep, and last as long as that. So it keeps its claim. */
    bool is_crowded_out =
        rest > 0 && !is_large && situation->has_busy_neighbour && controller_is_full(c);

    if (situation->scan_is_behind || is_crowded_out ||
        (is_large && is_still_shrinking(situation, pass))) {
        advice->demand = report->is_spread ? DEMAND_SYNC : DEMAND_FAST_SYNC;
        advise_wait(advice, WAIT_USEC);
    } else if (is_large && situation->now_usec < pass->ends_usec + SETTLE_USEC) {
        advice->demand = DEMAND_PAUSE;
        advise_wait(advice, WAIT_USEC);
    } else if (rest > 0 && controller_is_full(c)) {
        advise_wait(advice, WAIT_USEC);
    } else if (!controller_is_full(c)) {
        advice->lease.flags |= PACE_LEASE_SMALL_FILES;
    }
}

void advise_adaptive(const struct situation *situation, struct policy_memory *memory,
                     struct advice *advice)
{
    const struct pace_report *report = &situation->report;

    if (situation->wal_is_exposed)
        advice->lease.flags |= PACE_LEASE_WAL_SEGMENTS;
    if (!situation->controller)
        return;
    if (situation->fast_pacing == FAST_PACING_AUTO && situation->exposes_commits)
        advice->lease.flags |= PACE_LEASE_BACKUP_CHECKPOINTS;

    /*
     * Overload is no exception: that is when unsorted flushes cost the most. The flag holds for the
     * whole cluster, so a device that needs no help must not take it from one that does.
     */
    if (situation->is_mapped &&
        (situation->controller->stands_aside ? situation->sweeps_somewhere
                                             : controller_sweeps_freely(situation->controller)))
        advice->lease.flags |= PACE_LEASE_DEFER_FLUSHES;

    if ((advice->lease.flags & PACE_LEASE_DEFER_FLUSHES) && !situation->has_uncached_device &&
        situation->controller->clean_ahead.writing_seconds > 0)
        advice->lease.clean_ahead_usec =
            (uint32_t)(situation->controller->clean_ahead.seconds * 1e6);

    /* Time that is saved on a guess, or that the drain cannot use, only crowds the writes. */
    if (report->phase == PACE_PHASE_WRITE && controller_knows_capacity(situation->controller) &&
        !progress_has_fallen_behind(&situation->controller->progress))
        advice->lease.write_target = write_target(situation);

    if (report->question == PACE_ASK_WRITE)
        lease_write(situation, advice);
    else if (report->question == PACE_ASK_SYNC)
        lease_sync(situation, &memory->pass, advice);
}
