/*
 * Takes one device from a sample to actions. The daemon, the simulator and `ckptctl replay` differ
 * only in where their samples come from, and in what they do with the ranges that it hands out.
 */
#pragma once

#include "arbiter.h"
#include "controller.h"

struct pacer {
    struct controller controller;
    struct backlog backlog;
    struct arbiter arbiter;

    /* Of the latest step. */
    enum limit limit;
    enum demand demand;
    uint64_t steps;
};

/* All that a step is told. */
struct step {
    struct sample sample; /* its demand is taken from the claim */
    struct claim claim;   /* the most pressing of the checkpointers' */
    bool others_have_backlog;
    uint64_t max_bytes_per_second, latency_target_usec;
    struct capacity quota;
};

/* Starts from what an earlier run has learned, if that is anything. */
void pacer_init(struct pacer *pacer, const struct knowledge *known);

struct decision pacer_step(struct pacer *pacer, const struct step *step);

/* How old the snapshot of the backlog may be, for a step or for the lease of an fsync. */
uint64_t pacer_snapshot_usec(const struct pacer *pacer, bool is_for_fsync);

/*
 * Hands out the next range to write, of about `max_cost` at most, and deducts it from the decision.
 * The caller charges the controller for what it does write.
 */
bool pacer_take(struct pacer *pacer, struct decision *decision, double max_cost,
                struct dirty_range *range);
