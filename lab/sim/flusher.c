/*
 * The kernel's flusher. It wakes now and then, and writes whole each file that became dirty long
 * enough ago. Only its own visit makes a file new again: a drain or an fsync does not.
 */
#include "base/cleanup.h"
#include "world.h"

/* Five seconds, as the kernel's timer wheel rounds them. */
#define WAKE_USEC (5120 * USEC_PER_MSEC)

/* It sends so many at once, and then waits for room in the queue. */
#define PLUG_REQUESTS 32

void flusher_init(struct world *w)
{
    struct kernel *kernel = &w->kernel;
    uint64_t random = w->scenario->seed;

    kernel->expires_usec = must(calloc(w->file_count, sizeof(uint64_t)));
    kernel->flusher_file = w->file_count;
    kernel->flusher_wakes_usec = w->scenario->seed * 1237 % 5000 * USEC_PER_MSEC;
    for (uint64_t file = 0; w->scenario->staggered && file < w->file_count; file++)
        kernel->expires_usec[file] =
            (uint64_t)(draw(&random) * (double)(w->scenario->expiry_seconds * USEC_PER_SEC));
}

void flusher_note_dirty(struct world *w, uint64_t file)
{
    if (w->kernel.expires_usec[file] == 0)
        w->kernel.expires_usec[file] = w->now_usec + w->scenario->expiry_seconds * USEC_PER_SEC;
}

uint64_t flusher_age_usec(const struct world *w, uint64_t file)
{
    return w->now_usec + w->scenario->expiry_seconds * USEC_PER_SEC - w->kernel.expires_usec[file];
}

static bool has_expired(const struct kernel *kernel)
{
    uint64_t expires = kernel->expires_usec[kernel->flusher_file];

    return expires > 0 && expires <= kernel->flusher_woke_usec;
}

/* It finds a file's pages as it goes, and so also writes those that are dirtied ahead of it. */
static void write_on(struct world *w)
{
    struct kernel *kernel = &w->kernel;
    uint64_t first = kernel->flusher_file * w->file_pages, end = first + w->file_pages;
    uint64_t page = has_expired(kernel) ? bitset_next(&kernel->dirty, kernel->flusher_page) : end;

    if (page < end) {
        kernel->flusher_was_seen = true;
        kernel->flusher_page = page - page % CHUNK_PAGES + CHUNK_PAGES;
        kernel_write_back(w, BY_FLUSHER, page, kernel->flusher_page - page);
        return;
    }
    if (has_expired(kernel))
        kernel->expires_usec[kernel->flusher_file] = 0;
    if (bitset_next(&kernel->dirty, first) < end)
        flusher_note_dirty(w, kernel->flusher_file);
    kernel->flusher_page = end;
    if (++kernel->flusher_file == w->file_count)
        kernel->flusher_wakes_usec = w->now_usec + WAKE_USEC;
}

void flusher_tick(struct world *w)
{
    struct kernel *kernel = &w->kernel;

    if (w->scenario->expiry_seconds == 0 || w->now_usec < kernel->flusher_wakes_usec)
        return;
    if (kernel->flusher_file == w->file_count) {
        kernel->flusher_file = kernel->flusher_page = 0;
        kernel->flusher_woke_usec = w->now_usec;
    }
    while (kernel->flusher_file < w->file_count && kernel->waiting[BY_FLUSHER] < PLUG_REQUESTS)
        write_on(w);
}
