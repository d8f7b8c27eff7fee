#include "ease.h"

/* A device needs no help if it is measured at the first, or calmly takes the second for a while. */
#define AMPLE_IOPS  10000.0
#define PROVEN_IOPS 1500.0
#define PROOF_USEC  (5 * USEC_PER_SEC)

#define TREND_SECONDS 3.0

/* The random pages that would take a typical disk as long. */
static double scattered_equivalent(struct work work)
{
    struct model typical = model_prior();
    return model_seconds(&typical, work) / model_seconds(&typical, work_scattered(1, PAGE_BYTES));
}

void ease_observe(struct ease *ease, const struct sample *sample,
                  const struct congestion *congestion, double seconds)
{
    bool is_proving = ease->proof_usec < PROOF_USEC;

    smooth(&ease->recent_rate, scattered_equivalent(sample->traffic) / seconds, seconds,
           TREND_SECONDS);
    if (congestion->congested_usec > 0 || congestion_has_hurt(congestion) ||
        (is_proving && ease->recent_rate < PROVEN_IOPS)) {
        ease->proof_usec = 0;
    } else if (is_proving) {
        ease->proof_usec += sample->interval_usec;
        ease->proven_rate = ease->recent_rate;
    }
}

double ease_harmless_cost(const struct ease *ease, const struct estimator *estimator,
                          struct work backlog)
{
    const struct knowledge *known = &estimator->known;

    if (knowledge_is_measured(known)) {
        double page_seconds = model_seconds(&known->model, work_scattered(1, PAGE_BYTES));
        return page_seconds < 1 / AMPLE_IOPS ? INFINITY : 0;
    }
    if (ease->proof_usec < PROOF_USEC || estimator->burst_iops < AMPLE_IOPS / 2)
        return 0;
    return ease->proven_rate * seconds_of(PROOF_USEC) * (work_cost(backlog) + 1) /
           (scattered_equivalent(backlog) + 1);
}
