/*
 * A checkpoint stalls commits when its fsync hands the device more than it can take at once. So
 * the controller keeps the kernel's backlog near what the device can take at once, its allowance,
 * and gets it there without a queue forming in front of WAL flushes. Each step weighs three things.
 *
 * The appetite is what the backlog calls for. It is proportional to the excess over the allowance,
 * so a small backlog is left alone, to be overwritten or to merge.
 *
 * The pace is what the device has been seen to take. It doubles until the device first pushes
 * back, and from then on rises in steps of the observed capacity and is cut when requests keep
 * waiting. A cut leaves the device idle for a while, and that is what empties its write cache.
 * The pace yields to the deadline: the backlog is always written before the kernel would dump it.
 *
 * The window caps the requests in flight at what the device completes within the latency target.
 * It needs no model, so it still protects commits when the pace is wrong.
 */
#include "controller.h"

#include <math.h>

/* The most that the drain's own requests may make a commit wait. Users notice 50 ms. */
#define TARGET_SECONDS 0.024

/* Requests count as waiting from half the target, so the pace is cut before the window closes. */
#define WAITING_USEC (TARGET_SECONDS / 2 * 1e6)

/* Even the slowest device gets a queue, or its capacity would never show. */
#define MIN_WINDOW 3.0

/* The kernel splits what is larger than about a megabyte into several requests. */
#define MAX_REQUEST_COST 10.0

/* Any device takes this much at once without harm; a fast one takes ALLOWANCE_SECONDS' worth. */
#define MIN_ALLOWANCE     32.0
#define ALLOWANCE_SECONDS 0.05

/* The excess is written over this time. Shorter sorts less; longer leaves more for the fsync. */
#define DRAIN_SECONDS 0.5

/* Half of the 30 s after which the kernel writes a whole file at once. */
#define MAX_AGE_SECONDS 15.0

/* Over this time, one burst from the background writer stays below CONGESTED. */
#define PRESSURE_SECONDS 0.25
#define CONGESTED        0.4

/* A single spinning disk takes this. */
#define INITIAL_PACE 100.0

/* However long the congestion lasts, the pace recovers from no less than these. */
#define MIN_PACE       10.0
#define MIN_PACE_SHARE 0.1

/* A cut needs time to take effect before the next is judged. */
#define CUT_FACTOR 0.7
#define CUT_USEC   (500 * USEC_PER_MSEC)

/* Before the capacity is known, congestion is borne for this long, so that it can be measured. */
#define LEARNING_USEC (800 * USEC_PER_MSEC)

/* Growth a second: in doublings while the capacity is unknown, then as shares of it. */
#define DOUBLINGS             2.0
#define GROWTH_BELOW_CAPACITY 0.10
#define GROWTH_ABOVE_CAPACITY 0.03

/* A device that calmly takes this many times its capacity has become another device. */
#define OUTGROWN_FACTOR 2.0

/* After this long without congestion, checkpointers are not slowed at all. */
#define CALM_USEC (60 * USEC_PER_SEC)

#define FROZEN_USEC USEC_PER_SEC

/* A busy drain works in steps well below the latency target. A slow one need not wake so often. */
#define BUSY_STEP_USEC (8 * USEC_PER_MSEC)
#define IDLE_STEP_USEC (100 * USEC_PER_MSEC)
#define BUSY_RATE      20.0

/* A lease is short, so that congestion reaches the checkpointer soon. */
#define LEASE_USEC (100 * USEC_PER_MSEC)
#define WAIT_USEC  (10 * USEC_PER_MSEC)

/* The ceiling forgives a burst that it had no say in, but never one slice of the drain's. */
#define MIN_BYTE_DEBT 4194304.0

void controller_init(struct controller *controller)
{
    *controller = (struct controller){.pace = INITIAL_PACE,
                                      .calm_usec = CALM_USEC,
                                      .since_cut_usec = CUT_USEC,
                                      .request_cost = 1};
    estimator_init(&controller->estimator);
}

static double capacity(const struct controller *c)
{
    return capacity_cost_rate(c->estimator.capacity);
}

static double allowance(const struct controller *c)
{
    double rate = capacity(c) > 0 ? capacity(c) : capacity_cost_rate(c->estimator.at_least);
    return fmax(MIN_ALLOWANCE, rate * ALLOWANCE_SECONDS);
}

static void observe(struct controller *c, const struct sample *sample, double seconds)
{
    struct tally io = tally_add(sample->reads, sample->writes);

    estimator_observe(&c->estimator, sample);
    smooth(&c->charged_rate, c->charged / seconds, seconds, PRESSURE_SECONDS);
    smooth(&c->completed_rate, (double)io.count / seconds, seconds, PRESSURE_SECONDS);
    if (io.count > 0)
        smooth(
            &c->request_cost,
            fmin(MAX_REQUEST_COST, work_cost((struct work){io.count, io.bytes}) / (double)io.count),
            seconds, PRESSURE_SECONDS);
    c->charged = 0;

    /* A frozen device completes nothing, and so reports no latency. */
    c->stalled_usec = sample->in_flight && !io.count ? c->stalled_usec + sample->interval_usec : 0;

    /* A slow flush on an idle device is the CPU's doing, and a slower pace would not help it. */
    double delay_usec = fmax(tally_mean_usec(sample->reads), tally_mean_usec(sample->writes));
    if (sample->in_flight > 1)
        delay_usec = fmax(delay_usec, tally_mean_usec(sample->wal_flushes));
    if (c->stalled_usec > sample->interval_usec)
        delay_usec = (double)c->stalled_usec;

    bool waiting = delay_usec > WAITING_USEC + c->estimator.unloaded_usec;
    smooth(&c->pressure, waiting, seconds, PRESSURE_SECONDS);
    bool congested = c->pressure > CONGESTED;
    c->congested_usec = congested ? c->congested_usec + sample->interval_usec : 0;
    c->calm_usec = congested ? 0 : c->calm_usec + sample->interval_usec;
    c->since_cut_usec += sample->interval_usec;
}

static void adjust_pace(struct controller *c, double seconds)
{
    double known = capacity(c);

    if (c->congested_usec > 0) {
        if (c->since_cut_usec >= CUT_USEC && (known > 0 || c->congested_usec >= LEARNING_USEC)) {
            /* If the congestion is somebody else's, what was sent says nothing about the device. */
            double sent = fmax(c->charged_rate, known / 2);
            c->pace =
                fmax(fmax(MIN_PACE, known * MIN_PACE_SHARE), fmin(c->pace, sent) * CUT_FACTOR);
            c->since_cut_usec = 0;
        }
    } else if (c->pace_was_binding && known == 0) {
        c->pace *= exp2(DOUBLINGS * seconds);
    } else if (c->pace_was_binding) {
        c->pace +=
            known * seconds * (c->pace < known ? GROWTH_BELOW_CAPACITY : GROWTH_ABOVE_CAPACITY);
        if (c->charged_rate > known * OUTGROWN_FACTOR && c->calm_usec > 10 * CUT_USEC)
            c->estimator.capacity = (struct capacity){0};
    }
}

/* The rate that writes the backlog before the kernel does, and well before the deadline. */
static double deadline_rate(const struct sample *sample)
{
    double seconds = fmin(MAX_AGE_SECONDS, seconds_of(sample->deadline_usec) / 2);
    return work_cost(sample->backlog) / fmax(seconds, DRAIN_SECONDS);
}

static double wanted_rate(const struct controller *c, const struct sample *sample)
{
    double excess = fmax(0, work_cost(sample->backlog) - allowance(c) / 2) + sample->unmapped_cost;
    double rate = fmax(excess / DRAIN_SECONDS, deadline_rate(sample));

    /* More than the pace, so that the pace is found binding, and grows. */
    return sample->sync_is_waiting ? fmax(rate, 2 * c->pace) : rate;
}

/* The cost that can be added to the device's queue. */
static double room(const struct controller *c, const struct sample *sample)
{
    /* While requests queue, what completes is the capacity for this very traffic. */
    double rate = fmax(c->completed_rate * c->request_cost, c->congested_usec ? 0 : capacity(c));
    return fmax(MIN_WINDOW, rate * TARGET_SECONDS) - sample->in_flight * c->request_cost;
}

/* A bucket holds two steps' worth, so that an idle spell does not save up a burst. */
static void refill(double *bucket, double rate, double seconds, double at_least)
{
    *bucket = fmin(*bucket + rate * seconds, fmax(at_least, 2 * rate * seconds));
}

static bool at_ceiling(const struct controller *c)
{
    return c->max_bytes_per_second > 0 && c->byte_credit <= 0;
}

struct decision controller_step(struct controller *c, const struct sample *sample)
{
    /* A longer gap means that the daemon was stopped. That earns it no credit. */
    double seconds = fmax(seconds_of(sample->interval_usec), 1e-6);
    double earned_seconds = fmin(seconds, seconds_of(2 * IDLE_STEP_USEC));

    observe(c, sample, seconds);
    adjust_pace(c, earned_seconds);

    double wanted = wanted_rate(c, sample), due = deadline_rate(sample);
    refill(&c->appetite, wanted, earned_seconds, 1);
    refill(&c->credit, fmax(c->pace, due), earned_seconds, 1);
    refill(&c->byte_credit, (double)c->max_bytes_per_second, earned_seconds, 0);

    struct decision decision = {
        .drain_cost = fmax(0, fmin(fmin(c->appetite, c->credit), room(c, sample))),
        .drain_bytes = c->max_bytes_per_second ? (uint64_t)fmax(0, c->byte_credit) : UINT64_MAX,
        .next_step_usec = wanted > BUSY_RATE ? BUSY_STEP_USEC : IDLE_STEP_USEC,
    };
    if (wanted == 0 || at_ceiling(c) || c->stalled_usec >= FROZEN_USEC)
        decision.drain_cost = 0;

    if (c->stalled_usec >= FROZEN_USEC)
        decision.limit = LIMIT_FROZEN;
    else if (wanted > 0 && at_ceiling(c))
        decision.limit = LIMIT_MAX_RATE;
    else if (due > c->pace && c->calm_usec < CALM_USEC)
        decision.limit = LIMIT_OVERLOAD;
    else if (wanted > 0 && c->congested_usec > 0)
        decision.limit = LIMIT_QUEUE;
    else if (wanted > c->pace)
        decision.limit = LIMIT_PACE;

    /* A pace that is not being used has proved nothing, and must not grow. */
    c->pace_was_binding = wanted > c->pace && c->charged_rate > c->pace / 2;
    return decision;
}

void controller_charge(struct controller *c, struct work work)
{
    /* One large write must not block the device's other work for long after it has completed. */
    double max_debt = fmax(2 * allowance(c), c->pace * DRAIN_SECONDS), cost = work_cost(work);

    c->charged += cost;
    c->credit = fmax(c->credit - cost, -max_debt);
    c->appetite = fmax(c->appetite - cost, -allowance(c));
    if (c->max_bytes_per_second > 0)
        c->byte_credit = fmax(c->byte_credit - (double)work.bytes,
                              -fmax(MIN_BYTE_DEBT, (double)c->max_bytes_per_second));
}

struct lease lease_unlimited(void)
{
    return (struct lease){.bytes = UINT64_MAX, .usec = LEASE_USEC};
}

struct lease lease_wait(void)
{
    return (struct lease){.usec = WAIT_USEC};
}

/* A checkpointer may overdraw the bucket. The drain may not, so it is the one that gives way. */
static bool must_wait(struct controller *c)
{
    if (at_ceiling(c) || c->congested_usec > 0)
        return true;
    if (c->calm_usec >= CALM_USEC || c->credit > -allowance(c))
        return false;
    c->pace_was_binding = true;
    return true;
}

struct lease controller_lease_write(struct controller *c)
{
    if (must_wait(c))
        return lease_wait();

    double bytes = allowance(c) / 2 * PAGE_BYTES;
    if (c->max_bytes_per_second > 0)
        bytes = fmin(bytes, fmax(c->byte_credit, PAGE_BYTES));
    return (struct lease){.bytes = (uint64_t)bytes, .usec = LEASE_USEC};
}

struct lease controller_lease_sync(struct controller *c, struct work rest)
{
    if (work_cost(rest) > allowance(c) || (rest.requests > 0 && must_wait(c)))
        return lease_wait();
    controller_charge(c, rest);
    return lease_unlimited();
}
