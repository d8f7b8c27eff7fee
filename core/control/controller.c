/*
 * An fsync, or the kernel's flusher, stalls commits when it hands the device more than it can take
 * at once. So the controller keeps the kernel's backlog near what the device can take at once, its
 * allowance, and gets it there without a queue forming in front of WAL flushes. Each step chooses a
 * mode, and then lets the drain write the least of three amounts.
 *
 * The appetite is what the backlog calls for. It is proportional to the excess over the allowance,
 * so a small backlog is left alone, to be overwritten or to merge.
 *
 * The pace pays for everybody's traffic, and the drain gets the rest, so a write cache stays nearly
 * empty. If pages are dirtied faster than that, the backlog grows, the sweep gets denser and so
 * cheaper, and a balance is found.
 *
 * The window caps what is in flight, and no deadline lifts it. What the drain cannot write in time
 * is left to the fsync or the flusher.
 */
#include "controller.h"

#include <sys/param.h>

/* The wait that the drain aims to cause, as a share of the latency target. */
#define GENTLE_QUEUE   0.04
#define HURRIED_QUEUE  0.16
#define LEARNING_QUEUE 0.5

/* A queue varies, and has to count in several of the estimator's windows in a row. */
#define LEARNING_MARGIN 2.0

/* How many times faster than usual the pace grows in a hurry. */
#define HURRIED_GROWTH 10.0

enum want {
    WANTS_NOTHING,
    WANTS_EXCESS,
    WANTS_ALL
};

static const struct rules {
    const char *name;
    enum want want;
    bool writes;
    double queue, growth;
} rules[DRAIN_MODES] = {
    [MODE_FROZEN] = {"frozen", WANTS_EXCESS, false, GENTLE_QUEUE, 0},
    [MODE_RESTING] = {"resting", WANTS_NOTHING, false, GENTLE_QUEUE, 0},
    [MODE_FLOODING] = {"flooding", WANTS_ALL, true, HURRIED_QUEUE, HURRIED_GROWTH},
    [MODE_YIELDING] = {"yielding", WANTS_EXCESS, false, GENTLE_QUEUE, 0},
    [MODE_OVERLOADED] = {"overloaded", WANTS_ALL, true, HURRIED_QUEUE, HURRIED_GROWTH},
    [MODE_HURRYING] = {"hurrying", WANTS_ALL, true, GENTLE_QUEUE, HURRIED_GROWTH},
    [MODE_CONVERGING] = {"converging", WANTS_ALL, true, GENTLE_QUEUE, 1},
    [MODE_CRUISING] = {"cruising", WANTS_EXCESS, true, GENTLE_QUEUE, 1},
};

/* Steps are timed to fill this much of the window, so that it is the pace that binds if it can. */
#define WINDOW_SHARE 0.75

/* Any device but a very slow one takes this much at once without harm. */
#define MIN_ALLOWANCE 32.0

/* Below this, a busy file would never be small enough for its fsync on a slow device. */
#define MIN_SLOW_ALLOWANCE 8.0

/* The part of a write cache that an fsync may fill. WAL needs the rest while that drains. */
#define CACHE_SHARE 0.25

/* The excess is written over this time. Shorter sorts less; longer leaves more for the fsync. */
#define DRAIN_SECONDS 1.0

/* Where the flusher is off or unseen, a small backlog is written as if by its default expiry. */
#define NO_FLUSHER_SECONDS 30.0

/* The drain converges on a file for at least this long before it expires. */
#define MIN_LEAD_SECONDS 3.0

/* A full cache does commits no harm while it frees this many times what WAL needs. */
#define HARMLESS_FACTOR 2.0

/* The part of the pace that others cannot take from the drain, on a device with no cache. */
#define RESERVED_SHARE 0.25

/* A hot file takes up to this many times one pass to converge. */
#define MAX_PASSES 4.0

/* A cache that holds this many times its size, by the model, shows the model to be too slow. */
#define OVERFULL 1.5

/* The pace at which it gets there in the end. */
#define PROBING_PACE 1.1

/* A checkpoint's fsyncs can be put off until about this long before its deadline. */
#define FSYNC_SECONDS 3.0

/* A batch grows no further once its sweep needs this much of the time that is left. */
#define SWEEP_SHARE 0.8

/* Of a full cache, the drain waits for this much. A cache sorts, so the rest is cheaper than it
 * seems. */
#define DEBT_SHARE 0.5

#define MIN_DEBT_SECONDS 2.0

/* Fewer flushes of WAL than this may be the checkpointer's own. */
#define MIN_COMMITS_PER_SECOND 2.0

/* Each step costs CPU, so they are as far apart as the window allows. */
#define MIN_STEP_SECONDS  0.004
#define FULL_STEP_SECONDS 0.016
#define BUSY_STEP_SECONDS 0.05
#define IDLE_STEP_SECONDS 0.1

const char *drain_mode_name(enum drain_mode mode)
{
    return rules[mode].name;
}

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
    c->trends.seconds_per_cost = model_seconds(model(c), pattern(c)) / work_cost(pattern(c));
}

void controller_init(struct controller *c)
{
    *c = (struct controller){.latency_target_usec = DEFAULT_LATENCY_TARGET_USEC,
                             .mode = MODE_CRUISING,
                             .expiry_usec = NO_DEADLINE};
    pace_init(&c->pace);
    window_init(&c->window);
    estimator_init(&c->estimator);
    price_pages(c);
}

void controller_restore(struct controller *c, const struct knowledge *known)
{
    c->estimator.known = *known;
    pace_reset(&c->pace);
    price_pages(c);
}

double controller_allowance(const struct controller *c)
{
    double room = (double)c->estimator.known.cache_bytes * CACHE_SHARE;
    double target = seconds_of(c->latency_target_usec);
    double passes = quota_cost_in(&c->quota, pattern(c), target);

    /* With no cache, a commit waits for all of it. */
    if (is_measured(c) && !c->estimator.known.has_cache)
        passes = fmin(passes, target / c->trends.seconds_per_cost);
    return fmin(fmax(fmax(MIN_ALLOWANCE, c->window.cost), room / PAGE_BYTES * page_cost()),
                fmax(MIN_SLOW_ALLOWANCE, passes));
}

double controller_pace_rate(const struct controller *c)
{
    return c->pace.share / c->trends.seconds_per_cost;
}

/* The share of the device's time that others leave for the drain. */
static double spare(const struct controller *c)
{
    return fmax(c->pace.share / 10,
                c->pace.share - fmax(0, c->trends.load - c->trends.charged_load));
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
    double redirtied =
        fmax(0, c->trends.inflow) * fmax(c->trends.seconds_per_cost / spare(c), limited);

    if (c->stands_aside || work_cost(c->backlog) <= controller_allowance(c))
        return 0;
    return controller_pass_seconds(c, c->backlog) / fmax(1 - redirtied, 1 / MAX_PASSES);
}

uint64_t controller_expiring_age_usec(const struct controller *c, double needed_seconds)
{
    double expiry = seconds_of(c->expiry_usec);
    double lead = fmin(expiry / 2, fmax(MIN_LEAD_SECONDS, needed_seconds));

    return c->expiry_usec == NO_DEADLINE ? 0 : (uint64_t)((expiry - lead) * (double)USEC_PER_SEC);
}

static double quota_room(const struct controller *c)
{
    return quota_cost_in(&c->quota, pattern(c), c->quota.credit);
}

/* As a bulk load leaves it. */
static bool is_dense(struct work work)
{
    return (double)work.bytes > (double)work.requests * BYTES_PER_COST / 2;
}

/* A surge of WAL needs the cache, and scattered pages are cheaper once they are all there. */
static bool stands_back(const struct controller *c)
{
    return !c->flusher_is_near && !c->flusher_is_due && !is_dense(c->backlog) &&
           trends_show_wal_surge(&c->trends);
}

bool controller_sweeps_freely(const struct controller *c)
{
    return !c->stands_aside && !stands_back(c) && !ceiling_is_set(&c->ceiling) &&
           !congestion_is_frozen(&c->congestion) && !progress_has_fallen_behind(&c->progress);
}

bool controller_exposes_commits(const struct controller *c)
{
    return !c->stands_aside && c->trends.commits > MIN_COMMITS_PER_SECOND;
}

bool controller_is_in_debt(const struct controller *c)
{
    double allowance = controller_allowance(c);

    return (is_measured(c) && c->credit < -allowance / 4 * c->trends.seconds_per_cost) ||
           quota_room(c) < -allowance;
}

bool controller_is_full(const struct controller *c)
{
    return ceiling_is_reached(&c->ceiling) || c->congestion.congested_usec > 0;
}

/* Returns the seconds of work that are to be paid from the pace. */
static double observe_traffic(struct controller *c, const struct sample *sample)
{
    struct step_work work = {.charged = c->charged,
                             .charged_seconds = model_seconds(model(c), c->charged),
                             .backlog_growth = work_cost(sample->backlog) - work_cost(c->backlog)};

    /* Without probes WAL looks scattered, and without a model nothing can be priced. */
    work.all_seconds = is_measured(c) && sample->is_located
                           ? model_seconds(model(c), sample->traffic)
                           : work.charged_seconds;
    trends_observe(&c->trends, sample, work);
    quota_step(&c->quota, sample->limited, c->charged, sample_seconds(sample));
    c->charged = (struct work){0};
    c->backlog = sample->backlog;

    /* With no cache to fill, the window protects commits, and readers need not starve the drain. */
    double others = (1 - RESERVED_SHARE) * c->pace.share * sample_seconds(sample);
    return c->estimator.known.has_cache ? work.all_seconds
                                        : fmin(work.all_seconds, work.charged_seconds + others);
}

static void adopt_measurement(struct controller *c, const struct model *old, bool was_measured)
{
    double change = model_seconds(model(c), pattern(c)) / model_seconds(old, pattern(c));

    trends_rescale(&c->trends, change);
    if (was_measured)
        pace_rescale(&c->pace, change);
    else
        pace_reset(&c->pace);
    c->credit = -DEBT_SHARE * cache_contents(&c->estimator.cache, 1).seconds;
}

/* A cache hides a pace that is too fast, until it has taken in more than it can hold. */
static double highest_pace(const struct controller *c)
{
    const struct knowledge *known = &c->estimator.known;

    if (!known->has_cache)
        return INFINITY;
    if (controller_is_in_debt(c) || rules[c->mode].growth <= 1)
        return SAFE_PACE;
    return cache_contents(&c->estimator.cache, 1).bytes > OVERFULL * (double)known->cache_bytes
               ? INFINITY
               : PROBING_PACE;
}

static void adjust_pace(struct controller *c, double seconds)
{
    c->pace.was_binding &= c->pace.share < highest_pace(c);
    pace_adjust(&c->pace, &c->congestion, is_measured(c),
                c->trends.charged * c->trends.seconds_per_cost, seconds * rules[c->mode].growth);

    if (is_measured(c) && pace_is_outgrown(&c->pace)) {
        double rate = controller_pace_rate(c);
        estimator_forget(&c->estimator);
        price_pages(c);
        c->pace.share = rate * c->trends.seconds_per_cost;
        c->credit = c->trends.load = c->trends.charged_load = 0;
    }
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

/* Until the next fsync of the backlog, or for as long as the flusher leaves a file alone. */
static double seconds_left(const struct sample *sample)
{
    return seconds_of(MIN(sample->expiry_usec, sample->deadline_usec));
}

static double wanted_rate(const struct controller *c, const struct sample *sample, double harmless)
{
    double backlog = work_cost(sample->backlog);

    /* Rewriting a few hot pages all the time would take much of a slow device. */
    double kept = fmax(controller_allowance(c), c->mode == MODE_CRUISING ? MIN_ALLOWANCE : 0) / 2;
    double excess = fmax(0, backlog - fmax(kept, harmless)) + sample->unmapped_cost;
    double seconds = DRAIN_SECONDS * fmin(1, fmax(0.25, c->window.cost / AMPLE_WINDOW));
    double left = fmin(seconds_left(sample),
                       sample->expiry_usec == NO_DEADLINE ? NO_FLUSHER_SECONDS : INFINITY);
    double rate = fmax(excess / seconds, backlog / fmax(left / 2, DRAIN_SECONDS));

    /* More than the pace, so that the pace is found binding, and grows. */
    if (rules[c->mode].want == WANTS_ALL)
        return fmax(rate, 2 * controller_pace_rate(c));
    return rules[c->mode].want == WANTS_EXCESS ? rate : 0;
}

/* A debt is work that the device has yet to do, so it can be no more than its cache holds. */
static double max_debt(const struct controller *c)
{
    struct work full = work_scattered(c->estimator.known.cache_bytes / PAGE_BYTES, 0);
    return is_measured(c) ? fmax(MIN_DEBT_SECONDS, model_seconds(model(c), full))
                          : c->pace.share * DRAIN_SECONDS;
}

/* Is the sweep so dense that even a full cache frees bytes much faster than WAL needs them? */
static bool leaves_room_for_wal(const struct controller *c)
{
    return c->estimator.known.has_cache &&
           c->trends.bytes_per_cost / c->trends.seconds_per_cost >
               HARMLESS_FACTOR * fmax(c->trends.wal_bytes, c->trends.usual_wal_bytes);
}

/* Where any write is slow and others make most of them, the drain would be one writer too many. */
static bool is_crowded_out(const struct controller *c, const struct sample *sample)
{
    return window_is_shut(&c->window) &&
           c->estimator.unloaded_write_usec > GENTLE_QUEUE * (double)c->latency_target_usec &&
           work_cost(sample->writeback) > 2 * c->trends.drained + 1;
}

static enum drain_mode choose_mode(const struct controller *c, const struct sample *sample,
                                   bool is_late)
{
    if (congestion_is_frozen(&c->congestion))
        return MODE_FROZEN;
    if (sample->demand < DEMAND_SYNC &&
        (c->stands_aside || sample->demand == DEMAND_PAUSE || stands_back(c)))
        return MODE_RESTING;
    if (is_late && sample->is_located && leaves_room_for_wal(c))
        return MODE_FLOODING;
    if (c->congestion.yield_usec > 0 || is_crowded_out(c, sample))
        return MODE_YIELDING;
    if (is_late)
        return MODE_OVERLOADED;
    if (sample->demand == DEMAND_FAST_SYNC ||
        (c->flusher_is_near && work_cost(c->backlog) > controller_allowance(c)))
        return MODE_HURRYING;
    return sample->demand == DEMAND_SYNC || c->flusher_is_due ? MODE_CONVERGING : MODE_CRUISING;
}

static uint64_t next_step_usec(const struct controller *c, double wanted, double queued)
{
    double rate = fmin(wanted, controller_pace_rate(c) * (c->mode == MODE_FLOODING ? 2 : 1));
    double seconds = wanted > 0 ? fmin(BUSY_STEP_SECONDS, WINDOW_SHARE * c->window.cost / rate)
                                : IDLE_STEP_SECONDS;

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
    pace_observe(&c->pace, &c->congestion, sample->interval_usec);
}

/* A device shows its capacity only to a queue, and only to one that the estimator takes for one. */
static double queue_aim_usec(const struct controller *c, double wanted)
{
    double target = (double)c->latency_target_usec;
    double needed = estimator_telling_wait_usec(&c->estimator), most = LEARNING_QUEUE * target;

    if (is_measured(c) || wanted <= controller_pace_rate(c))
        return rules[c->mode].queue * target;
    return fmax(HURRIED_QUEUE * target, needed < most ? fmin(LEARNING_MARGIN * needed, most) : 0);
}

/* What the pace, the window and the quota leave of the appetite. */
static double allowed_cost(struct controller *c, const struct sample *sample, double wanted)
{
    double pace_rate = controller_pace_rate(c);
    double room = fmin(window_room(&c->window, sample->in_flight), quota_room(c));
    double affordable = c->credit / c->trends.seconds_per_cost;

    if (c->mode == MODE_FLOODING)
        affordable = room;
    else if (is_measured(c) && sample->is_located)
        affordable -= sample->in_flight * page_cost(); /* it will be paid for when it completes */

    double step_seconds = c->window.cost < AMPLE_WINDOW ? BUSY_STEP_SECONDS : FULL_STEP_SECONDS;
    bool is_tight = c->appetite > affordable && room > affordable;
    c->window.was_binding = fmin(wanted, pace_rate) * step_seconds > WINDOW_SHARE * c->window.cost;
    c->pace.was_binding = is_measured(c) ? is_tight
                          : rules[c->mode].growth > 1
                              ? c->trends.charged > pace_rate / 4
                              : is_tight && c->trends.charged > pace_rate / 2;

    return rules[c->mode].writes && wanted > 0 && !ceiling_is_reached(&c->ceiling)
               ? fmax(0, fmin(fmin(c->appetite, affordable), room))
               : 0;
}

/* Only behind a cache does an elevator make a dense sweep cheap. */
static void plan_batches(struct controller *c, const struct sample *sample, double pass_seconds)
{
    struct leeway leeway = {model(c), spare(c), controller_allowance(c),
                            (double)sample->dirty_room_bytes};
    double expiry = seconds_of(sample->expires_in_usec),
           deadline = seconds_of(sample->deadline_usec);

    clean_ahead_observe(&c->clean_ahead, c->backlog, c->trends.inflow, sample_seconds(sample));
    if (!c->estimator.known.has_cache)
        return;

    /* A batch for the later of the two has to be out of the way of the earlier. */
    double first = fmin(deadline - FSYNC_SECONDS, expiry);
    if (c->flusher_is_near || pass_seconds > SWEEP_SHARE * first) {
        c->clean_ahead.writing_seconds = 0;
        return;
    }
    clean_ahead_plan(&c->clean_ahead, c->backlog, (struct burst){first, deadline}, leeway);
    clean_ahead_plan(&c->clean_ahead, c->backlog,
                     (struct burst){first, expiry + seconds_of(sample->flusher_period_usec)},
                     leeway);
}

struct decision controller_step(struct controller *c, const struct sample *sample)
{
    /* A longer gap means that the daemon was stopped. That earns it no credit. */
    double earned = fmin(sample_seconds(sample), 2 * IDLE_STEP_SECONDS);

    learn(c, sample);
    double spent = observe_traffic(c, sample);
    fast_device_observe(&c->fast_device, sample, &c->congestion, sample_seconds(sample));
    double harmless = harmless_backlog(c);
    c->stands_aside = work_cost(sample->backlog) + sample->unmapped_cost < harmless;
    c->expiry_usec = sample->expiry_usec;
    c->flusher_is_near = sample->flusher_is_near;
    c->flusher_is_due = !c->stands_aside && work_cost(sample->expiring) > controller_allowance(c);
    observe_progress(c, sample, harmless);

    double pass_seconds = controller_pass_seconds(c, c->backlog);
    bool is_late = !c->stands_aside && pass_seconds > seconds_left(sample);
    plan_batches(c, sample, pass_seconds);
    c->mode = choose_mode(c, sample, is_late);
    c->pace.is_pressed = pass_seconds > seconds_of(sample->expires_in_usec);

    /* Beside bulk WAL, commits wait whatever the pace is, and it is needed when that ends. */
    if (!trends_show_bulk_wal(&c->trends) ||
        (c->congestion.congested_usec == 0 && !congestion_has_hurt(&c->congestion)))
        adjust_pace(c, earned);

    double wanted = wanted_rate(c, sample, harmless);
    window_adjust(&c->window, sample, &c->congestion, queue_aim_usec(c, wanted), earned);

    c->credit = fmax(c->credit - spent, -max_debt(c));
    refill(&c->credit, c->pace.share, earned, c->trends.seconds_per_cost);
    refill(&c->appetite, wanted, earned, 1);
    ceiling_refill(&c->ceiling, earned);

    return (struct decision){.drain_cost = allowed_cost(c, sample, wanted),
                             .drain_bytes = ceiling_room_bytes(&c->ceiling),
                             .limit = limit_of(c, wanted, is_late),
                             .next_step_usec = next_step_usec(c, wanted, sample->in_flight)};
}

void controller_charge(struct controller *c, struct work work)
{
    c->charged = work_add(c->charged, work);
    c->appetite = fmax(c->appetite - work_cost(work), -controller_allowance(c));
    ceiling_charge(&c->ceiling, work.bytes);
}
