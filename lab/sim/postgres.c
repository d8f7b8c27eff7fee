/* The clients, the WAL, the buffer pool and the background writer, with their default settings. */
#include <sys/param.h>

#include "base/cleanup.h"
#include "world.h"

#define RECORD_BYTES UINT64_C(250)
#define IMAGE_BYTES  UINT64_C(7400)

#define BGWRITER_USEC        (200 * USEC_PER_MSEC)
#define BGWRITER_MAX_PAGES   100
#define BGWRITER_BATCH_PAGES 4000
#define BGWRITER_FLUSH_PAGES 64

/* A batch changes a page at each tick, unless its WAL buffers are full. */
#define WAL_BUFFER_BYTES 1048576

/* The kernel's usual limit. */
#define MAX_WAL_REQUEST_PAGES 160

void postgres_init(struct world *w)
{
    struct postgres *pg = &w->postgres;

    pg->pool_pages = (w->scenario->shared_buffers_mb << 20) / PAGE_BYTES;
    pg->pool = must(calloc(pg->pool_pages, sizeof(*pg->pool)));
    new_bitset(&pg->in_pool, w->pages);
    new_bitset(&pg->was_used, w->pages);
    new_bitset(&pg->buffer_dirty, w->pages);
    new_bitset(&pg->imaged, w->pages);
    new_bitset(&pg->bgwriter_pending, w->pages);
    new_bitset(&pg->files_to_sync, w->file_count);
}

bool postgres_write_buffer(struct world *w, uint64_t page)
{
    if (!bitset_has(&w->postgres.buffer_dirty, page))
        return false;
    bitset_remove(&w->postgres.buffer_dirty, page);
    bitset_add(&w->postgres.files_to_sync, page / w->file_pages);
    kernel_dirty(w, page);
    return true;
}

void postgres_flush(struct world *w, enum writer writer, struct bitset *pages)
{
    for (uint64_t page; (page = bitset_next(pages, 0)) != BITSET_NONE; bitset_remove(pages, page))
        if (!checkpointer_defers_flushes(w))
            kernel_write_back(w, writer, page, 1);
}

static uint64_t random_page(struct world *w)
{
    uint64_t page = (uint64_t)(draw(&w->random) * (double)w->table_pages);
    bool is_hot =
        w->scenario->hot_percent && draw(&w->random) * 100 < (double)w->scenario->hot_percent;

    return is_hot ? page - page % 100 : page;
}

/* The clock sweep spares a buffer once, if it has been used again since it was filled. */
static uint64_t *next_victim(struct postgres *pg)
{
    for (;; pg->allocations++) {
        uint64_t *buffer = &pg->pool[pg->allocations % pg->pool_pages];
        if (pg->allocations < pg->pool_pages || !bitset_has(&pg->was_used, *buffer))
            return buffer;
        bitset_remove(&pg->was_used, *buffer);
    }
}

static void change_page(struct world *w, uint64_t page)
{
    struct postgres *pg = &w->postgres;

    if (bitset_has(&pg->in_pool, page)) {
        bitset_add(&pg->was_used, page);
    } else {
        uint64_t *buffer = next_victim(pg);
        if (pg->allocations++ >= pg->pool_pages) {
            postgres_write_buffer(w, *buffer);
            bitset_remove(&pg->in_pool, *buffer);
        }
        bitset_add(&pg->in_pool, *buffer = page);
    }
    bitset_add(&pg->buffer_dirty, page);
    pg->lsn += RECORD_BYTES + (bitset_has(&pg->imaged, page) ? 0 : IMAGE_BYTES);
    bitset_add(&pg->imaged, page);
}

void postgres_preload(struct world *w)
{
    const struct scenario *s = w->scenario;

    for (uint64_t i = 0; i < s->preload_seconds * s->tps * s->pages_changed; i++)
        change_page(w, random_page(w));
    w->postgres.lsn = 0;
    w->postgres.allocations_seen = w->postgres.allocations;
}

static void commit(struct world *w, struct client *client)
{
    change_page(w, client->page);
    for (uint64_t i = 1; i < w->scenario->pages_changed; i++)
        change_page(w, random_page(w));
    client->lsn = w->postgres.lsn;
    client->state = CLIENT_COMMITTING;
}

static void record_latency(struct world *w, uint64_t due_usec)
{
    double usec = (double)(w->now_usec - due_usec + 1);

    w->recent_worst_ms = fmax(w->recent_worst_ms, usec / 1000);
    if (usec > LATE_MS * 1000) {
        w->outcome.stalls += w->now_usec > w->late_at_usec + USEC_PER_SEC;
        w->late_at_usec = w->now_usec;
    }
    if (due_usec >= w->scenario->warmup_seconds * USEC_PER_SEC)
        w->latencies[MIN((size_t)(log(usec) / log(LATENCY_STEP)), LATENCY_BUCKETS - 1)]++;
}

static uint64_t take_due(struct world *w)
{
    uint64_t due = w->postgres.next_due_usec;
    w->postgres.next_due_usec += (uint64_t)(0.5 - log(1 - draw(&w->random)) * (double)USEC_PER_SEC /
                                                      (double)w->scenario->tps);
    return due;
}

void postgres_on_done(struct world *w, enum writer writer, struct client *client)
{
    struct postgres *pg = &w->postgres;

    if (writer == BY_READER)
        commit(w, client);
    if (writer != BY_WAL)
        return;

    struct tally *flushes = &w->kernel.sample.wal_flushes;
    *flushes = tally_add(*flushes, (struct tally){1, 0, w->now_usec - pg->flushing_usec});
    pg->flushed_lsn = pg->flushing_lsn;
    for (client = pg->clients; client < pg->clients + CLIENTS; client++)
        if (client->state == CLIENT_COMMITTING && client->lsn <= pg->flushed_lsn) {
            record_latency(w, client->due_usec);
            client->state = CLIENT_IDLE;
        }
}

static void run_clients(struct world *w)
{
    struct postgres *pg = &w->postgres;

    for (size_t i = 0; i < CLIENTS && pg->next_due_usec <= w->now_usec; i++) {
        struct client *client = &pg->clients[i];
        if (client->state != CLIENT_IDLE)
            continue;
        client->due_usec = take_due(w);
        client->page = random_page(w);
        client->state = CLIENT_READING;
        if (draw(&w->random) * 100 < (double)w->scenario->read_percent)
            kernel_submit(w, BY_READER, client->page * PAGE_BYTES, PAGE_BYTES, client);
        else
            commit(w, client);
    }
}

/* It cleans ahead of the victims, twice as far as they came in its last round, or as told. */
static void run_bgwriter(struct world *w)
{
    struct postgres *pg = &w->postgres;
    uint64_t rounds = checkpointer_clean_ahead_usec(w) / BGWRITER_USEC;
    uint64_t most = rounds ? BGWRITER_BATCH_PAGES : BGWRITER_MAX_PAGES;
    uint64_t reach = pg->allocations +
                     MIN((rounds + 2) * (pg->allocations - pg->allocations_seen), pg->pool_pages);

    pg->allocations_seen = pg->allocations;
    pg->cleaned = MAX(pg->cleaned, MAX(pg->allocations, pg->pool_pages));
    for (unsigned written = 0; written < most && pg->cleaned < reach; pg->cleaned++) {
        uint64_t page = pg->pool[pg->cleaned % pg->pool_pages];
        if (bitset_has(&pg->was_used, page) || !postgres_write_buffer(w, page))
            continue;
        written++;
        bitset_add(&pg->bgwriter_pending, page);
        if (++pg->bgwriter_pending_count % BGWRITER_FLUSH_PAGES == 0 &&
            w->scenario->bgwriter_flushes)
            postgres_flush(w, BY_BGWRITER, &pg->bgwriter_pending);
    }
}

void postgres_tick(struct world *w)
{
    const struct scenario *scenario = w->scenario;
    struct postgres *pg = &w->postgres;

    run_clients(w);
    if (pg->batch_done < scenario->batch_pages &&
        w->now_usec >= scenario->batch_at * USEC_PER_SEC &&
        pg->lsn - pg->flushed_lsn < WAL_BUFFER_BYTES) {
        change_page(w, random_page(w));
        pg->batch_done++;
    }
    if (w->now_usec % BGWRITER_USEC == 0 && STAILQ_EMPTY(&w->kernel.blocked[BY_BGWRITER]))
        run_bgwriter(w);

    if (pg->flushing_lsn == pg->flushed_lsn && pg->lsn > pg->flushed_lsn) {
        uint64_t end = howmany(pg->lsn, PAGE_BYTES);
        for (uint64_t page = pg->flushed_lsn / PAGE_BYTES; page < end;
             page += MAX_WAL_REQUEST_PAGES)
            kernel_submit(w, BY_WAL, page * PAGE_BYTES,
                          MIN(end - page, MAX_WAL_REQUEST_PAGES) * PAGE_BYTES, NULL);
        pg->flushing_lsn = pg->lsn;
        pg->flushing_usec = w->now_usec;
    }
}

void postgres_finish(struct world *w)
{
    struct postgres *pg = &w->postgres;

    while (pg->next_due_usec <= w->now_usec)
        record_latency(w, take_due(w));
    free(pg->pool);
    bitset_free(&pg->in_pool);
    bitset_free(&pg->was_used);
    bitset_free(&pg->buffer_dirty);
    bitset_free(&pg->imaged);
    bitset_free(&pg->bgwriter_pending);
    bitset_free(&pg->files_to_sync);
}
