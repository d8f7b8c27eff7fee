/*
 * Takes a checkpointer's report to its lease, and keeps what follows from the two until the next.
 * The daemon, the simulator and `ckptctl replay` all answer through this.
 */
#pragma once

#include "core/control/arbiter.h"
#include "policy.h"

/* The zero value is that of a checkpointer whose module has not reported. */
struct lease_state {
    struct pace_report report;
    uint64_t reported_usec;
    struct policy_memory memory;
    struct advice advice; /* the answer to the report */
    uint64_t grants, waits;
};

struct pace_lease lease_answer(struct lease_state *state, const struct situation *situation);

/* The first answer about a file depends on what has just been dirtied in it. */
bool lease_needs_snapshot(const struct lease_state *state, const struct pace_report *report);

/* From `now_usec` to the running checkpoint's deadline, or NO_DEADLINE. */
uint64_t lease_deadline_usec(const struct lease_state *state, uint64_t now_usec);

/* What that cluster's checkpointer wants of the drain now. */
struct claim lease_claim(const struct lease_state *state, struct file_id cluster,
                         uint64_t now_usec);
