/* A bulk load. It fills files of its own in order, and stops while the WAL buffers are full. */
#include "world.h"

#define WAL_BUFFER_BYTES (UINT64_C(16) << 20)

static uint64_t first_page(const struct world *w)
{
    return w->pages - (w->scenario->load_mb << 20) / PAGE_BYTES;
}

static void add_page(struct world *w, uint64_t page)
{
    w->postgres.lsn += PAGE_BYTES;
    kernel_dirty(w, page);
    if (!w->scenario->load_syncs)
        bitset_add(&w->postgres.files_to_sync, page / w->file_pages);
}

void loader_tick(struct world *w)
{
    const struct scenario *scenario = w->scenario;
    struct loader *loader = &w->loader;
    uint64_t first = first_page(w), began_usec = scenario->load_at * USEC_PER_SEC;

    if (scenario->load_mb == 0 || w->now_usec < began_usec || loader->is_done)
        return;
    w->outcome.load_seconds = seconds_of(w->now_usec - began_usec);

    if (first + loader->pages == w->pages) {
        if (scenario->load_syncs && !loader->is_syncing)
            kernel_write_back(w, BY_LOADER, first, loader->pages);
        loader->is_syncing = true;
        loader->is_done = w->kernel.unfinished[BY_LOADER] == 0;
    } else if (w->postgres.lsn - w->postgres.flushed_lsn < WAL_BUFFER_BYTES) {
        loader->bytes += scenario->load_mb_per_second * TICK_USEC;
        for (; loader->bytes >= PAGE_BYTES && first + loader->pages < w->pages;
             loader->bytes -= PAGE_BYTES)
            add_page(w, first + loader->pages++);
    }
}
