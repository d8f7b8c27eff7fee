#include "slices.h"

#include <sys/param.h>

#include "cleanup.h"
#include "drain.h"
#include "halts.h"
#include "new_pages.h"
#include "root.h"

/* A job is one step's work. These allow for some 250,000 requests a second. */
#define MAX_FILES  256
#define MAX_CHUNKS 2048

#define AUDITED_FILES 64

#define SEGMENT_CHUNKS 4096

/* A copy of what the worker needs: the backlog may be replaced while it runs. */
struct item {
    struct root *root;
    struct dirty_file file; /* without its chunks */
    uint32_t last_chunk;
    size_t first, count; /* in the job's chunks */
    bool has_new_marks;
    struct writeback writeback;
    int error;
    bool lost_marks;
};

struct job {
    struct probes *probes;
    size_t item_count, chunk_count;
    struct item items[MAX_FILES];
    uint32_t chunks[MAX_CHUNKS];
};

static int write_chunks(const struct job *job, struct item *item, int fd)
{
    const uint32_t *chunks = &job->chunks[item->first];

    /* The marks go first, so a page that is dirtied meanwhile sets its own again. */
    probes_forget_chunks(job->probes, item->file.id, MARKS_ALLOCATED, chunks, item->count);
    for (size_t start = 0, end; start < item->count; start = end) {
        for (end = start; end < item->count && chunks[end] - chunks[start] == end - start;)
            end++;
        struct range range = {chunks[start] * CHUNK_BYTES,
                              chunks[end - 1] * CHUNK_BYTES + CHUNK_BYTES};
        int r = writeback_start(&item->root->place, fd, range, &item->writeback);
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

static int run_item(const struct job *job, struct item *item, int place_fd)
{
    const struct dirty_file *file = &item->file;
    uint64_t size = 0;

    /* Closing a file that was emptied would write its new pages back. */
    bool writes = item->count > 0 && !probes_saw_emptied(job->probes, file->id);
    CLEANUP(close_fd)
    int fd = (writes ? place_open_file : place_find_file)(&item->root->place, place_fd, file->path,
                                                          file->id.inode, &size);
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
    CLEANUP(close_fd) int place_fd = -1;

    for (struct item *item = job->items; item < &job->items[job->item_count]; item++) {
        if (item == job->items || item->root != item[-1].root) {
            close_fd(&place_fd);
            place_fd = place_open(&item->root->place);
        }
        /* Whatever the error, it may be the filesystem's. The rest stay marked for the next job. */
        if ((item->error = place_fd < 0 ? place_fd : run_item(job, item, place_fd)) < 0)
            break;
    }
}

static void finish_job(void *argument)
{
    CLEANUP(free_memory) struct job *job = argument;
    bool was_run = true;

    for (struct item *item = job->items; item < &job->items[job->item_count]; item++) {
        if (was_run)
            drain_note_result(item->root, item->writeback.has_failed ? item->file.path : NULL,
                              item->error);
        new_pages_drain(item->root, item->file.path, item->file.id.inode, item->writeback.left);
        if (item->lost_marks)
            root_mark_unknown(item->root);
        was_run &= item->error == 0;
        root_unref(item->root);
    }
}

static struct job *new_job(const struct device *device)
{
    struct job *job = must(malloc(sizeof(*job)));
    job->probes = device->manager->probes;
    job->item_count = job->chunk_count = 0;
    return job;
}

static void add_item(struct job *job, struct root *root, const struct slice *slice)
{
    const struct dirty_file *file = slice->file;
    struct item *item = &job->items[job->item_count++];

    *item = (struct item){.root = root_ref(root),
                          .file = *file,
                          .last_chunk = file->chunks[file->chunk_count - 1].index,
                          .first = job->chunk_count,
                          .count = slice->count};
    for (size_t i = 0; i < slice->count; i++) {
        job->chunks[job->chunk_count++] = slice->chunks[i].index;
        item->has_new_marks |= slice->chunks[i].new_blocks != 0;
    }
}

static bool start_job(struct device *device, struct job *job)
{
    if (job->item_count == 0) {
        free(job);
        return false;
    }
    worker_start(device->worker, run_job, finish_job, job);
    return true;
}

/* A root may have moved to another device since the survey, and a job keeps only its own alive. */
static struct root *root_on(const struct device *device, const struct dirty_file *file)
{
    struct root *root = root_of_file(device->manager, file);
    return root && root->device == device ? root : NULL;
}

bool slices_start(struct device *device, const struct decision *decision)
{
    if (decision->drain_cost <= 0)
        return false;

    struct job *job = new_job(device);
    struct work taken = {0};
    struct slice slice;

    while (job->item_count < MAX_FILES && taken.bytes < decision->drain_bytes) {
        /* Each chunk costs more than one, so this also keeps the slice within the job's array. */
        double cost =
            fmin(decision->drain_cost - work_cost(taken), (double)(MAX_CHUNKS - job->chunk_count));
        if (cost <= 0 ||
            !backlog_take(&device->backlog, cost, decision->drain_bytes - taken.bytes, &slice))
            break;

        struct root *root = root_on(device, slice.file);
        if (root && root_is_drained(root)) {
            add_item(job, root, &slice);
            drain_account(root, slice.work);
        }
        taken = work_add(taken, slice.work);
    }
    return start_job(device, job);
}

bool slices_start_audit(struct device *device)
{
    const struct backlog *backlog = &device->backlog;
    struct job *job = new_job(device);

    for (size_t i = 0; i < MIN(backlog->file_count, AUDITED_FILES); i++) {
        const struct dirty_file *file =
            backlog->files[device->next_audit_file++ % backlog->file_count];
        struct root *root = root_on(device, file);
        if (root && !root_is_halted(root))
            add_item(job, root, &(struct slice){.file = file});
    }
    return start_job(device, job);
}
