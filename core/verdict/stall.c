#include "stall.h"

#include <string.h>
#include <sys/param.h>

/* One slow flush is noise. A stall adds up to at least this many times the target. */
#define MIN_TARGETS 5

/* A longer one is cut up, so that it is recorded, and so that its verdict can change. */
#define MAX_STALL_USEC (300 * USEC_PER_SEC)

/* Waits for the disk and for other things that are this far apart are not one stall. */
#define APART_USEC (5 * USEC_PER_SEC)

/* With nothing else to show for it, a session has to be stuck for this many times the target. */
#define UNBACKED_TARGETS 4

/* Or so many have to be stuck at once. */
#define CROWD 4

/* A flood is so many times the usual traffic, and so many pages more. */
#define FLOOD_FACTOR 3
#define FLOOD_PAGES  128

/* A device near its limit cannot do three times as much. But one that has slowed does no more. */
#define MORE_FACTOR 1.25

/* A cache may still be full of a flood's pages this much later. */
#define AFTERMATH_USEC (10 * USEC_PER_SEC)

#define CALM_SECONDS 10.0

const char *source_name(enum source source)
{
    static const char *const names[SOURCES] = {"checkpoint", "flusher",  "other",
                                               "drain",      "backends", "wal"};
    return names[source];
}

void wait_totals_add(struct wait_totals *sum, const struct wait_totals *more)
{
    sum->session_usec += more->session_usec;
    sum->stuck_usec += more->stuck_usec;
    sum->query_id = more->longest_usec > sum->longest_usec ? more->query_id : sum->query_id;
    sum->longest_usec = MAX(sum->longest_usec, more->longest_usec);
    sum->sessions = MAX(sum->sessions, more->sessions);
}

bool stall_is_measured(const struct stall *stall)
{
    return stall->first.seek_seconds > 0 && stall->first.byte_seconds > 0;
}

double stall_price(const struct stall *stall, struct work work)
{
    struct model model = stall_is_measured(stall) ? model_remembered(stall->first.seek_seconds,
                                                                     stall->first.byte_seconds)
                                                  : model_prior();
    return model_seconds(&model, work);
}

static struct work work_at(struct rates rates, uint64_t usec)
{
    return work_scattered((uint64_t)(rates.requests * seconds_of(usec)),
                          (uint64_t)(rates.bytes * seconds_of(usec)));
}

static bool exceeds(struct work work, struct work usual, double factor)
{
    return (double)work.requests > factor * (double)usual.requests + FLOOD_PAGES ||
           (double)work.bytes > factor * (double)usual.bytes + FLOOD_PAGES * PAGE_BYTES;
}

struct work stall_usual_work(const struct stall *stall)
{
    return work_at(stall->usual.traffic, stall->interval_usec);
}

bool stall_was_for_segment(const struct stall *stall)
{
    return stall->waits[WAITING_FOR_SEGMENT].stuck_usec > stall->waits[WAITING_FOR_WAL].stuck_usec;
}

bool stall_had_more_work(const struct stall *stall)
{
    return stall->follows_flood || stall_was_for_segment(stall) ||
           exceeds(stall->onset, stall_usual_work(stall), MORE_FACTOR);
}

bool stall_had_usual_writes(const struct stall *stall)
{
    return !stall->follows_flood && !stall_was_for_segment(stall) && stall->written.bytes > 0 &&
           !exceeds(stall->written, stall_usual_work(stall), FLOOD_FACTOR);
}

/*
 * Two samples in a row may have met two short waits. So a wait for the disk counts only if the
 * probes show that to be slow, and any other only if it is long.
 */
static uint64_t felt_usec(const struct tick *tick, enum wait_kind kind)
{
    const struct wait_totals *waits = &tick->waits[kind];
    bool counts = waits->longest_usec >= UNBACKED_TARGETS * tick->target_usec;

    if (kind == WAITING_FOR_READ)
        counts = 2 * tick->read_usec >= tick->target_usec;
    else if (kind == WAITING_FOR_WAL || kind == WAITING_FOR_SEGMENT)
        counts |= 4 * tick->longest_usec >= tick->target_usec || waits->sessions >= CROWD;
    else if (kind == WAITING_FOR_STANDBY)
        counts = true;
    return counts ? MIN(waits->stuck_usec, 2 * tick->interval_usec) : 0;
}

static uint64_t flush_usec(const struct tick *tick)
{
    bool counts = tick->slow_usec > 0 || tick->throttled_usec >= MAX(tick->target_usec, 1);

    return counts ? MIN(tick->slow_usec + tick->throttled_usec, tick->interval_usec) : 0;
}

static uint64_t disk_usec(const struct tick *tick)
{
    uint64_t wal = felt_usec(tick, WAITING_FOR_WAL) + felt_usec(tick, WAITING_FOR_SEGMENT);
    uint64_t data = MAX(felt_usec(tick, WAITING_FOR_READ), felt_usec(tick, WAITING_FOR_WRITE));

    /* A commit waits for the flush before its own too. With no pause between them, sessions queue.
     */
    if (!tick->is_sampled && 4 * tick->laboured_usec > 3 * tick->interval_usec)
        wal = tick->laboured_usec;
    return MAX(flush_usec(tick), MIN(MAX(wal, data), tick->interval_usec));
}

static uint64_t waited_usec(const struct tick *tick)
{
    uint64_t usec = disk_usec(tick);

    for (enum wait_kind kind = WAITING_FOR_LOCK; kind < WAIT_KINDS; kind++)
        usec = MAX(usec, MIN(felt_usec(tick, kind), tick->interval_usec));
    return usec;
}

void party_weigh(struct party *kept, const struct party *other)
{
    bool is_same =
        other->pid == kept->pid && (!other->type[0] || strcmp(other->path, kept->path) == 0);
    double weight = other->weight + (is_same ? kept->weight : 0);

    if (other->weight == 0 || weight < kept->weight)
        return;

    /* Of a process that has gone, less is known than before. */
    if (!is_same || other->type[0] || !kept->type[0])
        *kept = *other;
    kept->weight = weight;
}

static void credit_sources(struct stall *stall, const struct tick *tick)
{
    for (enum source source = 0; source < SOURCES; source++) {
        stall->sent[source] = work_add(stall->sent[source], tick->sent[source]);
        stall->seconds[source] += stall_price(stall, tick->sent[source]);
        stall->usual_seconds[source] +=
            stall_price(stall, work_at(stall->usual.sent[source], tick->interval_usec));
    }
    stall->written = work_add(stall->written, tick->written);
    stall->wal_requests += tick->wal_requests;
    stall->dirty_bytes = fmax(stall->dirty_bytes, tick->parties[ROLE_DIRTIER].weight);
    stall->read_seconds += stall_price(stall, tick->read);
    stall->usual_read_seconds +=
        stall_price(stall, work_at(stall->usual.read, tick->interval_usec));
    stall->backup_seconds += stall_price(stall, tick->backed_up);
    for (enum role role = 0; role < ROLE_HOLDER; role++)
        party_weigh(&stall->parties[role], &tick->parties[role]);
}

/* The senders of the flood before weigh as much as two of its seconds. */
static void inherit(struct stall *stall, const struct stall *before)
{
    double part = fmin(1, LEAD_IN_TICKS / seconds_of(before->interval_usec));

    stall->follows_flood = true;
    for (enum source source = 0; source < SOURCES; source++) {
        stall->seconds[source] = part * before->seconds[source];
        stall->usual_seconds[source] = part * before->usual_seconds[source];
    }
    stall->parties[ROLE_OTHER] = before->parties[ROLE_OTHER];
    stall->parties[ROLE_OTHER].weight = 0; /* anybody who is seen now displaces it */
}

static void open_stall(struct stall_finder *finder, const struct tick *tick)
{
    uint64_t age = MAX(tick->interval_usec, tick->longest_usec);

    if (finder->stall.disk_usec > 0)
        finder->before = finder->stall;
    finder->stall = (struct stall){.start_usec = tick->time_usec - MIN(age, tick->time_usec)};
    finder->is_open = true;
    finder->aside_usec = 0;
}

static void add_waits(struct stall *stall, const struct tick *tick)
{
    stall->end_usec = tick->time_usec;
    stall->waited_usec += waited_usec(tick);
    stall->longest_usec = MAX(stall->longest_usec, tick->longest_usec);
    if (disk_usec(tick) > 0 || stall->disk_usec == 0)
        stall->last = *tick;
    for (enum wait_kind kind = 0; kind < WAIT_KINDS; kind++)
        if (felt_usec(tick, kind) > 0)
            wait_totals_add(&stall->waits[kind], &tick->waits[kind]);
    for (enum role role = ROLE_HOLDER; role < ROLES; role++)
        party_weigh(&stall->parties[role], &tick->parties[role]);
}

static void add_disk(struct stall_finder *finder, const struct tick *tick)
{
    struct stall *stall = &finder->stall;
    const struct stall *before = &finder->before;
    bool may_be_catching_up = stall->interval_usec > LEAD_IN_TICKS * USEC_PER_SEC;

    if (stall->disk_usec == 0) {
        stall->first = finder->calm_count ? finder->calm[0] : *tick;
        stall->usual = finder->usual;
        if (before->disk_usec > 0 && tick->time_usec - before->end_usec < AFTERMATH_USEC &&
            exceeds(before->onset, stall_usual_work(before), FLOOD_FACTOR))
            inherit(stall, before);
    }
    if (stall->is_last_uncredited)
        credit_sources(stall, &stall->last);
    for (; finder->calm_count > 0; finder->calm_count--)
        credit_sources(stall, &finder->calm[finder->calm_count - 1]);
    stall->is_last_uncredited = may_be_catching_up;
    if (!may_be_catching_up)
        credit_sources(stall, tick);

    stall->disk_usec += disk_usec(tick);
    stall->flush_usec += flush_usec(tick);
    stall->throttled_usec += MIN(tick->throttled_usec, tick->interval_usec);
    stall->frozen_usec = MAX(stall->frozen_usec, tick->frozen_usec);
    if (tick->frozen_usec >= MIN_TARGETS * tick->target_usec)
        stall->halted_usec += MIN(tick->frozen_usec, tick->interval_usec);
    stall->interval_usec += tick->interval_usec;
    stall->completed = tally_add(stall->completed, tick->completed);
    stall->cache_flush_usec += tick->cache_flush_usec;
    stall->onset = may_be_catching_up ? stall->traffic : work_add(stall->traffic, tick->traffic);
    stall->traffic = work_add(stall->traffic, tick->traffic);
}

static void follow_rates(struct rates *rates, struct work work, double seconds, double weight)
{
    rates->requests += weight * ((double)work.requests / seconds - rates->requests);
    rates->bytes += weight * ((double)work.bytes / seconds - rates->bytes);
}

/* They are plain means at first, or they would be too low for some time after a start. */
static void follow_usual(struct usual *usual, const struct tick *tick)
{
    double seconds = seconds_of(MAX(tick->interval_usec, 1));

    usual->seconds = fmin(usual->seconds, CALM_SECONDS) + seconds;
    double weight = seconds / usual->seconds;
    follow_rates(&usual->traffic, tick->traffic, seconds, weight);
    follow_rates(&usual->read, tick->read, seconds, weight);
    for (enum source source = 0; source < SOURCES; source++)
        follow_rates(&usual->sent[source], tick->sent[source], seconds, weight);
}

/* A tick joins the usual rates as it leaves the lead-in, so a stall's first burst never does. */
static void note_calm(struct stall_finder *finder, const struct tick *tick)
{
    if (finder->calm_count == LEAD_IN_TICKS)
        follow_usual(&finder->usual, &finder->calm[LEAD_IN_TICKS - 1]);
    memmove(&finder->calm[1], finder->calm, (LEAD_IN_TICKS - 1) * sizeof(*tick));
    finder->calm[0] = *tick;
    finder->calm_count = MIN(finder->calm_count + 1, LEAD_IN_TICKS);
}

bool stall_is_running(const struct stall_finder *finder)
{
    return finder->is_open &&
           finder->stall.waited_usec >= MIN_TARGETS * finder->stall.last.target_usec;
}

static void take(struct stall_finder *finder, const struct tick *tick)
{
    if (waited_usec(tick) > 0 && !finder->is_open)
        open_stall(finder, tick);
    finder->quiet_ticks = waited_usec(tick) > 0 ? 0 : finder->quiet_ticks + 1;
    finder->aside_usec = disk_usec(tick) > 0 ? 0 : finder->aside_usec + tick->interval_usec;
    if (disk_usec(tick) > 0)
        add_disk(finder, tick);
    else
        note_calm(finder, tick);
    if (waited_usec(tick) > 0)
        add_waits(&finder->stall, tick);
}

bool stall_observe(struct stall_finder *finder, const struct tick *tick)
{
    const struct stall *stall = &finder->stall;

    if (finder->has_deferred)
        take(finder, &finder->deferred);

    /* A long wait for a lock must not swallow the disk's stall, which then begins with the next
     * call. */
    bool is_aside = finder->is_open && finder->aside_usec >= APART_USEC;
    finder->has_deferred = is_aside && disk_usec(tick) > 0;
    if (finder->has_deferred)
        finder->deferred = *tick;
    else
        take(finder, tick);

    bool ends = finder->has_deferred || finder->quiet_ticks >= LEAD_IN_TICKS ||
                (is_aside && stall->disk_usec > 0) ||
                MAX(stall->interval_usec, stall->waited_usec) >= MAX_STALL_USEC;
    bool counts = ends && stall_is_running(finder);
    finder->is_open &= !ends;
    return counts;
}

double stall_share(const struct stall *stall, enum source source)
{
    double all = 0;

    for (enum source each = 0; each < SOURCES; each++)
        all += stall->seconds[each];
    return all > 0 ? stall->seconds[source] / all : 0;
}
