/* PostgreSQL's checkpointer and, if it is loaded, the module within it. */
#include <sys/param.h>

#include "world.h"

#define NAP_USEC       (100 * USEC_PER_MSEC)
#define FLUSH_PAGES    32
#define BUFFERS_A_TICK 10
#define REPORT_USEC    (250 * USEC_PER_MSEC)

void checkpointer_init(struct world *w)
{
    struct checkpointer *c = &w->checkpointer;

    new_bitset(&c->to_write, w->pages);
    new_bitset(&c->to_flush, w->pages);
    new_bitset(&c->to_sync, w->file_count);
    c->schedule.timeout_usec = (double)(w->scenario->checkpoint_seconds * USEC_PER_SEC);
}

static double completion_target(const struct world *w)
{
    return (double)w->scenario->completion_percent / 100;
}

static double max_wal_bytes(const struct world *w)
{
    return (double)(w->scenario->max_wal_mb << 20);
}

static double wal_interval(const struct world *w)
{
    return max_wal_bytes(w) / (1 + completion_target(w));
}

/* Of checkpoint_timeout or of that much WAL, whichever is more. */
static double share_gone(const struct world *w, double wal_bytes)
{
    const struct checkpointer *c = &w->checkpointer;
    return fmax((double)(w->now_usec - c->start_usec) / c->schedule.timeout_usec,
                (double)(w->postgres.lsn - c->start_lsn) / wal_bytes);
}

/* PostgreSQL's own measure: the next checkpoint is due at 1. */
static double interval_elapsed(const struct world *w)
{
    return share_gone(w, wal_interval(w));
}

static double budget_used(const struct world *w)
{
    double room = schedule_wal_room(&w->checkpointer.schedule, max_wal_bytes(w), wal_interval(w),
                                    completion_target(w));
    return share_gone(w, fmin(wal_interval(w), room));
}

static uint64_t deadline_usec(const struct world *w)
{
    const struct checkpointer *c = &w->checkpointer;
    double used = budget_used(w), elapsed = (double)(w->now_usec - c->start_usec);

    return (uint64_t)fmax(
        0, fmin(c->schedule.timeout_usec - elapsed, (1 - used) * (elapsed + 1e6) / (used + 1e-9)));
}

/* The sync phase so far, less its waits. */
static double usec_spent_syncing(const struct world *w)
{
    const struct checkpointer *c = &w->checkpointer;

    return c->report.phase != PACE_PHASE_SYNC ? 0
                                              : fmax(0, (double)(w->now_usec - c->sync_start_usec) -
                                                            (double)c->report.sync_delay_usec);
}

static bool has_advice(const struct world *w)
{
    return w->scenario->module && w->now_usec < w->checkpointer.advised_usec + PACE_MAX_LEASE_USEC;
}

bool checkpointer_defers_flushes(const struct world *w)
{
    return has_advice(w) && (w->checkpointer.advice.flags & PACE_LEASE_DEFER_FLUSHES);
}

uint64_t checkpointer_clean_ahead_usec(const struct world *w)
{
    const struct checkpointer *c = &w->checkpointer;
    uint64_t until = c->advised_usec + c->advice.clean_ahead_usec;

    return has_advice(w) && until > w->now_usec ? until - w->now_usec : 0;
}

static void report(struct world *w, enum pace_question question)
{
    struct checkpointer *c = &w->checkpointer;

    c->report.question = (uint8_t)question;
    c->report.progress = schedule_share(c->schedule.progress);
    c->report.budget_used = schedule_share(budget_used(w));
    c->report.completion_target = schedule_share(completion_target(w));
    c->report.elapsed_usec = w->now_usec - c->start_usec;
    c->report.deadline_usec = deadline_usec(w);
    c->report.since_fsync_usec = w->now_usec - c->fsync_end_usec;
    c->report.file_inode = c->file + 1;
    c->advice = daemon_answer(w, &c->report);
    c->advised_usec = w->now_usec;
}

static bool may_wait(const struct world *w)
{
    const struct checkpointer *c = &w->checkpointer;
    double unsynced = schedule_unsynced_share(c->typical_sync_usec - usec_spent_syncing(w),
                                              budget_used(w), deadline_usec(w));

    return w->scenario->module &&
           schedule_allows_wait(&c->schedule, &c->report, budget_used(w), unsynced);
}

static bool must_wait(struct world *w, enum pace_question question, uint64_t *delay_usec)
{
    struct checkpointer *c = &w->checkpointer;

    if (!may_wait(w))
        return false;
    report(w, question);
    if (c->advice.bytes > 0)
        return false;
    c->resume_usec = w->now_usec + c->advice.usec;
    *delay_usec += c->advice.usec;
    c->schedule.hurried_delay_usec += c->is_immediate ? c->advice.usec : 0;
    return true;
}

static void begin(struct world *w, bool is_immediate)
{
    struct checkpointer *c = &w->checkpointer;
    struct postgres *pg = &w->postgres;
    uint64_t kept_wal_bytes = pg->lsn - c->start_lsn;

    c->start_usec = w->now_usec;
    c->start_lsn = pg->lsn;
    c->is_immediate = is_immediate;
    c->explicit_is_done |= is_immediate;
    c->buffers = c->processed = 0;
    for (uint64_t page = 0; (page = bitset_next(&pg->buffer_dirty, page)) != BITSET_NONE; page++) {
        bitset_add(&c->to_write, page);
        c->buffers++;
    }
    for (uint64_t page = 0; (page = bitset_next(&pg->imaged, page)) != BITSET_NONE;)
        bitset_remove(&pg->imaged, page);
    c->report = (struct pace_report){.phase = PACE_PHASE_WRITE,
                                     .is_spread = !is_immediate,
                                     .files_expected = c->report.files_synced};
    c->schedule = (struct schedule){.timeout_usec = c->schedule.timeout_usec,
                                    .buffers = (double)c->buffers,
                                    .kept_wal_bytes = (double)kept_wal_bytes};
}

static void begin_sync(struct world *w)
{
    struct checkpointer *c = &w->checkpointer;
    struct bitset *requested = &w->postgres.files_to_sync;

    for (uint64_t file; (file = bitset_next(requested, 0)) != BITSET_NONE;
         bitset_remove(requested, file))
        bitset_add(&c->to_sync, file);
    c->file = (uint64_t)(draw(&w->random) * (double)w->file_count);
    c->sync_start_usec = w->now_usec;
    c->report.phase = PACE_PHASE_SYNC;
}

static void offer_nap(struct world *w)
{
    struct checkpointer *c = &w->checkpointer;
    uint64_t usec = MAX(NAP_USEC, has_advice(w) ? MIN(c->advice.nap_usec, deadline_usec(w)) : 0);

    schedule_note_nap(&c->schedule, budget_used(w), interval_elapsed(w), completion_target(w));
    if (!has_advice(w) || !schedule_skips_nap(&c->schedule, c->advice.write_target))
        c->resume_usec = w->now_usec + usec;
}

/* Only a checkpoint that can be held back leaves its flushes to the daemon. */
static void flush(struct world *w)
{
    struct bitset *pages = &w->checkpointer.to_flush;
    bool defers = checkpointer_defers_flushes(w) && may_wait(w);

    for (uint64_t page; (page = bitset_next(pages, 0)) != BITSET_NONE; bitset_remove(pages, page))
        if (!defers)
            kernel_write_back(w, BY_CHECKPOINTER, page, 1);
}

static void write_buffer(struct world *w)
{
    struct checkpointer *c = &w->checkpointer;
    uint64_t page = bitset_next(&c->to_write, 0);

    if (c->unflushed >= FLUSH_PAGES || page == BITSET_NONE) {
        if (!STAILQ_EMPTY(&w->kernel.blocked[BY_CHECKPOINTER]) ||
            must_wait(w, PACE_ASK_WRITE, &c->report.write_delay_usec))
            return;
        flush(w);
        c->unflushed = 0;
    }
    if (page == BITSET_NONE) {
        begin_sync(w);
        return;
    }

    bitset_remove(&c->to_write, page);
    if (postgres_write_buffer(w, page)) {
        bitset_add(&c->to_flush, page);
        c->unflushed++;
    }
    if (!c->is_immediate &&
        (double)++c->processed / (double)c->buffers * completion_target(w) >= interval_elapsed(w))
        offer_nap(w);
}

static void note_duration(struct world *w)
{
    struct checkpointer *c = &w->checkpointer;
    struct outcome *outcome = &w->outcome;

    outcome->latest_share = fmax(outcome->latest_share, interval_elapsed(w));
    outcome->longest_checkpoint_seconds =
        fmax(outcome->longest_checkpoint_seconds, seconds_of(w->now_usec - c->start_usec));
    if (c->report.phase == PACE_PHASE_SYNC)
        outcome->longest_sync_seconds =
            fmax(outcome->longest_sync_seconds, seconds_of(w->now_usec - c->sync_start_usec));
}

static void sync_file(struct world *w)
{
    struct checkpointer *c = &w->checkpointer;

    if (w->kernel.unfinished[BY_CHECKPOINTER] > 0)
        return;
    if (c->in_fsync) {
        c->in_fsync = false;
        c->fsync_end_usec = w->now_usec;
        c->report.fsync_usec = w->now_usec - c->fsync_start_usec;
        c->report.files_synced++;
    }

    c->file = bitset_next(&c->to_sync, c->file);
    if (c->file == BITSET_NONE && (c->file = bitset_next(&c->to_sync, 0)) == BITSET_NONE) {
        note_duration(w);
        w->outcome.checkpoints++;
        c->typical_sync_usec = usec_spent_syncing(w);
        c->report.phase = PACE_PHASE_IDLE;
    } else if (!must_wait(w, PACE_ASK_SYNC, &c->report.sync_delay_usec)) {
        kernel_write_back(w, BY_CHECKPOINTER, c->file * w->file_pages, w->file_pages);
        bitset_remove(&c->to_sync, c->file);
        c->fsync_start_usec = w->now_usec;
        c->in_fsync = true;
    }
}

void checkpointer_tick(struct world *w)
{
    struct checkpointer *c = &w->checkpointer;
    uint64_t first_usec = w->scenario->first_checkpoint_at * USEC_PER_SEC;
    uint64_t explicit_usec = w->scenario->explicit_checkpoint_at * USEC_PER_SEC;

    if (w->now_usec < c->resume_usec)
        return;
    if (w->scenario->module && !c->in_fsync && w->now_usec >= c->advised_usec + REPORT_USEC)
        report(w, PACE_ASK_NOTHING);

    if (c->report.phase == PACE_PHASE_SYNC) {
        sync_file(w);
    } else if (c->report.phase == PACE_PHASE_WRITE) {
        for (int i = 0; i < BUFFERS_A_TICK && c->report.phase == PACE_PHASE_WRITE &&
                        w->now_usec >= c->resume_usec;
             i++)
            write_buffer(w);
    } else if (explicit_usec && w->now_usec >= explicit_usec && !c->explicit_is_done) {
        begin(w, true);
    } else if (interval_elapsed(w) >= 1 || (w->now_usec >= first_usec && c->start_usec == 0)) {
        begin(w, false);
    } else {
        c->resume_usec = w->now_usec + NAP_USEC;
    }
}

void checkpointer_finish(struct world *w)
{
    struct checkpointer *c = &w->checkpointer;

    if (c->report.phase != PACE_PHASE_IDLE)
        note_duration(w);
    bitset_free(&c->to_write);
    bitset_free(&c->to_flush);
    bitset_free(&c->to_sync);
}
