#include "turn.h"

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

static void swap_cursors(struct turn *turn, struct backlog *backlog)
{
    struct file_id file = backlog->cursor_file;
    uint32_t chunk = backlog->cursor_chunk;

    backlog->cursor_file = turn->parked_file;
    backlog->cursor_chunk = turn->parked_chunk;
    turn->parked_file = file;
    turn->parked_chunk = chunk;
}

void turn_step(struct turn *turn, struct backlog *backlog, const struct claim *first,
               bool others_have_backlog, uint64_t interval_usec)
{
    bool wants_sweep = first->demand >= DEMAND_SYNC;
    bool is_contested = wants_sweep && others_have_backlog;

    /* It runs down slowly, so the gap between two fsyncs does not begin a new turn. */
    if (is_contested)
        turn->contested_usec =
            (turn->contested_usec + interval_usec) % (CLAIM_USEC + SUSPENSION_USEC);
    else
        turn->contested_usec -= MIN(turn->contested_usec, interval_usec);

    bool suspends = is_contested && turn->contested_usec >= CLAIM_USEC;
    if (suspends != turn->is_suspended)
        swap_cursors(turn, backlog);
    turn->is_suspended = suspends;
    turn->claim = *first;
    if (wants_sweep && !suspends)
        backlog_focus(backlog, first->file);
}

bool turn_is_elsewhere(const struct turn *turn, struct file_id cluster)
{
    return turn->is_suspended || (turn->claim.demand != DEMAND_NONE &&
                                  file_id_compare(turn->claim.cluster, cluster) != 0);
}
