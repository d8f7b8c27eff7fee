#include "pace_control.h"

#include <sys/param.h>

/* About what a small array takes. From less, a backlog builds up and then floods the cache. */
#define INITIAL_PACE 6.0

/* The least pace, and the one that shows the model to be stale. */
#define MIN_PACE      0.3
#define OUTGROWN_PACE 3.0

/* A cut needs time to take effect before the next is judged. */
#define CUT_FACTOR 0.92
#define CUT_USEC   (1000 * USEC_PER_MSEC)

/* Before the capacity is known, congestion is borne for this long, so that it can be measured. */
#define LEARNING_USEC (800 * USEC_PER_MSEC)

/*
 * If it never is, the pace is still cut, and for a while grows by only so many doublings. That cut
 * is a guess, and is not worth meeting the flusher for.
 */
#define WARY_USEC   (60 * USEC_PER_SEC)
#define WARY_GROWTH 0.02

/* Doublings a second: with no model, back towards the safe pace, and beyond it. */
#define UNKNOWN_GROWTH  0.5
#define RECOVERY_GROWTH 0.15
#define PROBING_GROWTH  0.002
#define MAX_GROWTH      0.6

void pace_init(struct pace *pace)
{
    *pace = (struct pace){.share = INITIAL_PACE, .since_cut_usec = WARY_USEC};
}

void pace_reset(struct pace *pace)
{
    pace->share = SAFE_PACE;
    pace->since_cut_usec = 0;
}

void pace_rescale(struct pace *pace, double factor)
{
    pace->share = fmax(MIN_PACE, fmin(pace->share * factor, SAFE_PACE));
}

void pace_observe(struct pace *pace, const struct congestion *congestion, uint64_t usec)
{
    pace->since_cut_usec += usec;
    if (congestion->congested_usec > 0)
        pace->borne_usec += usec;
    else
        pace->borne_usec -= MIN(pace->borne_usec, usec / 10);
}

static void cut(struct pace *pace, bool has_hurt, bool is_measured, double used)
{
    /* If the drain was not using its pace, the congestion is somebody else's. */
    if (pace->since_cut_usec < CUT_USEC || used < pace->share / 10)
        return;
    if (!is_measured && !has_hurt && pace->borne_usec < LEARNING_USEC)
        return;
    pace->share = fmax(MIN_PACE, (is_measured ? pace->share : used) * CUT_FACTOR);
    pace->since_cut_usec = pace->borne_usec = 0;
}

static double growth(const struct pace *pace, bool is_measured)
{
    double ratio = pace->share / SAFE_PACE;

    if (!is_measured)
        return pace->since_cut_usec < WARY_USEC && !pace->is_pressed ? WARY_GROWTH : UNKNOWN_GROWTH;
    return ratio < 1 ? PROBING_GROWTH + RECOVERY_GROWTH * (1 - ratio)
                     : fmin(MAX_GROWTH, PROBING_GROWTH * pow(ratio, 6));
}

void pace_adjust(struct pace *pace, const struct congestion *congestion, bool is_measured,
                 double used, double seconds_of_growth)
{
    if (congestion->congested_usec > 0 || congestion_has_hurt(congestion))
        cut(pace, congestion_has_hurt(congestion), is_measured, used);
    else if (pace->was_binding && congestion->yield_usec == 0)
        pace->share *= exp2(growth(pace, is_measured) * seconds_of_growth);
}

bool pace_is_outgrown(const struct pace *pace)
{
    return pace->share > OUTGROWN_PACE;
}
