/* Another process, which keeps a number of reads in flight on the same disk. */
#include "world.h"

#define SCAN_PAGES UINT64_C(16)

void neighbour_tick(struct world *w)
{
    const struct scenario *scenario = w->scenario;
    struct neighbour *n = &w->neighbour;
    uint64_t pages = scenario->neighbour_scans ? SCAN_PAGES : 1;

    if (w->now_usec < scenario->neighbour_at * USEC_PER_SEC ||
        (scenario->neighbour_until && w->now_usec >= scenario->neighbour_until * USEC_PER_SEC))
        return;
    while (w->kernel.unfinished[BY_NEIGHBOUR] < scenario->neighbour_reads) {
        n->page = scenario->neighbour_scans ? (n->page + pages) % w->pages
                                            : (uint64_t)(draw(&n->random) * (double)w->pages);
        kernel_submit(w, BY_NEIGHBOUR, n->page * PAGE_BYTES, pages * PAGE_BYTES, NULL);
        w->outcome.neighbour_reads++;
    }
}
