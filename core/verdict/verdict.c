/*
 * The waiting is first shared out by what the sessions waited for. The disk's part then goes by
 * what the device was doing, never by what happened to be running: each request is credited to
 * whoever sent it.
 */
#include "verdict.h"

#include <string.h>
#include <sys/param.h>

/* Up to the second of these, a device that has much to do can also complete nothing. */
#define FROZEN_USEC        USEC_PER_SEC
#define SURELY_FROZEN_USEC (5 * USEC_PER_SEC)

/* With no more in flight than this, and none larger, there is no queue to blame. */
#define SHORT_QUEUE         4.0
#define SMALL_REQUEST_BYTES 65536

/* A device has slowed if commits wait while it does less than this share of what it used to. */
#define SLOWED 0.5

/* Other work may be priced badly. So the share is lower then, and the senders share the blame. */
#define SLOWED_IN_FLOOD 0.15
#define SLOWED_SHARE    0.6

/* The device bore this much of each sender's usual traffic with ease, so that is not blamed. */
#define BLAMELESS 0.75

/* A bulk change sends this much in each request for WAL, and so many times its usual WAL. */
#define BULK_BYTES  131072
#define BULK_FACTOR 3

/* With this share, a bulk change also answers for the writeback of what it has dirtied. */
#define ANSWERABLE_SHARE 0.2

#define SECOND_SHARE 0.2
#define LIKELY_SHARE 0.5
#define SURE_SHARE   0.8
#define SURE_USEC    USEC_PER_SEC

const char *verdict_name(enum verdict verdict)
{
    static const char *const names[VERDICTS] = {
        "checkpoint", "flusher",     "throttling", "other_process", "device",
        "overload",   "drain",       "unknown",    "bulk_load",     "backup",
        "reads",      "wal_segment", "lock",       "standby"};
    return names[verdict];
}

const char *confidence_name(enum confidence confidence)
{
    static const char *const names[] = {"possible", "likely", "sure"};
    return names[confidence];
}

static bool was_frozen(const struct stall *stall)
{
    return stall->frozen_usec >=
           MAX(stall_had_more_work(stall) ? SURELY_FROZEN_USEC : FROZEN_USEC, stall->disk_usec / 4);
}

static bool has_small_requests(const struct stall *stall)
{
    return stall->completed.bytes < SMALL_REQUEST_BYTES * stall->completed.count;
}

/* Reads keep a device busy, but it goes on completing them. */
static bool kept_halting(const struct stall *stall)
{
    return stall->halted_usec >= MAX(FROZEN_USEC, stall->disk_usec / 2) &&
           has_small_requests(stall) && stall_had_usual_writes(stall);
}

static bool has_other_work(const struct stall *stall)
{
    return stall_had_more_work(stall) || stall_share(stall, SOURCE_OTHER) > 0.5;
}

/* Some disks charge in full for a request that lies near the last, so none is taken for cheap. */
static bool is_below_capacity(const struct stall *stall, double share)
{
    struct work work = work_scattered(stall->traffic.requests, stall->traffic.bytes);

    return stall_is_measured(stall) &&
           stall_price(stall, work) < share * seconds_of(stall->disk_usec);
}

/* Slowness alone shows a change only while the device has the same work as before. */
static bool has_slowed_at_usual_work(const struct stall *stall)
{
    if (has_other_work(stall))
        return false;
    if (has_small_requests(stall) &&
        (double)stall->completed.latency_usec < SHORT_QUEUE * (double)stall->disk_usec)
        return true;
    if (stall_is_measured(stall))
        return is_below_capacity(stall, SLOWED);

    /* A device also falls below its earlier rate when a cache that nobody knew of is full. */
    return stall->last.cache_bytes == 0 &&
           work_cost(stall->traffic) < SLOWED * work_cost(stall_usual_work(stall));
}

/* It may be another cluster's. */
static bool is_other_a_backup(const struct stall *stall)
{
    const struct party *other = &stall->parties[ROLE_OTHER];

    return is_backup_tool(other->name) || strcmp(other->type, "base backup") == 0;
}

/* The sampler knows more of a session, and the probes see other kinds of process too. */
static const struct party *reader_of(const struct stall *stall)
{
    const struct party *sampled = &stall->parties[ROLE_READER],
                       *probed = &stall->parties[ROLE_BACKEND];

    return sampled->pid && (!probed->type[0] || strcmp(probed->type, sampled->type) == 0) ? sampled
                                                                                          : probed;
}

static double reading_seconds(const struct stall *stall)
{
    return stall->read_seconds + stall->backup_seconds;
}

static bool is_bulk(const struct stall *stall)
{
    struct work wal = stall->sent[SOURCE_WAL], own = stall->sent[SOURCE_BACKENDS];

    return (wal.bytes > BULK_BYTES * stall->wal_requests &&
            stall->seconds[SOURCE_WAL] > BULK_FACTOR * stall->usual_seconds[SOURCE_WAL]) ||
           (own.bytes > SMALL_REQUEST_BYTES * own.requests &&
            stall->seconds[SOURCE_BACKENDS] >
                2 * reading_seconds(stall) + stall->seconds[SOURCE_WAL]);
}

/* Filling a segment looks like bulk WAL, but dirties no table as large, drained or not. */
static bool awaited_segments(const struct stall *stall)
{
    struct work drain = stall->sent[SOURCE_DRAIN];
    uint64_t drained = drain.bytes > SMALL_REQUEST_BYTES * drain.requests ? drain.bytes : 0;

    return stall_was_for_segment(stall) &&
           stall->dirty_bytes + (double)drained < (double)stall->sent[SOURCE_WAL].bytes / 4;
}

static void scale_to(double weights[VERDICTS], double whole)
{
    double sum = 0;

    for (enum verdict each = 0; each < VERDICTS; each++)
        sum += weights[each];
    for (enum verdict each = 0; sum > 0 && each < VERDICTS; each++)
        weights[each] *= whole / sum;
}

/*
 * Passes on that part of a verdict's weight, if the writeback weighs at least `ratio` times as
 * much. The checkpointer and the flusher write the same backlog, so they are weighed together.
 */
static void pass_to_writeback(double weights[VERDICTS], enum verdict from, double part,
                              double ratio)
{
    double writeback = weights[VERDICT_CHECKPOINT] + weights[VERDICT_FLUSHER];
    double passed = part * weights[from];

    if (writeback <= ratio * passed)
        return;
    weights[VERDICT_CHECKPOINT] *= 1 + passed / writeback;
    weights[VERDICT_FLUSHER] *= 1 + passed / writeback;
    weights[from] -= passed;
}

static void blame_senders(const struct stall *stall, double weights[VERDICTS])
{
    double excess[SOURCES], all = 0;

    for (enum source each = 0; each < SOURCES; each++)
        all += excess[each] = fmax(stall->seconds[each] * (1 - BLAMELESS),
                                   stall->seconds[each] - BLAMELESS * stall->usual_seconds[each]);

    double blamed = excess[SOURCE_BACKENDS] /
                    fmax(stall->seconds[SOURCE_BACKENDS], fmax(reading_seconds(stall), 1e-9));
    double own = excess[SOURCE_BACKENDS] - blamed * reading_seconds(stall) + excess[SOURCE_WAL];
    enum verdict own_verdict = awaited_segments(stall) ? VERDICT_WAL_SEGMENT
                               : is_bulk(stall)        ? VERDICT_BULK_LOAD
                                                       : VERDICT_OVERLOAD;
    bool answers_for_all = own_verdict == VERDICT_BULK_LOAD && own >= ANSWERABLE_SHARE * all;

    weights[own_verdict] += own;
    weights[VERDICT_READS] += blamed * stall->read_seconds;
    weights[VERDICT_BACKUP] += blamed * stall->backup_seconds;
    weights[is_other_a_backup(stall) ? VERDICT_BACKUP : VERDICT_OTHER_PROCESS] +=
        excess[SOURCE_OTHER];
    weights[answers_for_all ? own_verdict : VERDICT_CHECKPOINT] += excess[SOURCE_CHECKPOINT];
    weights[answers_for_all ? own_verdict : VERDICT_FLUSHER] += excess[SOURCE_FLUSHER];
    weights[answers_for_all || stall->last.is_overloaded ? own_verdict : VERDICT_DRAIN] +=
        excess[SOURCE_DRAIN];
    weights[VERDICT_UNKNOWN] += all == 0;

    /* The cluster's ordinary traffic is the victim of a burst of writeback, and not its partner. */
    pass_to_writeback(weights, VERDICT_OVERLOAD, 1, stall->last.is_overloaded ? 1 : 0.5);
    pass_to_writeback(weights, VERDICT_READS,
                      fmin(1, stall->usual_read_seconds / fmax(stall->read_seconds, 1e-9)), 0.5);

    if (!stall->follows_flood && has_small_requests(stall) &&
        is_below_capacity(stall, SLOWED_IN_FLOOD)) {
        scale_to(weights, 1 - SLOWED_SHARE);
        weights[VERDICT_DEVICE] = SLOWED_SHARE;
    }
}

/* VERDICTS if it is the senders who are to blame. */
static enum verdict judge_device(const struct stall *stall)
{
    uint64_t busy_usec =
        stall->completed.latency_usec + stall->cache_flush_usec + stall->frozen_usec;

    if (was_frozen(stall) || kept_halting(stall))
        return VERDICT_DEVICE;
    if (2 * stall->throttled_usec > stall->disk_usec)
        return VERDICT_THROTTLING;
    if (2 * busy_usec < stall->disk_usec)
        return VERDICT_UNKNOWN; /* the wait was above the device */
    return has_slowed_at_usual_work(stall) ? VERDICT_DEVICE : VERDICTS;
}

/* The checkpointer and the background writer also write to a table, for whoever changed it. */
static struct party loader_of(const struct stall *stall)
{
    struct party loader = stall->parties[ROLE_DIRTIER];

    if (strcmp(loader.type, "checkpointer") == 0 || strcmp(loader.type, "background writer") == 0) {
        loader.pid = 0;
        loader.type[0] = 0;
    }
    return loader;
}

static struct party who_for(const struct stall *stall, enum verdict verdict)
{
    const struct party *parties = stall->parties;
    struct party writeback =
        verdict == VERDICT_CHECKPOINT ? parties[ROLE_CHECKPOINTER] : (struct party){0};

    switch (verdict) {
    case VERDICT_CHECKPOINT:
    case VERDICT_FLUSHER:
        memcpy(writeback.path, parties[ROLE_DIRTIER].path, sizeof(writeback.path));
        return writeback;
    case VERDICT_BACKUP:
        return parties[is_other_a_backup(stall) ? ROLE_OTHER : ROLE_BACKUP];
    case VERDICT_OTHER_PROCESS:
        return parties[ROLE_OTHER];
    case VERDICT_BULK_LOAD:
        return loader_of(stall);
    case VERDICT_READS:
        return *reader_of(stall);
    case VERDICT_OVERLOAD:
        return parties[ROLE_BACKEND];
    case VERDICT_LOCK:
        return parties[ROLE_HOLDER];
    case VERDICT_STANDBY:
        return parties[ROLE_STANDBY];
    default:
        return (struct party){0};
    }
}

static struct cause take_heaviest(const struct stall *stall, double shares[VERDICTS])
{
    enum verdict heaviest = VERDICT_UNKNOWN;

    for (enum verdict each = 0; each < VERDICTS; each++)
        heaviest = shares[each] > shares[heaviest] ? each : heaviest;

    struct cause cause = {heaviest, shares[heaviest], who_for(stall, heaviest)};
    shares[heaviest] = 0;
    return cause;
}

/* Some verdicts rest on what was not seen, or on a model of the device. */
static enum confidence most_confidence(const struct stall *stall, enum verdict verdict)
{
    if (verdict == VERDICT_UNKNOWN || (verdict == VERDICT_OVERLOAD && !stall->last.is_overloaded))
        return CONFIDENCE_POSSIBLE;
    if (stall->waited_usec < SURE_USEC || stall->follows_flood || verdict == VERDICT_OVERLOAD ||
        verdict == VERDICT_THROTTLING || (verdict == VERDICT_DEVICE && !was_frozen(stall)) ||
        (verdict == VERDICT_BULK_LOAD && (!stall->last.is_sampled || !loader_of(stall).path[0])))
        return CONFIDENCE_LIKELY;
    return CONFIDENCE_SURE;
}

struct judgement stall_judge(const struct stall *stall)
{
    double shares[VERDICTS] = {0};
    enum verdict outright = judge_device(stall);

    if (outright == VERDICTS)
        blame_senders(stall, shares);
    else
        shares[outright] = 1;
    scale_to(shares, (double)stall->disk_usec);
    shares[VERDICT_LOCK] = (double)stall->waits[WAITING_FOR_LOCK].stuck_usec;
    shares[VERDICT_STANDBY] = (double)stall->waits[WAITING_FOR_STANDBY].stuck_usec;

    /* Sessions also wait on the server's internal locks for one that waits for the disk. */
    if (stall->disk_usec == 0)
        shares[VERDICT_UNKNOWN] = (double)stall->waits[WAITING_FOR_OTHER].stuck_usec;
    scale_to(shares, 1);

    struct judgement judgement = {.writeback_share =
                                      shares[VERDICT_CHECKPOINT] + shares[VERDICT_FLUSHER]};
    judgement.main = take_heaviest(stall, shares);
    struct cause second = take_heaviest(stall, shares);
    double share = judgement.main.share;

    if (second.share >= SECOND_SHARE)
        judgement.second = second;
    judgement.confidence = MIN(most_confidence(stall, judgement.main.verdict),
                               share >= SURE_SHARE     ? CONFIDENCE_SURE
                               : share >= LIKELY_SHARE ? CONFIDENCE_LIKELY
                                                       : CONFIDENCE_POSSIBLE);
    return judgement;
}

enum verdict stall_verdict(const struct stall *stall)
{
    return stall_judge(stall).main.verdict;
}
