#include "fast_device.h"

/* A device needs no help if even a full queue passes in 2 ms. */
#define AMPLE_IOPS (QUEUE_REQUESTS / 0.002)

/* One that is not measured must have taken a burst that fast, and calmly this much for a while. */
#define PROVEN_IOPS 1500.0
#define PROOF_USEC  (5 * USEC_PER_SEC)

#define TREND_SECONDS 3.0

/* The random pages that would take a typical disk as long. */
static double scattered_equivalent(struct work work)
{
    struct model typical = model_prior();
    return model_seconds(&typical, work) / model_seconds(&typical, work_scattered(1, PAGE_BYTES));
}

void fast_device_observe(struct fast_device *fast_device, const struct sample *sample,
                         const struct congestion *congestion, double seconds)
{
    bool is_proving = fast_device->proof_usec < PROOF_USEC;

    smooth(&fast_device->recent_rate, scattered_equivalent(sample->traffic) / seconds, seconds,
           TREND_SECONDS);
    if (congestion->congested_usec > 0 || congestion_has_hurt(congestion) ||
        (is_proving && fast_device->recent_rate < PROVEN_IOPS)) {
        fast_device->proof_usec = 0;
    } else if (is_proving) {
        fast_device->proof_usec += sample->interval_usec;
        fast_device->proven_rate = fast_device->recent_rate;
    }
}

double fast_device_harmless_cost(const struct fast_device *fast_device,
                                 const struct estimator *estimator, struct work backlog)
{
    const struct knowledge *known = &estimator->known;

    if (knowledge_is_measured(known)) {
        double page_seconds = model_seconds(&known->model, work_scattered(1, PAGE_BYTES));
        return page_seconds < 1 / AMPLE_IOPS ? INFINITY : 0;
    }
    if (fast_device->proof_usec < PROOF_USEC || estimator->burst_iops < AMPLE_IOPS)
        return 0;
    return fast_device->proven_rate * seconds_of(PROOF_USEC) * (work_cost(backlog) + 1) /
           (scattered_equivalent(backlog) + 1);
}
