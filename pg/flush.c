/*
 * ext4 tells a failed allocation only to whoever starts the writeback, so the daemon does not start
 * that of new pages. It asks the checkpointer to. A failure is then a PANIC in the very process
 * that would complete the checkpoint, whatever has become of the daemon, and recovery writes the
 * pages again from WAL. Temporary files come this way too, on any filesystem.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "access/xlog.h"
#include "catalog/storage.h"
#include "miscadmin.h"
#include "storage/pmsignal.h"
#include "utils/wait_event.h"

#include "module.h"
#include "protocol/extents.h"
#include "protocol/relation_path.h"

#define SMALLEST_PAGE_BYTES 4096

/* Twice what ext4 keeps back for the metadata of delayed writes. */
#define ROOM_BYTES (UINT64_C(32) << 20)

#define TEMPORARY_SLICE_BYTES (UINT32_C(1) << 20)

static bool is_unable; /* for good, as in a container without /sys */

bool flush_is_possible(void)
{
    return ckptd_enabled && enableFsync && backends_are_hooked() && !is_unable;
}

/* Since the running flush began. */
static bool is_ext4_silent(dev_t device)
{
    uint64_t messages;

    return ext4_count_messages(device, &messages) &&
           messages == pg_atomic_read_u64(&ckptd_shared->messages_before_flush);
}

/* A byte for each page of a request, whose low bit says that the kernel has its contents. */
struct residence {
    unsigned char pages[PACE_MAX_FLUSH_BYTES / SMALLEST_PAGE_BYTES];
};

/* A page that has gone from memory, and has no written block, was discarded or truncated. */
static bool has_lost_a_page(int fd, const struct pace_flush *request, void *view,
                            const struct residence *before)
{
    uint64_t page_bytes = (uint64_t)getpagesize();
    struct residence after;
    struct stat file;

    /* It has worked on this view before, so it can fail only for want of memory. */
    while (mincore(view, request->bytes, after.pages) != 0)
        pg_usleep(1000);
    for (uint64_t i = 0; i * page_bytes < request->bytes; i++) {
        uint64_t offset = request->offset + i * page_bytes;
        if ((before->pages[i] & ~after.pages[i] & 1) &&
            !extents_are_written(fd, offset, offset + 1) && fstat(fd, &file) == 0 &&
            offset < (uint64_t)file.st_size)
            return true;
    }
    return false;
}

/* Within the file as it is now. A discard leaves one, even if a read has brought the page back. */
static bool has_hole(int fd, const struct pace_flush *request, off_t old_size)
{
    struct extent extent = {EXTENT_WRITTEN, request->offset};
    uint64_t end = Min(request->offset + request->bytes, (uint64_t)old_size);
    struct stat file;

    while (extent.kind != EXTENT_HOLE && extent.end < end)
        if (extent_at(fd, extent.end, end, &extent) < 0)
            return false;
    return extent.kind == EXTENT_HOLE && fstat(fd, &file) == 0 &&
           extent.end <= (uint64_t)file.st_size;
}

/*
 * Returns an errno if pages were lost. For want of space ext4 discards them and still succeeds. It
 * logs that, but its log is also about other people's files, so the pages are looked at too.
 */
static int start_writeback(int fd, const struct stat *file, const struct pace_flush *request,
                           void *view, bool is_temporary)
{
    unsigned int flags = SYNC_FILE_RANGE_WRITE | (is_temporary ? SYNC_FILE_RANGE_WAIT_AFTER : 0);
    struct residence residence;
    uint64_t messages = 0;

    if (view == MAP_FAILED || mincore(view, request->bytes, residence.pages) != 0 ||
        !(ext4_count_messages(file->st_dev, &messages) || is_temporary)) {
        is_unable = errno != EMFILE && errno != ENFILE && errno != ENOMEM && errno != EAGAIN;
        return 0;
    }

    bool had_hole = has_hole(fd, request, file->st_size);
    pg_atomic_write_u64(&ckptd_shared->messages_before_flush, messages);
    pg_atomic_exchange_u64(&ckptd_shared->flushing_inode, file->st_ino);
    pg_atomic_exchange_u32(&ckptd_shared->flushes_temporary_file, is_temporary);

    if (sync_file_range(fd, (off_t)request->offset, (off_t)request->bytes, flags) != 0) {
        is_unable = errno == ENOSYS || errno == EPERM; /* a filter has refused the call */
        return is_unable || (!is_temporary && (errno == ENOMEM || errno == EINTR)) ? 0 : errno;
    }
    if (is_ext4_silent(file->st_dev))
        return 0;
    return has_lost_a_page(fd, request, view, &residence) ||
                   (!had_hole && has_hole(fd, request, file->st_size))
               ? ENOSPC
               : 0;
}

static void flush_file(int fd, const struct stat *file, const struct pace_flush *request,
                       bool is_temporary)
{
    uint32 wait_event = *my_wait_event_info;

    pgstat_report_wait_start(WAIT_EVENT_DATA_FILE_FLUSH);
    void *view = mmap(NULL, request->bytes, PROT_NONE, MAP_SHARED, fd, (off_t)request->offset);
    int error = start_writeback(fd, file, request, view, is_temporary);
    if (error)
        (is_temporary ? temp_files_spoil : losses_panic)(request->path, error);
    if (view != MAP_FAILED)
        munmap(view, request->bytes);
    pgstat_report_wait_start(wait_event);
    pg_atomic_exchange_u32(&ckptd_shared->flushes_temporary_file, false);
    pg_atomic_write_u64(&ckptd_shared->flushing_inode, 0);
    pg_atomic_fetch_add_u64(&ckptd_shared->flushes_done, 1);
}

/* On a full filesystem recovery could lose the pages too, while waiting may save them. */
static bool has_room(int fd)
{
    struct statvfs space;

    return fstatvfs(fd, &space) == 0 && space.f_bfree * space.f_frsize >= ROOM_BYTES;
}

/* Each slice is waited for, and no fsync would have written it. So it takes only time to spare. */
static void flush_temporary_file(int fd, const struct stat *file, const struct pace_flush *request)
{
    struct pace_flush slice = *request;

    for (uint32_t done = 0; done < request->bytes && temp_files_are_accepted() && pacing_has_time();
         done += slice.bytes) {
        slice.offset = request->offset + done;
        slice.bytes = Min(request->bytes - done, TEMPORARY_SLICE_BYTES);
        flush_file(fd, file, &slice, true);
    }
}

/* Under wal_level = minimal, a commit logs a small file as it reads it back, and does not sync it.
 */
static bool may_be_read_back(const struct stat *file)
{
    return !XLogIsNeeded() && file->st_size <= (off_t)wal_skip_threshold * 1024;
}

void flush_serve(const struct pace_flush *request)
{
    bool is_temporary = is_spill_path(request->path) && temp_files_are_accepted();
    struct stat file;

    if (!flush_is_possible() || CritSectionCount > 0 ||
        !(is_temporary || is_relation_path(request->path)) || !losses_concern_us(request->path))
        return;

    int fd = open(request->path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return;
    if (fstat(fd, &file) == 0 && S_ISREG(file.st_mode) && file.st_ino == request->inode &&
        has_room(fd)) {
        if (is_temporary)
            flush_temporary_file(fd, &file, request);
        else if (!may_be_read_back(&file))
            flush_file(fd, &file, request, false);
    }
    close(fd);

    if (is_unable) {
        HOLD_INTERRUPTS();
        ereport(LOG, errmsg("ckptd leaves new pages to the kernel: the server cannot read "
                            "/sys/fs/ext4, or may not call sync_file_range"));
        RESUME_INTERRUPTS();
    }
}

/* After a PANIC the count never rises, and the crash ends this process. */
static void await_flush(int fd, bool trusts_ext4)
{
    uint64_t done = pg_atomic_read_u64(&ckptd_shared->flushes_done);
    struct stat file;

    pg_memory_barrier();
    uint64_t inode = pg_atomic_read_u64(&ckptd_shared->flushing_inode);
    pg_read_barrier();
    if (inode == 0 || (fstat(fd, &file) == 0 &&
                       (file.st_ino != inode || (trusts_ext4 && is_ext4_silent(file.st_dev)))))
        return;
    while (pg_atomic_read_u64(&ckptd_shared->flushes_done) == done) {
        if (!PostmasterIsAlive())
            _exit(1);
        pg_usleep(1000);
    }
}

void flush_await(int fd)
{
    await_flush(fd, false);
}

/* By then each page has been written or discarded, and ext4 logs before it discards. */
void flush_rule_out_loss(int fd)
{
    await_flush(fd, true);
}
