#include "lease.h"

#include <sys/param.h>

/* A checkpointer that was told to wait asks again well within this time, or has given up. */
#define DEMAND_USEC (150 * USEC_PER_MSEC)

/* The deadline of a checkpointer that has been silent for so long no longer presses on others. */
#define SILENCE_USEC (60 * USEC_PER_SEC)

struct pace_lease lease_answer(struct lease_state *state, const struct situation *situation)
{
    const struct pace_report *report = &situation->report;

    state->report = *report;
    state->reported_usec = situation->now_usec;
    state->advice = policies_advise(situation, &state->memory);
    if (report->question != PACE_ASK_NOTHING)
        (*(state->advice.lease.bytes ? &state->grants : &state->waits))++;

    struct pace_lease lease = state->advice.lease;
    lease.magic = PACE_MAGIC;
    lease.version = PACE_VERSION;
    lease.sequence = report->sequence;
    return lease;
}

bool lease_needs_snapshot(const struct lease_state *state, const struct pace_report *report)
{
    return report->question == PACE_ASK_SYNC && state->advice.demand == DEMAND_NONE;
}

uint64_t lease_deadline_usec(const struct lease_state *state, uint64_t now)
{
    uint64_t deadline = state->report.deadline_usec, age = now - state->reported_usec;

    if (state->report.phase == PACE_PHASE_IDLE || age > SILENCE_USEC)
        return NO_DEADLINE;
    return deadline - MIN(deadline, age);
}

struct claim lease_claim(const struct lease_state *state, struct file_id cluster, uint64_t now)
{
    if (now - state->reported_usec >= DEMAND_USEC)
        return (struct claim){0};
    return (struct claim){state->advice.demand, lease_deadline_usec(state, now), cluster,
                          report_file(&state->report)};
}
