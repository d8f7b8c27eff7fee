/*
 * The daemon only advises. Whether the checkpointer may wait at all is decided here, in
 * exemption(), from PostgreSQL's own state, and decided again at every step of a wait.
 */
#include "postgres.h"

#include <limits.h>
#include <poll.h>

#include "postmaster/bgwriter.h"
#include "utils/wait_event.h"

#include "checkpoint.h"
#include "connection.h"
#include "module.h"
#include "pacing.h"

/*
 * The margins, as shares of the checkpoint's budget. PostgreSQL naps only while it is ahead of its
 * schedule, so the write phase can never be held further behind than WRITE_MARGIN.
 */
#define WRITE_MARGIN   0.03
#define LAST_WAIT      0.95
#define MAX_SYNC_DELAY (1.0 / 3)

/* An immediate checkpoint has no schedule. If it is paced, this bounds its whole delay. */
#define MAX_FAST_DELAY_USEC UINT64_C(30000000)

/* How soon a wait notices a reason to end, and how often it absorbs sync requests. */
#define STEP_MSEC 10

#define REPORT_USEC UINT64_C(250000)

/* An idle checkpointer wakes to report, to find a daemon that is back, and for its first answer. */
#define IDLE_WAKE_MSEC    1000
#define OPENING_WAKE_MSEC 100

static struct {
    struct checkpoint checkpoint;
    bool has_napped; /* the only proof that it is not immediate */
    double used_at_nap;
    uint64_t sync_began_usec;   /* after the start */
    uint64_t typical_sync_usec; /* the last sync phase, less its waits */
    struct pace_report report;
    uint64_t next_report_usec, next_progress_usec;
    uint64_t lease_bytes, lease_end_usec;
} state;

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
        state.has_napped = false;
        state.report = (struct pace_report){0};
        state.next_progress_usec = 0;
    }
    if (phase == state.report.phase)
        return;

    if (state.report.phase != PACE_PHASE_IDLE)
        state.report.progress = PACE_PROGRESS_WHOLE;
    state.report.phase = (uint8_t)phase;
    state.report.elapsed_usec = checkpoint_elapsed_usec(&state.checkpoint);
    state.sync_began_usec = state.report.elapsed_usec;
    state.report.deadline_usec = 0;
    state.next_report_usec = 0;
}

static enum pace_exemption exemption(void)
{
    uint64_t write_delay = state.report.write_delay_usec, sync_delay = state.report.sync_delay_usec;
    uint64_t max_delay = (uint64_t)((double)checkpoint_timeout_usec() * MAX_SYNC_DELAY);

    if (checkpointer_has_other_duty())
        return PACE_EXEMPT_DUTY;
    if (!state.has_napped && (!connection_paces_fast_checkpoints() || checkpoint_may_be_critical()))
        return PACE_EXEMPT_IMMEDIATE;

    /* Only now, because this takes the spinlock that WAL insertion uses. */
    double used = checkpoint_budget_used(&state.checkpoint);
    bool within_margin;

    if (!state.has_napped) {
        within_margin = write_delay + sync_delay < Min(max_delay, MAX_FAST_DELAY_USEC);
    } else if (state.report.phase == PACE_PHASE_WRITE) {
        within_margin = used < state.used_at_nap + WRITE_MARGIN;
    } else {
        within_margin = sync_delay < max_delay;
    }

    /* The fsyncs that are left must still fit, if they take as long as they did last time. */
    double to_sync_usec = (double)state.typical_sync_usec - (double)usec_spent_syncing();
    used += Max(0, to_sync_usec) / (double)checkpoint_timeout_usec();
    return within_margin && used < LAST_WAIT ? PACE_EXEMPT_NO : PACE_EXEMPT_MARGIN;
}

static void update_report(void)
{
    struct pace_report *report = &state.report;

    report->exemption = (uint8_t)exemption();
    report->elapsed_usec = checkpoint_elapsed_usec(&state.checkpoint);
    report->deadline_usec = checkpoint_deadline_usec(&state.checkpoint);

    if (report->phase == PACE_PHASE_SYNC) {
        report->progress = PACE_PROGRESS_WHOLE;
    } else if (monotonic_usec() >= state.next_progress_usec) {
        report->progress = (uint32_t)(checkpoint_progress(&state.checkpoint) * PACE_PROGRESS_WHOLE);
        state.next_progress_usec = monotonic_usec() + REPORT_USEC;
    }
}

static bool send_report(enum pace_question question)
{
    if (state.report.phase != PACE_PHASE_IDLE)
        update_report();
    state.report.question = (uint8_t)question;
    state.next_report_usec = monotonic_usec() + REPORT_USEC;

    bool sent = connection_send(&state.report);
    state.report.written_requests = state.report.written_bytes = 0;
    return sent;
}

static void report_if_due(void)
{
    struct pace_lease unused;

    connection_receive(&unused, 0);
    if (monotonic_usec() >= state.next_report_usec)
        send_report(PACE_ASK_NOTHING);
}

static bool may_wait(void)
{
    return connection_is_attached() && exemption() == PACE_EXEMPT_NO;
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
            ask_at_usec = monotonic_usec() + Max(lease.usec, STEP_MSEC * 1000);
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
        *delay_usec += now_usec - counted_usec;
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
    return connection_is_opening() ? OPENING_WAKE_MSEC : IDLE_WAKE_MSEC;
}

void pacing_on_nap(void)
{
    enter_phase(PACE_PHASE_WRITE);
    state.has_napped = true;
    state.used_at_nap = checkpoint_budget_used(&state.checkpoint);
    report_if_due();
}

void pacing_before_write(uint64_t bytes)
{
    enter_phase(PACE_PHASE_WRITE);
    report_if_due();

    if ((state.lease_bytes == 0 || monotonic_usec() >= state.lease_end_usec) && may_wait()) {
        struct pace_lease lease = wait_for_lease(PACE_ASK_WRITE, &state.report.write_delay_usec);
        state.lease_bytes = lease.bytes;
        state.lease_end_usec = monotonic_usec() + lease.usec;
    }
    state.lease_bytes -= Min(bytes, state.lease_bytes);
    state.report.written_requests++;
    state.report.written_bytes += bytes;
}

bool pacing_before_sync(const struct stat *file)
{
    enter_phase(PACE_PHASE_SYNC);
    report_if_due();

    bool waits = may_wait();
    if (waits) {
        state.report.file_device = file->st_dev;
        state.report.file_inode = file->st_ino;
        wait_for_lease(PACE_ASK_SYNC, &state.report.sync_delay_usec);
    }
    state.report.files_synced++;
    return waits;
}
