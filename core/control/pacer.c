#include "pacer.h"

#include <sys/param.h>

/* Where nothing is drained, a snapshot only serves `status`. */
#define STANDING_ASIDE_USEC (2 * USEC_PER_SEC)

/* Temporary files are written one request at a time, and so at less than the pace. */
#define TEMPORARY_MARGIN 2.0

void pacer_init(struct pacer *pacer, const struct knowledge *known)
{
    *pacer = (struct pacer){0};
    controller_init(&pacer->controller);
    if (knowledge_is_measured(known))
        controller_restore(&pacer->controller, known);
}

struct decision pacer_step(struct pacer *pacer, const struct step *step)
{
    struct controller *controller = &pacer->controller;
    struct sample sample = step->sample;

    sample.demand = pacer->demand = step->claim.demand;
    arbiter_step(&pacer->arbiter, &pacer->backlog, &step->claim, step->others_have_backlog,
                 sample.interval_usec);
    controller->ceiling.bytes_per_second = step->max_bytes_per_second;
    controller->quota.limit = step->quota;
    controller->latency_target_usec = step->latency_target_usec;

    struct decision decision = controller_step(controller, &sample);
    pacer->backlog.expiring_age_usec =
        controller_expiring_age_usec(controller, controller_sync_forecast(controller));

    /* The lead is for all of them, so it does not shrink while they are being written. */
    if (!pacer->backlog.has_expiring_temporary)
        pacer->backlog.temporary_age_usec = controller_expiring_age_usec(
            controller,
            TEMPORARY_MARGIN * controller_pass_seconds(controller, pacer->backlog.temporary));
    pacer->backlog.takes_only_expiring = controller->flusher_is_due && sample.demand == DEMAND_NONE;
    pacer->limit = decision.limit;
    pacer->steps++;
    return decision;
}

uint64_t pacer_snapshot_usec(const struct pacer *pacer, bool is_for_fsync)
{
    const struct controller *c = &pacer->controller;

    if (c->stands_aside)
        return STANDING_ASIDE_USEC;
    return is_for_fsync
               ? FRESH_SNAPSHOT_USEC
               : backlog_snapshot_usec(&pacer->backlog, pacer->demand, controller_pace_rate(c));
}

bool pacer_take(struct pacer *pacer, struct decision *decision, double max_cost,
                struct dirty_range *range)
{
    double cost = fmin(decision->drain_cost, max_cost);

    if (cost <= 0 || decision->drain_bytes == 0 ||
        !backlog_take(&pacer->backlog, cost, decision->drain_bytes, range))
        return false;
    decision->drain_cost -= work_cost(range->work);
    decision->drain_bytes -= MIN(decision->drain_bytes, range->work.bytes);
    return true;
}
