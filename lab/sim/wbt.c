/*
 * blk-wbt. It halves the writes that may be in flight after each window in which even the quickest
 * read missed its target, and otherwise doubles them. Writeback gets a part of that, and WAL all.
 */
#include <sys/param.h>

#include "world.h"

#define JUDGING_USEC (100 * USEC_PER_MSEC)
#define TARGET_USEC  (2 * USEC_PER_MSEC)
#define MAX_DEPTH    96u

void wbt_note_read(struct world *w, uint64_t usec)
{
    struct wbt *wbt = &w->kernel.wbt;

    wbt->quickest_read_usec = wbt->quickest_read_usec ? MIN(wbt->quickest_read_usec, usec) : usec;
}

void wbt_tick(struct world *w)
{
    struct wbt *wbt = &w->kernel.wbt;

    if (w->now_usec % JUDGING_USEC != TICK_USEC)
        return;
    wbt->depth = wbt->quickest_read_usec > TARGET_USEC ? (wbt->depth + 1) / 2
                                                       : MIN(MAX_DEPTH, MAX(1, wbt->depth) * 2);
    wbt->quickest_read_usec = 0;
}

bool wbt_admits(const struct world *w, enum writer writer)
{
    unsigned part = writer == BY_WAL || (writer == BY_CHECKPOINTER && w->checkpointer.in_fsync) ? 1
                    : writer == BY_FLUSHER                                                      ? 4
                                                                                                : 2;

    return !w->scenario->wbt || w->kernel.writes_in_flight < howmany(w->kernel.wbt.depth, part);
}
