#include "blind.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "cleanup.h"
#include "sysfs.h"

#define MAX_DEPTH 3

/* Change times come from a coarse clock, which lags by a timer tick or two. */
#define CLOCK_LAG_SECONDS 0.05

/* A slice grows while it finds little. The cap bounds the surprise where a file turns dense. */
#define MAX_SLICE_BYTES (16 * CHUNK_BYTES)

/* So that the controller gets a say even while the sweep finds nothing. */
#define MAX_SLICES_AT_ONCE 256

static double seconds_since_epoch(struct timespec time)
{
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void add_file(struct blind_pass *pass, const char *path, const struct stat *st)
{
    bool holds_little = (uint64_t)st->st_blocks * S_BLKSIZE <= CHUNK_BYTES;

    pass->files = grow(pass->files, pass->file_count, sizeof(*pass->files));
    pass->files[pass->file_count++] = (struct changed_file){
        must(strdup(path)), st->st_ino, holds_little ? (uint64_t)st->st_size : 0};
    pass->changed_bytes += (uint64_t)st->st_size;
}

/* NOLINTNEXTLINE(misc-no-recursion): at most MAX_DEPTH deep */
static int list_changed(struct blind_pass *pass, const struct place *place, int place_fd,
                        const char *directory, int depth, double since)
{
    int fd = place_open_directory(place_fd, directory);
    if (fd < 0)
        return fd;
    CLEANUP(close_dir) DIR *entries = must(fdopendir(fd));

    for (struct dirent *entry; (entry = readdir(entries));) {
        char path[RELATIVE_PATH_BYTES];
        struct stat st;
        int length = depth == 1 ? snprintf(path, sizeof(path), "%s", entry->d_name)
                                : snprintf(path, sizeof(path), "%s/%s", directory, entry->d_name);
        if (entry->d_name[0] == '.' || (size_t)length >= sizeof(path) ||
            strcmp(path, "pg_wal") == 0 || is_temporary_file(path) || !place_may_hold(place, path))
            continue;
        if (fstatat(fd, entry->d_name, &st, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT) < 0) {
            if (is_shortage(-errno))
                return -errno;
            continue;
        }

        if (S_ISREG(st.st_mode) && st.st_size > 0 && seconds_since_epoch(st.st_ctim) >= since)
            add_file(pass, path, &st);

        /* One that is closed to us, as lost+found may be, is no error. */
        bool descends = S_ISDIR(st.st_mode) && depth < MAX_DEPTH;
        int r = descends ? list_changed(pass, place, place_fd, path, depth + 1, since) : 0;
        if (is_shortage(r))
            return r;
    }
    return 0;
}

static int compare_inodes(const void *left, const void *right)
{
    const struct changed_file *a = left, *b = right;
    return (a->inode > b->inode) - (a->inode < b->inode);
}

int blind_begin(struct blind_pass *pass, const struct place *place, bool afresh)
{
    double since = seconds_since_epoch(pass->listed_at) - CLOCK_LAG_SECONDS;

    blind_free(pass);
    clock_gettime(CLOCK_REALTIME, &pass->listed_at);
    if (afresh)
        since = seconds_since_epoch(pass->listed_at) - OLDEST_DIRTY_SECONDS;

    CLEANUP(close_fd) int fd = place_open(place);
    int r = fd < 0 ? fd : list_changed(pass, place, fd, ".", 1, since);
    if (pass->files)
        qsort(pass->files, pass->file_count, sizeof(*pass->files), compare_inodes);
    return r;
}

bool blind_has_reached(struct blind_limits limits, struct work found)
{
    return work_cost(found) >= limits.cost || found.bytes >= limits.bytes;
}

struct stride {
    int counters_fd;
    struct blind_limits limits;
    struct work *found;
    unsigned slices;
    uint64_t system_dirty_bytes;
};

static bool has_room(const struct stride *stride)
{
    return !blind_has_reached(stride->limits, *stride->found) &&
           stride->slices < MAX_SLICES_AT_ONCE;
}

static uint64_t requests_started(int counters_fd)
{
    struct disk_counters counters = {0};
    disk_counters_read(counters_fd, &counters);
    return counters.reads.count + counters.writes.count + counters.in_flight;
}

static int sweep_slice(struct blind_pass *pass, int fd, struct stride *stride)
{
    uint64_t wanted = pass->offset ? MIN(pass->slice_bytes, stride->limits.slice_bytes)
                                   : pass->files[pass->next_file].sparse_bytes;
    uint64_t bytes = MAX(wanted, CHUNK_BYTES);
    uint64_t before = requests_started(stride->counters_fd);
    int r = start_writeback(fd, pass->offset, bytes);
    uint64_t after = requests_started(stride->counters_fd);
    struct work work = {.requests = after > before ? after - before : 0};

    /* The disk counts bytes only on completion. The fall in dirty memory is prompt, but coarse. */
    if (work.requests > 0) {
        uint64_t dirty = system_dirty_bytes();
        uint64_t fall = stride->system_dirty_bytes - MIN(dirty, stride->system_dirty_bytes);
        work.bytes = MIN(MAX(fall, work.requests * PAGE_BYTES), bytes);
        stride->system_dirty_bytes = dirty;
    }
    *stride->found = work_add(*stride->found, work_scattered(work.requests, work.bytes));

    bool found_little = work.requests == 0 || (work_cost(work) < stride->limits.cost / 2 &&
                                               work.bytes < stride->limits.bytes / 2);
    pass->slice_bytes = MIN(found_little ? 2 * bytes : bytes / 2, MAX_SLICE_BYTES);
    pass->offset += bytes;
    return r;
}

static int sweep_file(struct blind_pass *pass, const struct place *place, int place_fd,
                      struct stride *stride)
{
    const struct changed_file *file = &pass->files[pass->next_file];
    uint64_t size = 0;
    CLEANUP(close_fd) int fd = place_open_file(place, place_fd, file->path, file->inode, &size);
    int r = MIN(fd, 0);

    for (stride->slices++; r == 0 && pass->offset < size; stride->slices++) {
        r = sweep_slice(pass, fd, stride);
        if (!has_room(stride))
            break;
    }
    if (r < 0 || pass->offset >= size) {
        pass->next_file++;
        pass->offset = pass->slice_bytes = 0;
    }
    return r == -ENOENT ? 0 : r;
}

int blind_advance(struct blind_pass *pass, const struct place *place, int counters_fd,
                  struct blind_limits limits, struct work *found)
{
    struct stride stride = {counters_fd, limits, found, 0, system_dirty_bytes()};
    CLEANUP(close_fd) int fd = place_open(place);
    int r = MIN(fd, 0);

    while (r == 0 && !blind_is_over(pass) && has_room(&stride))
        r = sweep_file(pass, place, fd, &stride);
    if (blind_is_over(pass))
        blind_free(pass);
    return r;
}

bool blind_is_over(const struct blind_pass *pass)
{
    return pass->next_file == pass->file_count;
}

void blind_free(struct blind_pass *pass)
{
    for (size_t i = 0; i < pass->file_count; i++)
        free(pass->files[i].path);
    free(pass->files);
    *pass = (struct blind_pass){.listed_at = pass->listed_at};
}
