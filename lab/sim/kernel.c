/* The page cache, and a device queue of limited depth. WAL lies after the table. */
#include <sys/param.h>

#include "base/cleanup.h"
#include "world.h"

#define QUEUE_DEPTH       128
#define MAX_REQUEST_PAGES 128
#define WAL_AREA_BYTES    (UINT64_C(2) << 30)

struct io {
    struct disk_request request;
    STAILQ_ENTRY(io) link;
    enum writer writer;
    struct client *client;
    struct work work;
    uint64_t start_usec;
};

static void choose_disk(struct kernel *kernel, const char *description)
{
    char error[256];

    if (!disk_params_parse(description, &kernel->disk.params, error, sizeof(error))) {
        fprintf(stderr, "%s\n", error);
        exit(2);
    }
}

void kernel_init(struct world *w)
{
    struct kernel *kernel = &w->kernel;

    if (disk_init(&kernel->disk, w->pages * PAGE_BYTES + WAL_AREA_BYTES) < 0)
        must(NULL);
    kernel->disk.random = w->scenario->seed;
    choose_disk(kernel, w->scenario->disk);
    new_bitset(&kernel->dirty, w->pages);
    flusher_init(w);
    STAILQ_INIT(&kernel->queued);
    for (enum writer writer = 0; writer < WRITERS; writer++)
        STAILQ_INIT(&kernel->blocked[writer]);
}

void kernel_dirty(struct world *w, uint64_t page)
{
    if (w->scenario->floor || w->now_usec == 0)
        return;
    bitset_add(&w->kernel.dirty, page);
    flusher_note_dirty(w, page / w->file_pages);
}

void kernel_submit(struct world *w, enum writer writer, uint64_t offset, uint64_t bytes,
                   struct client *client)
{
    struct io *io = must(malloc(sizeof(*io)));
    bool is_write = writer != BY_READER && writer != BY_NEIGHBOUR;

    if (writer == BY_WAL)
        offset = w->pages * PAGE_BYTES + offset % (WAL_AREA_BYTES / 2);
    *io = (struct io){.request = {.is_write = is_write && bytes > 0,
                                  .is_flush = bytes == 0,
                                  .offset = offset,
                                  .bytes = bytes,
                                  .owner = io},
                      .writer = writer,
                      .client = client,
                      .start_usec = w->now_usec};
    STAILQ_INSERT_TAIL(&w->kernel.blocked[writer], io, link);
    w->kernel.waiting[writer]++;
    w->kernel.unfinished[writer]++;
}

void kernel_write_back(struct world *w, enum writer writer, uint64_t first, uint64_t pages)
{
    struct bitset *dirty = &w->kernel.dirty;

    for (uint64_t page = first; (page = bitset_next(dirty, page)) < first + pages;) {
        uint64_t start = page;
        while (page < MIN(first + pages, start + MAX_REQUEST_PAGES) && bitset_has(dirty, page))
            bitset_remove(dirty, page++);
        kernel_submit(w, writer, start * PAGE_BYTES, (page - start) * PAGE_BYTES, NULL);
    }
}

/* As the probes do it. */
static struct work locate(struct kernel *kernel, const struct io *io)
{
    enum writer stream = io->request.is_write ? MIN(io->writer, BY_BGWRITER) : BY_READER;
    uint64_t *last_end = &kernel->last_end[stream];
    uint64_t offset = io->request.offset, bytes = io->request.bytes, end = *last_end;

    *last_end = offset + bytes;
    if (offset <= end && offset + PAGE_BYTES >= end)
        return (struct work){.bytes = bytes, .streamed_bytes = bytes};
    return offset - end < FAR_BYTES ? (struct work){1, bytes, 1, offset - end, 0}
                                    : work_scattered(1, bytes);
}

/* A writer's next request is made, and its wait begins, once the one before has got in. */
static bool let_in(struct world *w, enum writer writer)
{
    struct kernel *kernel = &w->kernel;
    struct io *io = STAILQ_FIRST(&kernel->blocked[writer]);

    if (!io || (io->request.is_write && !wbt_admits(w, writer)))
        return false;
    STAILQ_REMOVE_HEAD(&kernel->blocked[writer], link);
    STAILQ_INSERT_TAIL(&kernel->queued, io, link);
    if (--kernel->waiting[writer] > 0)
        STAILQ_FIRST(&kernel->blocked[writer])->start_usec = w->now_usec;
    if (!io->request.is_flush)
        io->work = locate(kernel, io);
    kernel->sample.in_flight++;
    kernel->writes_in_flight += io->request.is_write;
    if (io->request.is_write)
        kernel->turn = writer + 1;
    return true;
}

/* Those who wait for room in the queue take turns. */
static void dispatch(struct world *w)
{
    struct kernel *kernel = &w->kernel;
    struct io *io;

    for (unsigned misses = 0; misses < WRITERS && kernel->sample.in_flight < QUEUE_DEPTH;)
        misses = let_in(w, (kernel->turn + misses) % WRITERS) ? 0 : misses + 1;
    while ((io = STAILQ_FIRST(&kernel->queued)) &&
           kernel->host_free_usec < w->now_usec + TICK_USEC) {
        STAILQ_REMOVE_HEAD(&kernel->queued, link);
        kernel->host_free_usec =
            MAX(kernel->host_free_usec, w->now_usec) + w->scenario->request_usec;
        disk_submit(&kernel->disk, &io->request, w->now_usec * 1000);
    }
}

static void complete(struct world *w, struct io *io)
{
    struct kernel *kernel = &w->kernel;
    struct sample *sample = &kernel->sample;
    const struct disk_request *request = &io->request;
    struct tally done = {1, request->bytes, w->now_usec - io->start_usec};

    if (request->is_write) {
        sample->writes = tally_add(sample->writes, done);
        kernel->writes_in_flight--;
        kernel->written_bytes += request->bytes;
        if (io->writer != BY_WAL)
            kernel->writeback = tally_add(kernel->writeback, done);
    } else if (request->is_flush) {
        sample->cache_flushes = tally_add(sample->cache_flushes, done);
    } else {
        sample->reads = tally_add(sample->reads, done);
        wbt_note_read(w, done.latency_usec);
    }
    sample->traffic = work_add(sample->traffic, io->work);
    sample->in_flight--;
    kernel->unfinished[io->writer]--;
    bool ends_wal = io->writer == BY_WAL && kernel->unfinished[BY_WAL] == 0;
    if (ends_wal && request->is_write && kernel->disk.params.is_volatile)
        kernel_submit(w, BY_WAL, 0, 0, NULL);
    else if (ends_wal || io->writer != BY_WAL)
        postgres_on_done(w, io->writer, io->client);
    free(io);
}

void kernel_tick(struct world *w)
{
    struct kernel *kernel = &w->kernel;

    if (w->now_usec == w->scenario->disk_changes_at * USEC_PER_SEC)
        choose_disk(kernel, w->scenario->disk_later);
    dispatch(w);
    for (struct disk_request *request;
         kernel->sample.in_flight && (request = disk_take_due(&kernel->disk, w->now_usec * 1000));)
        complete(w, request->owner);
}

static void free_queue(struct io_queue *queue)
{
    for (struct io *io = STAILQ_FIRST(queue), *next; io; io = next) {
        next = STAILQ_NEXT(io, link);
        free(io);
    }
}

void kernel_free(struct world *w)
{
    struct kernel *kernel = &w->kernel;

    for (struct disk_request *request; (request = disk_abandon(&kernel->disk));)
        free(request->owner);
    free_queue(&kernel->queued);
    for (enum writer writer = 0; writer < WRITERS; writer++)
        free_queue(&kernel->blocked[writer]);
    w->outcome.written_bytes_per_second = (double)kernel->written_bytes / seconds_of(w->now_usec);
    disk_free(&kernel->disk);
    bitset_free(&kernel->dirty);
    free(kernel->expires_usec);
}
