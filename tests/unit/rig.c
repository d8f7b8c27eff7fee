#include "rig.h"

#include <string.h>

#include "daemon/cleanup.h"
#include "daemon/core/backlog.h"
#include "tools/emudisk/model.h"

#define FILE_CHUNKS 6000U
#define WAL_OFFSET  (FILE_CHUNKS * CHUNK_BYTES)
#define WAL_BYTES   (UINT64_C(256) << 20)
#define TICK_USEC   100
#define LATE_USEC   (50 * USEC_PER_MSEC)

struct io {
    struct disk_request request;
    uint64_t start_usec;
    uint64_t commits_end; /* for a WAL flush: the commits before this one are in it */
    LIST_ENTRY(io) link;
};

struct rig {
    const struct scenario *scenario;
    uint64_t now_usec, random;
    struct disk disk;
    LIST_HEAD(, io) ios;
    uint64_t dirty[FILE_CHUNKS];
    uint64_t commits_done, commits_late, pages_dirtied;
    bool is_flushing;

    struct sample sample;
    struct dirty_chunk chunks[FILE_CHUNKS];
    struct dirty_file file, *files[1];
    struct backlog backlog;
    uint64_t stepped_usec, next_step_usec;
    struct outcome outcome;
};

static uint64_t random_page(struct rig *rig)
{
    rig->random = rig->random * UINT64_C(6364136223846793005) + 1;
    return (rig->random >> 33) % (WAL_OFFSET / PAGE_BYTES);
}

static void dirty_a_page(struct rig *rig)
{
    uint64_t block = random_page(rig) * 2;
    rig->dirty[block / 64] |= UINT64_C(3) << (block % 64);
}

static void submit(struct rig *rig, uint64_t offset, uint64_t bytes, uint64_t commits_end)
{
    struct io *io = must(malloc(sizeof(*io)));
    *io = (struct io){.request = {.is_write = true, .offset = offset, .bytes = bytes, .owner = io},
                      .start_usec = rig->now_usec,
                      .commits_end = commits_end};
    LIST_INSERT_HEAD(&rig->ios, io, link);
    rig->sample.in_flight++;
    disk_submit(&rig->disk, &io->request, rig->now_usec * 1000);
}

static void write_back(struct rig *rig, uint32_t chunk)
{
    uint64_t blocks = rig->dirty[chunk];

    for (uint64_t first = 0, end; first < 64; first = end + 1) {
        for (end = first; end < 64 && (blocks >> end & 1); end++)
            continue;
        if (end > first)
            submit(rig, chunk * CHUNK_BYTES + first * BLOCK_BYTES, (end - first) * BLOCK_BYTES, 0);
    }
    rig->dirty[chunk] = 0;
}

static void finish_commits(struct rig *rig, uint64_t end)
{
    for (; rig->commits_done < end; rig->commits_done++) {
        uint64_t due_usec = rig->commits_done * USEC_PER_SEC / rig->scenario->commits_per_second;
        rig->commits_late += rig->now_usec > due_usec + LATE_USEC;
    }
}

static void complete(struct rig *rig)
{
    for (struct disk_request *request;
         (request = disk_take_due(&rig->disk, rig->now_usec * 1000));) {
        struct io *io = request->owner;
        struct tally done = {1, request->bytes, rig->now_usec - io->start_usec};

        rig->sample.writes = tally_add(rig->sample.writes, done);
        rig->sample.in_flight--;
        if (io->commits_end) {
            rig->sample.wal_flushes = tally_add(rig->sample.wal_flushes, done);
            finish_commits(rig, io->commits_end);
            rig->is_flushing = false;
        }
        LIST_REMOVE(io, link);
        free(io);
    }
}

static void run_load(struct rig *rig)
{
    const struct scenario *scenario = rig->scenario;
    uint64_t commits_due = rig->now_usec * scenario->commits_per_second / USEC_PER_SEC;

    if (!rig->is_flushing && commits_due > rig->commits_done) {
        uint64_t first = rig->commits_done % (WAL_BYTES / 2 / PAGE_BYTES);
        submit(rig, WAL_OFFSET + first * PAGE_BYTES, (commits_due - rig->commits_done) * PAGE_BYTES,
               commits_due);
        rig->is_flushing = true;
    }
    for (; rig->pages_dirtied < rig->now_usec * scenario->pages_per_second / USEC_PER_SEC;
         rig->pages_dirtied++)
        dirty_a_page(rig);
    for (unsigned i = 0; rig->now_usec % (200 * USEC_PER_MSEC) == 0 && i < scenario->bgwriter_pages;
         i++)
        submit(rig, random_page(rig) * PAGE_BYTES, PAGE_BYTES, 0);

    if (rig->now_usec % (30 * USEC_PER_SEC) == 0)
        for (uint32_t chunk = 0; chunk < FILE_CHUNKS; chunk++)
            write_back(rig, chunk);
}

static void survey(struct rig *rig)
{
    rig->file = (struct dirty_file){.drainable = true, .chunks = rig->chunks};
    for (uint32_t chunk = 0; chunk < FILE_CHUNKS; chunk++)
        if (rig->dirty[chunk])
            rig->chunks[rig->file.chunk_count++] = (struct dirty_chunk){rig->dirty[chunk], chunk};
    rig->files[0] = &rig->file;
    backlog_replace(&rig->backlog, rig->files, 1);
}

static void run_ckptd(struct rig *rig)
{
    struct controller *controller = &rig->outcome.controller;
    struct slice slice;

    if (rig->now_usec % (100 * USEC_PER_MSEC) == 0)
        survey(rig);
    if (rig->now_usec < rig->next_step_usec)
        return;

    rig->sample.interval_usec = rig->now_usec - rig->stepped_usec;
    rig->sample.backlog = rig->backlog.work;
    rig->sample.deadline_usec = NO_DEADLINE;
    struct decision decision = controller_step(controller, &rig->sample);
    rig->sample = (struct sample){.in_flight = rig->sample.in_flight};
    rig->stepped_usec = rig->now_usec;
    rig->next_step_usec = rig->now_usec + decision.next_step_usec;

    if (decision.drain_cost > 0 &&
        backlog_take(&rig->backlog, decision.drain_cost, decision.drain_bytes, &slice)) {
        for (size_t i = 0; i < slice.count; i++)
            write_back(rig, slice.chunks[i].index);
        controller_charge(controller, slice.work);
        rig->outcome.drained_bytes_per_second += (double)slice.work.bytes / rig->scenario->seconds;
    }
}

static void choose_disk(struct rig *rig, const char *description)
{
    char error[256];
    if (!disk_params_parse(description, &rig->disk.params, error, sizeof(error))) {
        fprintf(stderr, "%s\n", error);
        abort();
    }
}

struct outcome rig_run(const struct scenario *scenario)
{
    CLEANUP(free_memory) struct rig *rig = must(calloc(1, sizeof(*rig)));
    uint64_t end_usec = scenario->seconds * USEC_PER_SEC;

    rig->scenario = scenario;
    if (disk_init(&rig->disk, WAL_OFFSET + WAL_BYTES) < 0)
        abort();
    choose_disk(rig, scenario->disk);
    controller_init(&rig->outcome.controller);
    rig->outcome.controller.max_bytes_per_second = scenario->max_bytes_per_second;
    for (unsigned i = 0; i < scenario->initial_dirty_pages; i++)
        dirty_a_page(rig);

    for (rig->now_usec = TICK_USEC; rig->now_usec <= end_usec; rig->now_usec += TICK_USEC) {
        if (scenario->disk_later && rig->now_usec == end_usec / 2)
            choose_disk(rig, scenario->disk_later);
        complete(rig);
        run_load(rig);
        if (!scenario->without_ckptd)
            run_ckptd(rig);
    }

    uint64_t commits = (uint64_t)scenario->seconds * scenario->commits_per_second;
    finish_commits(rig, commits);
    rig->outcome.late_share = commits ? (double)rig->commits_late / (double)commits : 0;
    for (struct io *io = LIST_FIRST(&rig->ios), *next; io; io = next) {
        next = LIST_NEXT(io, link);
        free(io);
    }
    disk_free(&rig->disk);
    return rig->outcome;
}
