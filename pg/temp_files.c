/*
 * Nothing ever syncs a temporary file, so a query would read what a failed write left behind. The
 * checkpointer therefore waits for each write that it starts in one, and names the file if that
 * fails. Every read of that file then fails too.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "miscadmin.h"
#include "utils/wait_event.h"

#include "module.h"

/* No filesystem's block is smaller. */
#define BLOCK_BYTES 512

static bool is_hooked;

static bool has_spoiled_one(void)
{
    return pg_atomic_read_u32(&ckptd_shared->has_spoiled) != 0;
}

/* There is room for one name, and a disk that fails is better left alone. */
bool temp_files_are_accepted(void)
{
    char *path = ckptd_shared->spoiled_path;

    /* A later process may get the same id, and so the same name. */
    if (has_spoiled_one() && *path && access(path, F_OK) != 0 && errno == ENOENT)
        *path = '\0';
    return is_hooked && !has_spoiled_one() && flush_is_possible();
}

void temp_files_spoil(const char *path, int error)
{
    strlcpy(ckptd_shared->spoiled_path, path, sizeof(ckptd_shared->spoiled_path));
    pg_atomic_exchange_u32(&ckptd_shared->has_spoiled, 1);

    HOLD_INTERRUPTS();
    errno = error;
    ereport(WARNING, errcode_for_file_access(),
            errmsg("ckptd could not write back temporary file \"%s\": %m", path),
            errdetail("The query that reads it will fail. Until the server restarts, temporary "
                      "files are left to the kernel."));
    RESUME_INTERRUPTS();
}

/* By its name, since a later file may get the same inode. */
static bool is_spoiled(int fd)
{
    struct stat spoiled, file;

    if (!has_spoiled_one())
        return false;
    pg_read_barrier();
    if (stat(ckptd_shared->spoiled_path, &spoiled) != 0)
        return errno != ENOENT;
    return fstat(fd, &file) != 0 ||
           (file.st_dev == spoiled.st_dev && file.st_ino == spoiled.st_ino);
}

/* The blocks at either end may have been read only in part. */
static bool may_have_empty_block(const char *data, size_t bytes, off_t offset)
{
    static const char zeros[BLOCK_BYTES];

    for (size_t at = 0, length; at < bytes; at += length) {
        length = Min(BLOCK_BYTES - ((size_t)offset + at) % BLOCK_BYTES, bytes - at);
        if (memcmp(data + at, zeros, length) == 0)
            return true;
    }
    return false;
}

/*
 * The outcome of a write that is running is not known yet, and waiting for each would slow the
 * query. A page that it has discarded reads as zeros, and any other failure is on the file's
 * record. That is read by waiting for a range in which there is nothing.
 */
static bool was_sound(int fd, const char *data, size_t bytes, off_t offset)
{
    pg_memory_barrier();
    if (pg_atomic_read_u32(&ckptd_shared->flushes_temporary_file) &&
        (may_have_empty_block(data, bytes, offset) ||
         sync_file_range(fd, INT64_MAX / 2, 1, SYNC_FILE_RANGE_WAIT_BEFORE) != 0))
        flush_await(fd);
    pg_read_barrier();
    return !is_spoiled(fd);
}

static ssize_t hook_pread(int fd, void *data, size_t bytes, off_t offset)
{
    ssize_t result = pread(fd, data, bytes, offset);

    if (result <= 0 || *my_wait_event_info != WAIT_EVENT_BUFFILE_READ ||
        was_sound(fd, data, (size_t)result, offset))
        return result;
    errno = EIO;
    return -1;
}

/* The second name is what a server that was built with Meson imports. */
void temp_files_hook(void)
{
    is_hooked = redirect_imports(&(struct redirection){"pread", hook_pread}, 1) ||
                redirect_imports(&(struct redirection){"pread64", hook_pread}, 1);
}
