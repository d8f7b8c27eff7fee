/*
 * A checkpoint stalls commits when its fsync hands the device more than it can take at once. So
 * the controller keeps the kernel's backlog near what the device can take at once, its allowance,
 * and gets it there without a queue forming in front of WAL flushes. Each step weighs three things.
 *
 * The appetite is what the backlog calls for. It is proportional to the excess over the allowance,
 * so a small backlog is left alone, to be overwritten or to merge.
 *
 * The pace is a share of the device's time, by the model. Everybody's traffic is paid from it, and
 * the drain gets the rest, so a write cache stays nearly empty. If pages are dirtied faster than
 * that, the backlog grows, the sweep gets denser and so cheaper, and a balance is found.
 *
 * The window caps the cost in flight, and shrinks as soon as requests take longer. It needs no
 * model, so it protects commits on a device with no cache, and whenever the model is wrong.
 *
 * The deadline lifts the pace only for a sweep so dense that a full cache still has room for WAL,
 * and never lifts the window. What the drain cannot write in time is left to PostgreSQL's fsync.
 */
#include "controller.h"

#include <sys/param.h>

/* The wait that the drain aims to cause, and in a hurry, as shares of the latency target. */
#define GENTLE_QUEUE  0.04
#define HURRIED_QUEUE 0.16

/* Even the slowest device gets a queue, or its capacity would never show. */
#define MIN_WINDOW     4.0
#define INITIAL_WINDOW 32.0
#define AMPLE_WINDOW   48.0
#define MAX_WINDOW     2048.0

/* Steps are timed to fill this much of it, so that it is the pace that binds if it can. */
#define WINDOW_SHARE 0.75

/* The window doubles in about this time, and can halve in one step. */
#define WINDOW_SECONDS 0.2

/* Any device takes this much at once without harm. */
#define MIN_ALLOWANCE 32.0

/* Below this, a busy file would never be small enough for its fsync under a tight quota. */
#define MIN_QUOTA_ALLOWANCE 8.0

/* The part of a write cache that an fsync may fill. WAL needs the rest while that drains. */
#define CACHE_SHARE 0.25

/* The excess is written over this time. Shorter sorts less; longer leaves more for the fsync. */
#define DRAIN_SECONDS 1.0

/* Half of the 30 s after which the kernel writes a whole file at once. */
#define MAX_AGE_SECONDS 15.0

#define RECENT_SECONDS 0.25
#define TREND_SECONDS  3.0
#define USUAL_SECONDS  10.0

/* A bulk change writes WAL this many times faster than usual, and at least so fast. */
#define SURGE_FACTOR           3.0
#define SURGE_BYTES_PER_SECOND 16e6

/* The pace that leaves room for error, the least, and the one that shows the model to be stale. */
#define SAFE_PACE     0.9
#define MIN_PACE      0.3
#define OUTGROWN_PACE 3.0

/* A cut needs time to take effect before the next is judged. */
#define CUT_FACTOR 0.92
#define CUT_USEC   (1000 * USEC_PER_MSEC)

/* Before the capacity is known, congestion is borne for this long, so that it can be measured. */
#define LEARNING_USEC (800 * USEC_PER_MSEC)

/* If it never is, the pace is still cut, and for a while grows by only so many doublings. */
#define WARY_USEC   (60 * USEC_PER_SEC)
#define WARY_GROWTH 0.02

/* Doublings of the pace a second: with no model, back towards the safe pace, and beyond it. */
#define UNKNOWN_GROWTH  1.5
#define RECOVERY_GROWTH 0.15
#define PROBING_GROWTH  0.002
#define HURRY_FACTOR    10.0
#define MAX_GROWTH      6.0

/* A full cache does commits no harm while it frees this many times what WAL needs. */
#define HARMLESS_FACTOR 2.0

/* A hot file takes up to this many times one pass to converge. */
#define MAX_PASSES 4.0

#define MIN_DEBT_SECONDS 2.0

/* Each step costs CPU, so they are as far apart as the window allows. */
#define MIN_STEP_SECONDS  0.004
#define FULL_STEP_SECONDS 0.016
#define BUSY_STEP_SECONDS 0.05
#define IDLE_STEP_SECONDS 0.1

static const struct model *model(const struct controller *c)
{
    return &c->estimator.known.model;
}

static bool is_measured(const struct controller *c)
{
    return knowledge_is_measured(&c->estimator.known);
}

bool controller_knows_capacity(const struct controller *c)
{
    return is_measured(c) || quota_is_set(&c->quota);
}

static double lower_known(double a, double b)
{
    return a > 0 && b > 0 ? fmin(a, b) : fmax(a, b);
}

struct capacity controller_capacity(const struct controller *c)
{
    struct capacity learned = knowledge_capacity(&c->estimator.known), limit = c->quota.limit;

    return (struct capacity){lower_known(learned.iops, limit.iops),
                             lower_known(learned.bytes_per_second, limit.bytes_per_second)};
}

/* What the drain is about to write. */
static struct work pattern(const struct controller *c)
{
    return c->backlog.requests ? c->backlog : work_scattered(1, PAGE_BYTES);
}

static void price_pages(struct controller *c)
{
    c->seconds_per_cost = model_seconds(model(c), pattern(c)) / work_cost(pattern(c));
}

void controller_init(struct controller *c)
{
    *c = (struct controller){.latency_target_usec = DEFAULT_LATENCY_TARGET_USEC,
                             .pace = 1,
                             .window = INITIAL_WINDOW,
                             .since_cut_usec = WARY_USEC};
    estimator_init(&c->estimator);
    price_pages(c);
}

void controller_restore(struct controller *c, const struct knowledge *known)
{
    c->estimator.known = *known;
    c->pace = SAFE_PACE;
    price_pages(c);
}

static double page_cost(void)
{
    return work_cost((struct work){.requests = 1, .bytes = PAGE_BYTES});
}

double controller_allowance(const struct controller *c)
{
    double room = (double)c->estimator.known.cache_bytes * CACHE_SHARE;
    double passes = quota_cost_in(&c->quota, pattern(c), seconds_of(c->latency_target_usec));

    return fmin(fmax(fmax(MIN_ALLOWANCE, c->window), room / PAGE_BYTES * page_cost()),
                fmax(MIN_QUOTA_ALLOWANCE, passes));
}

double controller_pace_rate(const struct controller *c)
{
    return c->pace / c->seconds_per_cost;
}

/* The share of the device's time that others leave for the drain. */
static double spare(const struct controller *c)
{
    return fmax(c->pace / 10, c->pace - fmax(0, c->load - c->charged_load));
}

double controller_pass_seconds(const struct controller *c, struct work work)
{
    double seconds =
        fmax(model_seconds(model(c), work) / spare(c), quota_pass_seconds(&c->quota, work));

    return fmax(seconds, ceiling_pass_seconds(&c->ceiling, work.bytes));
}

/* Each pass leaves what was dirtied meanwhile, so the passes form a geometric series. */
double controller_sync_forecast(const struct controller *c)
{
    double limited = quota_pass_seconds(&c->quota, pattern(c)) / work_cost(pattern(c));
    double redirtied = fmax(0, c->inflow_rate) * fmax(c->seconds_per_cost / spare(c), limited);

    if (c->stands_aside || work_cost(c->backlog) <= controller_allowance(c))
        return 0;
    return controller_pass_seconds(c, c->backlog) / fmax(1 - redirtied, 1 / MAX_PASSES);
}

static double quota_room(const struct controller *c)
{
    return quota_cost_in(&c->quota, pattern(c), c->quota.credit);
}

/* A surge of WAL needs the cache, and its pages are cheaper once they are all there. */
static bool stands_back(const struct controller *c)
{
    return !c->flusher_is_near &&
           c->stream_rate > fmax(SURGE_BYTES_PER_SECOND, SURGE_FACTOR * c->usual_stream_rate);
}

bool controller_sweeps_freely(const struct controller *c)
{
    return !c->stands_aside && !stands_back(c) && !ceiling_is_set(&c->ceiling) &&
           !congestion_is_frozen(&c->congestion) && !progress_has_fallen_behind(&c->progress);
}

bool controller_is_in_debt(const struct controller *c)
{
    double allowance = controller_allowance(c);

    return (is_measured(c) && c->credit < -allowance / 4 * c->seconds_per_cost) ||
           quota_room(c) < -allowance;
}

bool controller_is_full(const struct controller *c)
{
    return ceiling_is_reached(&c->ceiling) || c->congestion.congested_usec > 0;
}

/* Returns the seconds of work that are to be paid from the pace. */
static double observe_load(struct controller *c, const struct sample *sample, double seconds)
{
    double own = model_seconds(model(c), c->charged), cost = work_cost(c->charged);

    /* Without probes WAL looks scattered, and without a model nothing can be priced. */
    double all =
        is_measured(c) && sample->is_located ? model_seconds(model(c), sample->traffic) : own;

    if (cost > 0) {
        smooth(&c->seconds_per_cost, own / cost, seconds, RECENT_SECONDS);
        smooth(&c->bytes_per_cost, (double)c->charged.bytes / cost, seconds, RECENT_SECONDS);
    }

    /* Reads in sequence are streamed too, but WAL can be no more than what was written. */
    uint64_t written = MIN(sample->traffic.streamed_bytes, sample->writes.bytes);
    double streamed = (double)(written - MIN(written, c->charged.bytes));
    smooth(&c->stream_rate, streamed / seconds, seconds, RECENT_SECONDS);
    smooth(&c->usual_stream_rate, streamed / seconds, seconds, USUAL_SECONDS);
    smooth(&c->charged_rate, cost / seconds, seconds, RECENT_SECONDS);
    smooth(&c->charged_load, own / seconds, seconds, TREND_SECONDS);
    smooth(&c->load, all / seconds, seconds, TREND_SECONDS);
    smooth(&c->inflow_rate, (work_cost(sample->backlog) - work_cost(c->backlog) + cost) / seconds,
           seconds, TREND_SECONDS);
    c->charged = (struct work){0};
    c->backlog = sample->backlog;
    c->flusher_is_near = sample->flusher_is_near;
    return all;
}

/*
 * Reads that are always in flight would keep the window shut for good, so they are left out of it.
 * A pile-up above them still counts, as do all while they wait too long: the drain then gives way.
 */
static void observe_reads(struct controller *c, const struct sample *sample, double seconds)
{
    double depth = seconds_of(sample->reads.latency_usec) / seconds; /* by Little's law */

    smooth(&c->standing_reads, depth, seconds, TREND_SECONDS);
    c->standing_reads =
        fmin(c->standing_reads, c->congestion.congested_usec > 0 ? 0 : sample->in_flight);
}

/* Congestion never raises the rate at which the drain writes, whatever it teaches. */
static void adopt_measurement(struct controller *c, const struct model *old, bool was_measured)
{
    double change = model_seconds(model(c), pattern(c)) / model_seconds(old, pattern(c));

    c->seconds_per_cost *= change;
    c->charged_load *= change;
    c->load *= change;
    c->pace = was_measured ? fmax(MIN_PACE, fmin(c->pace * change, SAFE_PACE)) : SAFE_PACE;
    c->credit = -c->estimator.fill.seconds;
    if (!was_measured)
        c->since_cut_usec = 0;
}

static void cut_pace(struct controller *c)
{
    /* If the drain was not using its pace, the congestion is somebody else's. */
    if (c->since_cut_usec < CUT_USEC || c->charged_rate < controller_pace_rate(c) / 10)
        return;

    if (is_measured(c))
        c->pace = fmax(MIN_PACE, c->pace * CUT_FACTOR);
    else if (c->borne_usec >= LEARNING_USEC || congestion_has_hurt(&c->congestion))
        c->pace = fmax(MIN_PACE, c->charged_rate * c->seconds_per_cost * CUT_FACTOR);
    else
        return;
    c->since_cut_usec = c->borne_usec = 0;
}

static double pace_growth(const struct controller *c)
{
    if (!is_measured(c))
        return c->since_cut_usec < WARY_USEC ? WARY_GROWTH : UNKNOWN_GROWTH;
    if (c->pace < SAFE_PACE)
        return PROBING_GROWTH + RECOVERY_GROWTH * (1 - c->pace / SAFE_PACE);
    return PROBING_GROWTH * pow(c->pace / SAFE_PACE, 6);
}

static void adjust_pace(struct controller *c, bool hurries, double seconds)
{
    if (c->congestion.congested_usec > 0 || congestion_has_hurt(&c->congestion))
        cut_pace(c);
    else if (c->pace_was_binding && c->congestion.yield_usec == 0)
        c->pace *= exp2(fmin(MAX_GROWTH, pace_growth(c) * (hurries ? HURRY_FACTOR : 1)) * seconds);

    if (is_measured(c) && c->pace > OUTGROWN_PACE) {
        double rate = controller_pace_rate(c);
        estimator_forget(&c->estimator);
        price_pages(c);
        c->pace = rate * c->seconds_per_cost;
        c->credit = c->load = c->charged_load = 0;
    }
}

static void adjust_window(struct controller *c, bool hurries, double seconds)
{
    double aim = (double)c->latency_target_usec * (hurries ? HURRIED_QUEUE : GENTLE_QUEUE);
    double queueing = c->congestion.queueing_usec;

    if (queueing > aim)
        c->window *= fmax(0.5, sqrt(aim / queueing));
    else if (c->window_was_binding)
        c->window *= exp2(seconds / WINDOW_SECONDS * (1 - queueing / aim));
    c->window = fmin(MAX_WINDOW, fmax(MIN_WINDOW, c->window));
}

static double harmless_backlog(const struct controller *c)
{
    if (ceiling_is_set(&c->ceiling) || quota_is_set(&c->quota) || c->congestion.congested_usec > 0)
        return 0;
    return fast_device_harmless_cost(&c->fast_device, &c->estimator, c->backlog);
}

static void observe_progress(struct controller *c, const struct sample *sample, double harmless)
{
    double excess = work_cost(sample->backlog) - fmax(controller_allowance(c), harmless);
    double load = is_measured(c) ? model_seconds(model(c), sample->writeback) : 0;

    /* A drain that stands back by choice has not shown that it cannot keep up afterwards. */
    if (!stands_back(c))
        progress_observe(&c->progress, sample, excess,
                         fmax(load, quota_pass_seconds(&c->quota, sample->writeback)));
}

static double wanted_rate(const struct controller *c, const struct sample *sample, double harmless)
{
    double backlog = work_cost(sample->backlog);
    double excess =
        fmax(0, backlog - fmax(controller_allowance(c) / 2, harmless)) + sample->unmapped_cost;
    double horizon = fmin(MAX_AGE_SECONDS, seconds_of(sample->deadline_usec) / 2);
    double seconds = DRAIN_SECONDS * fmin(1, fmax(0.25, c->window / AMPLE_WINDOW));
    double rate = fmax(excess / seconds, backlog / fmax(horizon, DRAIN_SECONDS));

    /* More than the pace, so that the pace is found binding, and grows. */
    if (sample->demand >= DEMAND_SYNC)
        return fmax(rate, 2 * controller_pace_rate(c));

    return c->stands_aside || sample->demand == DEMAND_PAUSE || stands_back(c) ? 0 : rate;
}

/* A debt is work that the device has yet to do, so it can be no more than its cache holds. */
static double max_debt(const struct controller *c)
{
    struct work full = work_scattered(c->estimator.known.cache_bytes / PAGE_BYTES, 0);
    return is_measured(c) ? fmax(MIN_DEBT_SECONDS, model_seconds(model(c), full))
                          : c->pace * DRAIN_SECONDS;
}

/* Is the sweep so dense that even a full cache frees bytes much faster than WAL needs them? */
static bool leaves_room_for_wal(const struct controller *c)
{
    return is_measured(c) && c->bytes_per_cost / c->seconds_per_cost >
                                 HARMLESS_FACTOR * fmax(c->stream_rate, c->usual_stream_rate);
}

static uint64_t next_step_usec(const struct controller *c, double wanted, double queued,
                               bool is_unpaced)
{
    double rate = fmin(wanted, controller_pace_rate(c) * (is_unpaced ? 2 : 1));
    double seconds =
        wanted > 0 ? fmin(BUSY_STEP_SECONDS, WINDOW_SHARE * c->window / rate) : IDLE_STEP_SECONDS;

    if (wanted > 0 && quota_is_set(&c->quota))
        seconds = fmin(seconds, FULL_STEP_SECONDS);

    /* A queue has to be watched closely, to be measured and to be kept from running dry. */
    if (queued > 1 || congestion_looms(&c->congestion))
        seconds = fmin(seconds, c->stands_aside ? BUSY_STEP_SECONDS : 2 * MIN_STEP_SECONDS);
    if (congestion_is_frozen(&c->congestion))
        seconds = IDLE_STEP_SECONDS;
    return (uint64_t)(fmax(MIN_STEP_SECONDS, seconds) * (double)USEC_PER_SEC);
}

const char *limit_name(enum limit limit)
{
    static const char *const names[LIMITS] = {"none",     "pace",     "queue", "io_max",
                                              "max_rate", "overload", "frozen"};
    return names[limit];
}

static enum limit limit_of(const struct controller *c, double wanted, bool is_late)
{
    if (congestion_is_frozen(&c->congestion))
        return LIMIT_FROZEN;
    if (wanted > 0 && ceiling_is_reached(&c->ceiling))
        return LIMIT_MAX_RATE;
    if (is_late && controller_knows_capacity(c))
        return LIMIT_OVERLOAD;
    if (wanted * quota_pass_seconds(&c->quota, pattern(c)) > work_cost(pattern(c)))
        return LIMIT_IO_MAX;
    if (wanted > 0 && c->congestion.congested_usec > 0)
        return LIMIT_QUEUE;
    return wanted > controller_pace_rate(c) ? LIMIT_PACE : LIMIT_NONE;
}

static void learn(struct controller *c, const struct sample *sample)
{
    const struct model old = *model(c);
    bool was_measured = is_measured(c);
    uint64_t revision = c->estimator.revision;

    if (sample->is_located)
        estimator_note_burst(&c->estimator, c->charged.requests, sample->writes);
    estimator_observe(&c->estimator, sample);
    if (c->estimator.revision != revision)
        adopt_measurement(c, &old, was_measured);
    congestion_observe(&c->congestion, sample, &c->estimator, c->latency_target_usec);
    c->since_cut_usec += sample->interval_usec;
    if (c->congestion.congested_usec > 0)
        c->borne_usec += sample->interval_usec;
    else
        c->borne_usec -= MIN(c->borne_usec, sample->interval_usec / 10);
}

struct decision controller_step(struct controller *c, const struct sample *sample)
{
    /* A longer gap means that the daemon was stopped. That earns it no credit. */
    double seconds = fmax(seconds_of(sample->interval_usec), 1e-6);
    double earned = fmin(seconds, 2 * IDLE_STEP_SECONDS);

    learn(c, sample);
    quota_step(&c->quota, sample->limited, c->charged, seconds);
    double spent = observe_load(c, sample, seconds);
    observe_reads(c, sample, seconds);
    fast_device_observe(&c->fast_device, sample, &c->congestion, seconds);
    double harmless = harmless_backlog(c);
    c->stands_aside = work_cost(sample->backlog) + sample->unmapped_cost < harmless;
    observe_progress(c, sample, harmless);

    double time_left = fmin(2 * MAX_AGE_SECONDS, seconds_of(sample->deadline_usec));
    bool is_late = !c->stands_aside && controller_pass_seconds(c, sample->backlog) > time_left;
    bool hurries = is_late || sample->flusher_is_near || sample->demand == DEMAND_FAST_SYNC;
    adjust_pace(c, hurries, earned);

    double wanted = wanted_rate(c, sample, harmless), pace_rate = controller_pace_rate(c);
    bool is_learning = !is_measured(c) && wanted > pace_rate;
    adjust_window(c, is_late || is_learning, earned);

    c->credit = fmax(c->credit - spent, -max_debt(c));
    refill(&c->credit, c->pace, earned, c->seconds_per_cost);
    refill(&c->appetite, wanted, earned, 1);
    ceiling_refill(&c->ceiling, earned);

    double queued = sample->in_flight * page_cost();
    double room = fmin(c->window - queued + c->standing_reads * page_cost(), quota_room(c));
    bool is_unpaced = is_late && sample->is_located && leaves_room_for_wal(c);
    double affordable = is_unpaced ? room : c->credit / c->seconds_per_cost;
    if (!is_unpaced && is_measured(c) && sample->is_located)
        affordable -= queued; /* it will be paid for when it completes */

    struct decision decision = {
        .drain_cost = fmax(0, fmin(fmin(c->appetite, affordable), room)),
        .drain_bytes = ceiling_room_bytes(&c->ceiling),
        .limit = limit_of(c, wanted, is_late),
        .next_step_usec = next_step_usec(c, wanted, sample->in_flight, is_unpaced),
    };
    if (wanted == 0 || (c->congestion.yield_usec > 0 && !is_unpaced) ||
        ceiling_is_reached(&c->ceiling) || decision.limit == LIMIT_FROZEN)
        decision.drain_cost = 0;

    /* A limit that is not being reached has proved nothing, and must not grow. */
    c->window_was_binding = fmin(wanted, pace_rate) *
                                (c->window < AMPLE_WINDOW ? BUSY_STEP_SECONDS : FULL_STEP_SECONDS) >
                            WINDOW_SHARE * c->window;
    bool is_tight = c->appetite > affordable && room > affordable;
    c->pace_was_binding = is_measured(c) ? is_tight
                          : hurries      ? wanted > pace_rate && c->charged_rate > pace_rate / 4
                                         : is_tight && c->charged_rate > pace_rate / 2;
    return decision;
}

void controller_charge(struct controller *c, struct work work)
{
    c->charged = work_add(c->charged, work);
    c->appetite = fmax(c->appetite - work_cost(work), -controller_allowance(c));
    ceiling_charge(&c->ceiling, work.bytes);
}
