#include "world.h"

#include <sys/param.h>

#include "base/cleanup.h"

/* SplitMix64. */
double draw(uint64_t *random)
{
    uint64_t bits = *random += UINT64_C(0x9e3779b97f4a7c15);

    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return ldexp((double)((bits ^ bits >> 31) >> 11), -53);
}

void new_bitset(struct bitset *set, uint64_t limit)
{
    if (!bitset_init(set, limit))
        must(NULL);
}

static void summarize(struct world *w)
{
    uint64_t all = 0, late = 0, seen = 0;

    for (size_t i = 0; i < LATENCY_BUCKETS; i++)
        all += w->latencies[i];
    for (size_t i = 0; seen < all; seen += w->latencies[i++]) {
        w->outcome.max_ms = pow(LATENCY_STEP, (double)i + 0.5) / 1000;
        if (seen * 100 < all * 99)
            w->outcome.p99_ms = w->outcome.max_ms;
        if (w->outcome.max_ms > LATE_MS)
            late += w->latencies[i];
    }
    w->outcome.late_share = (double)late / (double)MAX(all, 1);
}

struct outcome sim_run(const struct scenario *scenario)
{
    CLEANUP(free_memory) struct world *w = must(calloc(1, sizeof(*w)));

    w->scenario = scenario;
    w->random = scenario->seed;
    w->pages = w->table_pages = (scenario->data_mb << 20) / PAGE_BYTES;
    w->file_pages = (scenario->file_mb << 20) / PAGE_BYTES;
    if (scenario->load_mb)
        w->pages = roundup(w->pages, w->file_pages) + (scenario->load_mb << 20) / PAGE_BYTES;
    w->file_count = howmany(w->pages, w->file_pages);
    kernel_init(w);
    postgres_init(w);
    postgres_preload(w);
    checkpointer_init(w);
    daemon_init(w);

    while (w->now_usec < scenario->seconds * USEC_PER_SEC) {
        w->now_usec += TICK_USEC;
        postgres_tick(w);
        checkpointer_tick(w);
        neighbour_tick(w);
        loader_tick(w);
        daemon_tick(w);
        flusher_tick(w);
        wbt_tick(w);
        kernel_tick(w);
    }

    daemon_finish(w);
    checkpointer_finish(w);
    postgres_finish(w);
    kernel_free(w);
    summarize(w);
    return w->outcome;
}
