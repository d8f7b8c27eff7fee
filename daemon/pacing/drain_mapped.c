#include "drain_mapped.h"

#include <sys/param.h>

#include "activity.h"
#include "base/cleanup.h"
#include "core/control/pacer.h"
#include "drain_state.h"

/* A job is one step's work. These allow for some 250,000 requests a second. */
#define MAX_FILES  256
#define MAX_CHUNKS 2048

#define AUDITED_FILES 64

#define SEGMENT_CHUNKS 4096

/* A copy of what the worker needs: the backlog may be replaced while it runs. */
struct item {
    struct watch *watch;
    struct dirty_file file; /* without its chunks */
    uint32_t last_chunk;
    size_t first, count; /* in the job's chunks */
    bool has_new_marks;
    struct writeback writeback;
    int error;
    bool lost_marks;
};

struct job {
    struct inventory *inventory; /* for the event loop alone */
    struct probes *probes;
    size_t item_count, chunk_count;
    struct item items[MAX_FILES];
    uint32_t chunks[MAX_CHUNKS];
};

static int write_chunks(const struct job *job, struct item *item, int fd)
{
    const uint32_t *chunks = &job->chunks[item->first];

    if (item->file.is_temporary) {
        item->writeback.left = (struct range){chunks[0] * CHUNK_BYTES,
                                              chunks[item->count - 1] * CHUNK_BYTES + CHUNK_BYTES};
        return 0;
    }

    /* The marks go first, so a page that is dirtied meanwhile sets its own again. */
    probes_forget_chunks(job->probes, item->file.id, MARKS_ALLOCATED, chunks, item->count);
    for (size_t start = 0, end; start < item->count; start = end) {
        for (end = start; end < item->count && chunks[end] - chunks[start] == end - start;)
            end++;
        struct range range = {chunks[start] * CHUNK_BYTES,
                              chunks[end - 1] * CHUNK_BYTES + CHUNK_BYTES};
        int r = writeback_start(&item->watch->dir, fd, range, &item->writeback);
        if (r < 0)
            return r;
    }

    /* New pages keep theirs until they are written, unless there turn out to be none. */
    if (item->has_new_marks && item->writeback.new_bytes == 0)
        probes_forget_chunks(job->probes, item->file.id, MARKS_NEW, chunks, item->count);
    return 0;
}

/* A truncated file's marks. The bound is for files that are not PostgreSQL's. */
static void forget_past_end(const struct job *job, const struct item *item, uint64_t size)
{
    uint32_t chunks[SEGMENT_CHUNKS];
    size_t count = 0;

    for (uint64_t end = item->last_chunk + UINT64_C(1);
         end > howmany(size, CHUNK_BYTES) && count < LENGTH(chunks);)
        chunks[count++] = (uint32_t)--end;
    for (enum marks marks = MARKS_ALLOCATED; count > 0 && marks <= MARKS_NEW; marks++)
        probes_forget_chunks(job->probes, item->file.id, marks, chunks, count);
}

static int run_item(const struct job *job, struct item *item, int dir_fd)
{
    const struct dirty_file *file = &item->file;
    uint64_t size = 0;

    /* Closing a file that was emptied would write its new pages back. */
    bool writes = item->count > 0 && !probes_saw_emptied(job->probes, file->id);
    CLEANUP(close_fd)
    int fd = (writes && !file->is_temporary ? directory_open_file : directory_find_file)(
        &item->watch->dir, dir_fd, file->path, file->id.inode, &size);
    if (fd == -ENOENT)
        probes_forget_file(job->probes, file->id, file->generation);
    if (fd < 0)
        return fd == -ENOENT ? 0 : fd;

    forget_past_end(job, item, size);
    int r = writes ? write_chunks(job, item, fd) : 0;
    item->lost_marks = r < 0;
    return r;
}

/* No descriptor outlives the job: it would pin a dropped table's space, and the mount. */
static void run_job(void *argument)
{
    struct job *job = argument;
    CLEANUP(close_fd) int dir_fd = -1;

    for (struct item *item = job->items; item < &job->items[job->item_count]; item++) {
        if (item == job->items || item->watch != item[-1].watch) {
            close_fd(&dir_fd);
            dir_fd = directory_open(&item->watch->dir);
        }
        /* Whatever the error, it may be the filesystem's. The rest stay marked for the next job. */
        if ((item->error = dir_fd < 0 ? dir_fd : run_item(job, item, dir_fd)) < 0)
            break;
    }
}

static void finish_job(void *argument)
{
    CLEANUP(free_memory) struct job *job = argument;
    bool was_run = true;

    for (struct item *item = job->items; item < &job->items[job->item_count]; item++) {
        if (was_run)
            drain_note_result(job->inventory, item->watch,
                              item->writeback.has_failed ? item->file.path : NULL, item->error);
        drain_hand_over(item->watch, item->file.path, item->file.id.inode, item->writeback.left);
        if (item->lost_marks)
            activity_mark_unknown(item->watch->activity);
        was_run &= item->error == 0;
        watch_release(item->watch);
    }
}

static struct job *new_job(struct inventory *inventory)
{
    struct job *job = must(malloc(sizeof(*job)));
    job->inventory = inventory;
    job->probes = inventory->probes;
    job->item_count = job->chunk_count = 0;
    return job;
}

static void add_item(struct job *job, struct watch *watch, const struct dirty_range *range)
{
    const struct dirty_file *file = range->file;
    struct item *item = &job->items[job->item_count++];

    *item = (struct item){.watch = watch_hold(watch),
                          .file = *file,
                          .last_chunk = file->chunks[file->chunk_count - 1].index,
                          .first = job->chunk_count,
                          .count = range->count};
    for (size_t i = 0; i < range->count; i++) {
        job->chunks[job->chunk_count++] = range->chunks[i].index;
        item->has_new_marks |= range->chunks[i].new_blocks != 0;
    }
}

static bool start_job(struct device *device, struct job *job)
{
    if (job->item_count == 0) {
        free(job);
        return false;
    }
    pool_add(device->worker, run_job, finish_job, job);
    return true;
}

/* A watch may have moved to another device since the snapshot, and a job keeps only its own alive.
 */
static struct watch *watch_on(const struct inventory *inventory, const struct device *device,
                              const struct dirty_file *file)
{
    struct watch *watch = inventory_watch_of(inventory, file);
    return watch && watch->device == device ? watch : NULL;
}

bool drain_mapped_start(struct inventory *inventory, struct device *device,
                        struct decision decision)
{
    if (decision.drain_cost <= 0)
        return false;

    struct job *job = new_job(inventory);
    struct dirty_range range;

    /* Each chunk costs more than one, so the room for chunks also bounds the cost. */
    while (job->item_count < MAX_FILES &&
           pacer_take(device->pacer, &decision, (double)(MAX_CHUNKS - job->chunk_count), &range)) {
        struct watch *watch = watch_on(inventory, device, range.file);
        if (watch && watch_is_drained(watch)) {
            add_item(job, watch, &range);
            drain_account(watch, range.work);
        }
    }
    return start_job(device, job);
}

bool drain_mapped_start_audit(struct inventory *inventory, struct device *device)
{
    const struct backlog *backlog = &device->pacer->backlog;
    struct job *job = new_job(inventory);

    for (size_t i = 0; i < MIN(backlog->file_count, AUDITED_FILES); i++) {
        const struct dirty_file *file =
            backlog->files[device->drain->next_audit_file++ % backlog->file_count];
        struct watch *watch = watch_on(inventory, device, file);
        if (watch && !watch->has_write_error)
            add_item(job, watch, &(struct dirty_range){.file = file});
    }
    return start_job(device, job);
}
