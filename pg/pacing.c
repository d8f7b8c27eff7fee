/*
 * The daemon only advises. Whether the checkpointer may wait at all is decided here, in
 * exemption(), from PostgreSQL's own state, and decided again at every step of a wait.
 */
#include "postgres.h"

#include <limits.h>
#include <poll.h>

#include "access/xlog.h"
#include "miscadmin.h"
#include "postmaster/bgwriter.h"
#include "utils/wait_event.h"

#include "module.h"
#include "protocol/schedule.h"
#include "server.h"

/* How soon a wait notices a reason to end, and how often it absorbs sync requests. */
#define STEP_MSEC 10

#define REPORT_USEC UINT64_C(250000)

/* An idle checkpointer wakes to report, to find a daemon that is back, and for its first answer. */
#define IDLE_WAKE_MSEC    1000
#define OPENING_WAKE_MSEC 100

/* An answer is read at the next wake, and its advice must last until the one after that. */
#define DEFERRING_WAKE_MSEC 300

static struct {
    struct checkpoint checkpoint;
    struct schedule schedule;
    bool has_napped; /* which proves it to be a spread one */
    uint64_t flushed_bytes;
    uint64_t queued_delay_usec; /* added while the request for the next one was hurrying it */
    uint64_t sync_began_usec;   /* after the start */
    uint64_t typical_sync_usec; /* the last sync phase, less its waits */
    struct pace_report report;
    uint64_t next_report_usec, fsync_began_usec, fsync_ended_usec;
    uint64_t lease_bytes, lease_end_usec, small_files_until_usec;
} state;

static struct budget current_budget(void)
{
    return checkpoint_budget(&state.checkpoint, &state.schedule);
}

static uint64_t usec_spent_syncing(void)
{
    uint64_t elapsed = checkpoint_elapsed_usec(&state.checkpoint);
    uint64_t excluded = state.sync_began_usec + state.report.sync_delay_usec;

    return state.report.phase == PACE_PHASE_SYNC && elapsed > excluded ? elapsed - excluded : 0;
}

static void enter_phase(enum pace_phase phase)
{
    if (state.report.phase == PACE_PHASE_SYNC && phase != PACE_PHASE_SYNC)
        state.typical_sync_usec = usec_spent_syncing();
    if (phase != PACE_PHASE_IDLE && checkpoint_follow(&state.checkpoint)) {
        bool may_pace = ckptd_enabled && !shutdown_is_requested();
        state.schedule = (struct schedule){.buffers = may_pace ? checkpoint_unwritten_buffers() : 0,
                                           .kept_wal_bytes =
                                               (double)checkpoint_kept_wal_bytes(&state.checkpoint),
                                           .hurried_delay_usec = (double)state.queued_delay_usec};
        state.report = (struct pace_report){.files_expected = state.report.files_synced};
        state.flushed_bytes = state.queued_delay_usec = 0;
        state.has_napped = false;
    }
    if (phase == state.report.phase)
        return;

    if (state.report.phase != PACE_PHASE_IDLE)
        state.report.progress = PACE_WHOLE;
    state.report.phase = (uint8_t)phase;
    state.report.elapsed_usec = checkpoint_elapsed_usec(&state.checkpoint);
    state.sync_began_usec = state.report.elapsed_usec;
    state.report.deadline_usec = 0;
    state.next_report_usec = 0;
}

static enum haste running_haste(void)
{
    return state.has_napped ? HASTE_NONE : requests_running_haste();
}

static bool overrules(enum haste haste)
{
    if (haste == HASTE_OF_BACKUP)
        return connection_has_flag(PACE_LEASE_BACKUP_CHECKPOINTS);
    return haste == HASTE_NONE ||
           (connection_has_flag(PACE_LEASE_FAST_CHECKPOINTS) && !checkpoint_may_be_critical());
}

static enum pace_exemption exemption(struct budget budget)
{
    enum haste running = running_haste(), queued = requests_queued_haste();

    state.report.is_spread = running == HASTE_NONE && queued == HASTE_NONE;
    if (DATA_IO_IS_DIRECT)
        return PACE_EXEMPT_DIRECT_IO;
    /* Backends may be waiting for a critical section to end, and any error in one is a PANIC. */
    if (CritSectionCount > 0 || checkpointer_has_other_duty() || queued == HASTE_OF_OTHERS ||
        !overrules(queued))
        return PACE_EXEMPT_DUTY;
    if (!overrules(running))
        return PACE_EXEMPT_IMMEDIATE;

    double unsynced =
        schedule_unsynced_share((double)state.typical_sync_usec - (double)usec_spent_syncing(),
                                budget.used, budget.deadline_usec);

    state.schedule.timeout_usec = (double)checkpoint_timeout_usec();
    return schedule_allows_wait(&state.schedule, &state.report, budget.used, unsynced)
               ? PACE_EXEMPT_NO
               : PACE_EXEMPT_MARGIN;
}

static void update_report(void)
{
    struct pace_report *report = &state.report;
    double flushed = (double)state.flushed_bytes / BLCKSZ / (state.schedule.buffers + 1);
    struct budget budget = current_budget();

    report->exemption = (uint8_t)exemption(budget);
    report->elapsed_usec = checkpoint_elapsed_usec(&state.checkpoint);
    report->deadline_usec = budget.deadline_usec;
    report->budget_used = schedule_share(budget.used);
    report->completion_target = schedule_share(CheckPointCompletionTarget);
    report->progress = schedule_share(
        report->phase == PACE_PHASE_SYNC ? 1 : Max(flushed, state.schedule.progress));
    report->since_fsync_usec = report->files_synced ? monotonic_usec() - state.fsync_ended_usec : 0;
}

static bool send_report(enum pace_question question)
{
    if (state.report.phase != PACE_PHASE_IDLE)
        update_report();
    else if (DATA_IO_IS_DIRECT)
        state.report.exemption = PACE_EXEMPT_DIRECT_IO;
    state.report.question = (uint8_t)question;
    state.next_report_usec = monotonic_usec() + REPORT_USEC;

    bool sent = connection_send(&state.report);
    state.report.written_requests = state.report.written_bytes = 0;
    return sent;
}

bool pacing_report_now(void)
{
    return send_report(PACE_ASK_NOTHING);
}

static void report_if_due(void)
{
    struct pace_lease unused;

    connection_receive(&unused, 0);
    if (monotonic_usec() >= state.next_report_usec)
        send_report(PACE_ASK_NOTHING);
}

/* The budget is read last, since that takes the spinlock that WAL insertion uses. */
static bool may_wait(void)
{
    return connection_is_attached() && overrules(running_haste()) &&
           exemption(current_budget()) == PACE_EXEMPT_NO;
}

bool pacing_has_time(void)
{
    if (state.report.phase != PACE_PHASE_IDLE)
        return may_wait();
    return !checkpointer_has_other_duty() && requests_queued_haste() == HASTE_NONE;
}

/* Starting new pages takes little time, and its fsyncs would mostly have to write them. */
bool pacing_may_flush(void)
{
    return pacing_has_time() ||
           (state.report.phase != PACE_PHASE_IDLE && connection_is_attached() &&
            exemption(current_budget()) == PACE_EXEMPT_MARGIN && state.report.is_spread);
}

/* A backup that hurries one checkpoint and then waits for its own has one limit for both. */
static void count_delay(uint64_t *phase_usec, uint64_t usec)
{
    *phase_usec += usec;
    if (!state.report.is_spread)
        state.schedule.hurried_delay_usec += (double)usec;
    if (requests_queued_haste() != HASTE_NONE)
        state.queued_delay_usec += usec;
}

/* Returns a lease with bytes, or an empty one as soon as the checkpointer must not wait. */
static struct pace_lease wait_for_lease(enum pace_question question, uint64_t *delay_usec)
{
    uint32 wait_event = *my_wait_event_info;
    uint64_t counted_usec = monotonic_usec(), ask_at_usec = 0;
    struct pace_lease lease = {0};
    bool asked = false;

    pgstat_report_wait_start(PG_WAIT_EXTENSION);
    while (lease.bytes == 0 && may_wait()) {
        if (asked && connection_receive(&lease, STEP_MSEC)) {
            asked = false;
            /* Only a question shows that the daemon has failed, so a long wait is cut up. */
            ask_at_usec = monotonic_usec() + Min(Max(lease.usec, STEP_MSEC * 1000), REPORT_USEC);
        } else if (asked) {
            lease.bytes = 0; /* it may hold a stale or a senseless answer */
        } else if (monotonic_usec() >= ask_at_usec) {
            asked = send_report(question);
        } else {
            poll(NULL, 0, STEP_MSEC);
        }

        /* If the queue filled up, backends would have to fsync for themselves. */
        if (lease.bytes == 0)
            AbsorbSyncRequests();

        uint64_t now_usec = monotonic_usec();
        count_delay(delay_usec, now_usec - counted_usec);
        counted_usec = now_usec;
    }
    pgstat_report_wait_start(wait_event);
    return lease;
}

int pacing_on_idle(void)
{
    enter_phase(PACE_PHASE_IDLE);
    if (!ckptd_enabled) {
        send_report(PACE_ASK_NOTHING); /* which hangs up instead */
        return INT_MAX;
    }
    report_if_due();
    if (connection_is_opening())
        return OPENING_WAKE_MSEC;

    /* All of a host's checkpointers wake together, so the daemon need not wake for each. */
    int msec = connection_has_flag(PACE_LEASE_DEFER_FLUSHES) ? DEFERRING_WAKE_MSEC : IDLE_WAKE_MSEC;
    return msec - (int)(monotonic_usec() / 1000 % (uint64_t)msec);
}

int pacing_on_nap(int msec)
{
    enter_phase(PACE_PHASE_WRITE);
    state.has_napped = true;

    struct budget budget = current_budget();
    schedule_note_nap(&state.schedule, budget.used, budget.elapsed, CheckPointCompletionTarget);
    report_if_due();

    struct pace_lease advice = connection_advice();
    if (!DATA_IO_IS_DIRECT && schedule_skips_nap(&state.schedule, advice.write_target))
        return 0;

    /* Nothing ends a nap when the budget runs out. */
    int stretched_msec = (int)(Min(advice.nap_usec, budget.deadline_usec) / 1000);
    return stretched_msec > msec && may_wait() ? stretched_msec : msec;
}

bool pacing_before_flush(int fd, uint64_t bytes)
{
    struct stat file;

    enter_phase(PACE_PHASE_WRITE);
    report_if_due();

    /* A lease is for one filesystem. */
    if (fstat(fd, &file) == 0 && file.st_dev != state.report.file_device) {
        state.report.file_device = file.st_dev;
        state.lease_bytes = 0;
    }
    if ((state.lease_bytes == 0 || monotonic_usec() >= state.lease_end_usec) && may_wait()) {
        struct pace_lease lease = wait_for_lease(PACE_ASK_WRITE, &state.report.write_delay_usec);
        state.lease_bytes = lease.bytes;
        state.lease_end_usec = monotonic_usec() + lease.usec;
    }
    state.lease_bytes -= Min(bytes, state.lease_bytes);
    state.flushed_bytes += bytes;

    /* A checkpoint that cannot be held back flushes as in stock, or its fsyncs would get it all. */
    if (deferral_holds() && may_wait())
        return false;
    state.report.written_requests++;
    state.report.written_bytes += bytes;
    return true;
}

bool pacing_before_sync(const struct stat *file)
{
    enter_phase(PACE_PHASE_SYNC);
    report_if_due();

    bool is_covered =
        file->st_size <= PACE_SMALL_FILE_BYTES && monotonic_usec() < state.small_files_until_usec;
    bool waits = !is_covered && may_wait();
    if (waits) {
        state.report.file_device = file->st_dev;
        state.report.file_inode = file->st_ino;
        struct pace_lease lease = wait_for_lease(PACE_ASK_SYNC, &state.report.sync_delay_usec);
        if (lease.bytes && (lease.flags & PACE_LEASE_SMALL_FILES))
            state.small_files_until_usec = monotonic_usec() + lease.usec;
    }
    state.fsync_began_usec = monotonic_usec();
    return waits;
}

uint64_t pacing_delay_usec(void)
{
    return state.checkpoint.start == CheckpointStats.ckpt_start_t
               ? state.report.write_delay_usec + state.report.sync_delay_usec
               : 0;
}

void pacing_after_sync(void)
{
    state.fsync_ended_usec = monotonic_usec();
    state.report.fsync_usec = state.fsync_ended_usec - state.fsync_began_usec;
    state.report.files_synced++;
}
