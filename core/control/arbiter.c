#include "arbiter.h"

#include <sys/param.h>

/* Most files converge within the first. Together they are well under the kernel's 30 s expiry. */
#define CLAIM_USEC      (8 * USEC_PER_SEC)
#define SUSPENSION_USEC (2 * USEC_PER_SEC)

bool claim_precedes(const struct claim *a, const struct claim *b)
{
    if (a->demand == DEMAND_NONE || b->demand == DEMAND_NONE)
        return a->demand != DEMAND_NONE;
    if ((a->demand == DEMAND_FAST_SYNC) != (b->demand == DEMAND_FAST_SYNC))
        return a->demand == DEMAND_FAST_SYNC;
    return a->deadline_usec < b->deadline_usec;
}

static void swap_cursors(struct arbiter *arbiter, struct backlog *backlog)
{
    struct file_id file = backlog->cursor_file;
    uint32_t chunk = backlog->cursor_chunk;

    backlog->cursor_file = arbiter->parked_file;
    backlog->cursor_chunk = arbiter->parked_chunk;
    arbiter->parked_file = file;
    arbiter->parked_chunk = chunk;
}

void arbiter_step(struct arbiter *arbiter, struct backlog *backlog, const struct claim *first,
                  bool others_have_backlog, uint64_t interval_usec)
{
    bool wants_sweep = first->demand >= DEMAND_SYNC;
    bool is_contested = wants_sweep && others_have_backlog;

    /* It runs down slowly, so the gap between two fsyncs does not begin a new turn. */
    if (is_contested)
        arbiter->contested_usec =
            (arbiter->contested_usec + interval_usec) % (CLAIM_USEC + SUSPENSION_USEC);
    else
        arbiter->contested_usec -= MIN(arbiter->contested_usec, interval_usec);

    bool suspends = is_contested && arbiter->contested_usec >= CLAIM_USEC;
    if (suspends != arbiter->is_suspended)
        swap_cursors(arbiter, backlog);
    arbiter->is_suspended = suspends;
    arbiter->claim = *first;
    if (wants_sweep && !suspends)
        backlog_focus(backlog, first->file);
}

bool arbiter_serves_another(const struct arbiter *arbiter, struct file_id cluster)
{
    return arbiter->is_suspended || (arbiter->claim.demand != DEMAND_NONE &&
                                     file_id_compare(arbiter->claim.cluster, cluster) != 0);
}
