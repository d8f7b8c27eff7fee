#include "scan.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "sysfs.h"

#define MAX_DEPTH 3

/* Change times come from a coarse clock, which lags by a timer tick or two. */
#define CLOCK_LAG_SECONDS 0.05

/* A range grows while it finds little. The cap bounds the surprise where a file turns dense. */
#define MAX_RANGE_BYTES (16 * CHUNK_BYTES)

/* So that the controller gets a say even while the sweep finds nothing. */
#define MAX_RANGES_AT_ONCE 256

static double seconds_since_epoch(struct statx_timestamp time)
{
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void add_file(struct scan *scan, const char *path, const struct statx *st)
{
    bool holds_little = st->stx_blocks * S_BLKSIZE <= CHUNK_BYTES;

    scan->files = grow(scan->files, scan->file_count, sizeof(*scan->files));
    scan->files[scan->file_count++] =
        (struct changed_file){must(strdup(path)), st->stx_ino, st->stx_size, holds_little};
    scan->changed_bytes += st->stx_size;
}

struct listing {
    struct scan *scan;
    const struct directory *dir;
    int dir_fd;
    double since;
    uint64_t checkpoints;
};

/* What has gone, is a link, or is another filesystem's holds nothing that is to be drained. */
static void note_unlisted(struct scan *scan, const char *directory, int error)
{
    if (error == 0 || error == -ENOENT || error == -ENOTDIR || error == -ELOOP || error == -EXDEV ||
        scan->unlisted_error)
        return;
    snprintf(scan->unlisted, sizeof(scan->unlisted), "%s", directory);
    scan->unlisted_error = error;
}

static void list_file(const struct listing *listing, const char *path, const struct statx *st)
{
    bool may_open = !listing->dir->is_ext4 ||
                    truncations_note(&listing->scan->truncations, st, listing->checkpoints);

    if (st->stx_size == 0 || seconds_since_epoch(st->stx_ctime) < listing->since)
        return;
    if (may_open)
        add_file(listing->scan, path, st);
    else
        listing->scan->left_bytes += st->stx_size;
}

/* NOLINTNEXTLINE(misc-no-recursion): at most MAX_DEPTH deep */
static int list_changed(const struct listing *listing, const char *directory, int depth)
{
    int fd = directory_open_below(listing->dir_fd, directory);
    if (fd < 0)
        return fd;
    CLEANUP(close_dir) DIR *entries = must(fdopendir(fd));

    for (struct dirent *entry; (entry = readdir(entries));) {
        char path[RELATIVE_PATH_BYTES];
        struct statx st;
        int length = depth == 1 ? snprintf(path, sizeof(path), "%s", entry->d_name)
                                : snprintf(path, sizeof(path), "%s/%s", directory, entry->d_name);
        if (entry->d_name[0] == '.' || (size_t)length >= sizeof(path) ||
            strcmp(path, "pg_wal") == 0 || strcmp(path, "lost+found") == 0 ||
            is_temporary_file(path) || !directory_may_hold(listing->dir, path))
            continue;

        bool is_seen = statx(fd, entry->d_name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT,
                             STATX_BASIC_STATS | STATX_BTIME, &st) == 0;
        int r = is_seen ? 0 : -errno;
        if (is_seen && S_ISREG(st.stx_mode))
            list_file(listing, path, &st);
        else if (is_seen && S_ISDIR(st.stx_mode) && depth < MAX_DEPTH)
            r = list_changed(listing, path, depth + 1);
        if (is_shortage(r))
            return r;
        note_unlisted(listing->scan, is_seen ? path : directory, r);
    }
    return 0;
}

static int compare_inodes(const void *left, const void *right)
{
    const struct changed_file *a = left, *b = right;
    return (a->inode > b->inode) - (a->inode < b->inode);
}

int scan_begin(struct scan *scan, const struct directory *dir, uint64_t checkpoints, bool afresh)
{
    double since = scan->listed_seconds - CLOCK_LAG_SECONDS;

    scan_end(scan);
    scan->left_bytes = 0;
    scan->unlisted_error = 0;
    scan->listed_seconds = seconds_of(calendar_usec());
    if (afresh)
        since = scan->listed_seconds - OLDEST_DIRTY_SECONDS;

    CLEANUP(close_fd) int fd = directory_open(dir);
    int r =
        fd < 0 ? fd : list_changed(&(struct listing){scan, dir, fd, since, checkpoints}, ".", 1);
    truncations_end_listing(&scan->truncations, r == 0);
    if (scan->files)
        qsort(scan->files, scan->file_count, sizeof(*scan->files), compare_inodes);
    return r;
}

bool scan_has_reached(struct scan_limits limits, struct work found)
{
    return work_cost(found) >= limits.cost || found.bytes >= limits.bytes;
}

struct sweep {
    struct scan *scan;
    const struct directory *dir;
    struct scan_stride *stride;
    uint64_t system_dirty_bytes;
    unsigned ranges;
    bool takes_new_pages; /* of the file that it is in */
};

static bool has_room(const struct sweep *sweep)
{
    const struct scan_stride *stride = sweep->stride;

    return !scan_has_reached(stride->limits, stride->found) &&
           stride->new_file_count < MAX_NEW_FILES && sweep->ranges < MAX_RANGES_AT_ONCE;
}

/* Zero if the counters cannot be read. */
static uint64_t requests_started(const struct disk_statistics *statistics)
{
    struct disk_counters counters = {0};
    disk_counters_read(statistics, &counters);
    return counters.reads.count + counters.writes.count + counters.in_flight;
}

static int sweep_range(struct sweep *sweep, int fd, struct writeback *writeback)
{
    struct scan *scan = sweep->scan;
    struct scan_stride *stride = sweep->stride;
    const struct changed_file *file = &scan->files[scan->next_file];
    uint64_t wanted = scan->offset         ? MIN(scan->range_bytes, stride->limits.range_bytes)
                      : file->holds_little ? file->bytes
                                           : 0;
    uint64_t bytes = MAX(wanted, CHUNK_BYTES), old_new_bytes = writeback->new_bytes;
    uint64_t before = requests_started(&stride->statistics);
    int r = writeback_start(sweep->dir, fd, (struct range){scan->offset, scan->offset + bytes},
                            writeback);
    uint64_t after = requests_started(&stride->statistics);
    struct work work = {.requests = before && after > before ? after - before : 0};

    /* The disk counts bytes only on completion. The fall in dirty memory is prompt, but coarse. */
    if (work.requests > 0) {
        uint64_t dirty = system_dirty_bytes();
        uint64_t fall = sweep->system_dirty_bytes - MIN(dirty, sweep->system_dirty_bytes);
        work.bytes = MIN(MAX(fall, work.requests * PAGE_BYTES), bytes);
        sweep->system_dirty_bytes = dirty;
    }
    if (sweep->takes_new_pages && writeback->new_bytes > old_new_bytes)
        work = work_add(work, work_scattered(1, writeback->new_bytes - old_new_bytes));
    stride->found = work_add(stride->found, work_scattered(work.requests, work.bytes));

    bool found_little = work.requests == 0 || (work_cost(work) < stride->limits.cost / 2 &&
                                               work.bytes < stride->limits.bytes / 2);
    scan->range_bytes = MIN(found_little ? 2 * bytes : bytes / 2, MAX_RANGE_BYTES);
    scan->offset += bytes;
    return r;
}

static void note_outcome(struct sweep *sweep, const struct changed_file *file,
                         const struct writeback *writeback)
{
    struct scan_stride *stride = sweep->stride;

    if (writeback->has_failed)
        snprintf(stride->failed_path, sizeof(stride->failed_path), "%s", file->path);
    if (!sweep->takes_new_pages) {
        sweep->scan->left_bytes += writeback->new_bytes;
    } else if (writeback->left.end) {
        __auto_type new_file = &stride->new_files[stride->new_file_count++];
        snprintf(new_file->path, sizeof(new_file->path), "%s", file->path);
        new_file->inode = file->inode;
        new_file->range = writeback->left;
    }
}

/* A file that may have been emptied counts as gone: closing it would write its new pages back. */
static int open_file(const struct sweep *sweep, int dir_fd, const struct changed_file *file,
                     uint64_t *size)
{
    const struct directory *dir = sweep->dir;
    CLEANUP(close_fd) int handle = directory_find_file(dir, dir_fd, file->path, file->inode, size);

    if (handle < 0)
        return handle;
    if ((dir->is_ext4 && *size < file->bytes) ||
        probes_saw_emptied(sweep->stride->probes, (struct file_id){dir->id.device, file->inode})) {
        sweep->scan->left_bytes += *size;
        return -ENOENT;
    }
    return directory_open_found(handle);
}

static int sweep_file(struct sweep *sweep, int dir_fd)
{
    struct scan *scan = sweep->scan;
    const struct changed_file *file = &scan->files[scan->next_file];
    struct writeback writeback = {0};
    uint64_t size = 0;
    CLEANUP(close_fd) int fd = open_file(sweep, dir_fd, file, &size);
    int r = MIN(fd, 0);

    sweep->takes_new_pages =
        sweep->stride->takes_new_pages && directory_is_relation(sweep->dir, file->path);
    for (sweep->ranges++; r == 0 && scan->offset < size; sweep->ranges++) {
        r = sweep_range(sweep, fd, &writeback);
        if (!has_room(sweep))
            break;
    }
    note_outcome(sweep, file, &writeback);
    if (r < 0 || scan->offset >= size) {
        scan->next_file++;
        scan->offset = scan->range_bytes = 0;
    }
    return r == -ENOENT ? 0 : r;
}

int scan_advance(struct scan *scan, const struct directory *dir, struct scan_stride *stride)
{
    struct sweep sweep = {scan, dir, stride, .system_dirty_bytes = system_dirty_bytes()};
    CLEANUP(close_fd) int fd = directory_open(dir);
    int r = MIN(fd, 0);

    while (r == 0 && !scan_is_over(scan) && has_room(&sweep))
        r = sweep_file(&sweep, fd);
    if (scan_is_over(scan))
        scan_end(scan);
    return r;
}

bool scan_is_over(const struct scan *scan)
{
    return scan->next_file == scan->file_count;
}

void scan_end(struct scan *scan)
{
    for (size_t i = 0; i < scan->file_count; i++)
        free(scan->files[i].path);
    free(scan->files);
    scan->files = NULL;
    scan->file_count = scan->next_file = 0;
    scan->offset = scan->range_bytes = scan->changed_bytes = 0;
}

void scan_free(struct scan *scan)
{
    scan_end(scan);
    truncations_free(&scan->truncations);
}
