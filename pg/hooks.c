/*
 * Each hook makes the call that PostgreSQL asked for, on PostgreSQL's descriptor, and returns its
 * result. It may wait first, but only under the wait events named here: there the checkpointer
 * holds no lock. The one call that may be left out is a hint to start writeback.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "storage/fd.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

#include "module.h"
#include "server.h"

static int hook_epoll_wait(int epoll, struct epoll_event *events, int capacity, int timeout_msec)
{
    if (*my_wait_event_info == WAIT_EVENT_CHECKPOINT_WRITE_DELAY) {
        timeout_msec = pacing_on_nap(timeout_msec);
    } else if (*my_wait_event_info == WAIT_EVENT_CHECKPOINTER_MAIN) {
        int wake_msec = pacing_on_idle();
        timeout_msec = Min(timeout_msec, wake_msec);
    } else {
        return epoll_wait(epoll, events, capacity, timeout_msec);
    }

    int ready = connection_poll_beside(epoll, wal_segments_make_one() ? 0 : timeout_msec);
    return ready > 0 ? epoll_wait(epoll, events, capacity, 0) : ready;
}

/* The checkpointer's loop reads the clock between any two checkpoints, even if it never sleeps. */
static time_t hook_time(time_t *result)
{
    time_t now = time(result);

    summary_tell();
    requests_look(); /* last, so that hardly any request can come between this and the start */
    return now;
}

bool is_flush_hint(unsigned int flags)
{
    return *my_wait_event_info == WAIT_EVENT_DATA_FILE_FLUSH && flags == SYNC_FILE_RANGE_WRITE;
}

static int hook_sync_file_range(int fd, off64_t offset, off64_t bytes, unsigned int flags)
{
    if (is_flush_hint(flags) && !pacing_before_flush(fd, (uint64_t)bytes) &&
        is_only_a_hint(fd, offset, bytes))
        return 0;
    return sync_file_range(fd, offset, bytes, flags);
}

/* False if the file has no path, or has lost it. */
static bool identify(int fd, char path[MAXPGPATH], struct stat *file)
{
    char link[32];

    snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    ssize_t length = readlink(link, path, MAXPGPATH);
    if (length <= 0 || length == MAXPGPATH)
        return false;
    path[length] = '\0';
    return fstat(fd, file) == 0 && file->st_nlink > 0;
}

/*
 * The file may have been dropped and made anew during the wait. If the new one's sync request was
 * absorbed, the caller is about to cross it off, so it has to be served here.
 */
static int sync_successor(int fd, const char *path)
{
    struct stat file;
    if (fstat(fd, &file) == 0 && file.st_nlink > 0)
        return 0;

    int successor = open(path, O_RDWR | O_CLOEXEC);
    if (successor < 0)
        return errno == ENOENT ? 0 : -1;

    int result = fsync(successor), cause = errno;
    close(successor);
    errno = cause;
    return result;
}

/* Nothing may be absorbed after the fsync: the caller would cross off a request not yet served. */
static int paced_fsync(int fd)
{
    char path[MAXPGPATH];
    struct stat file;
    if (!ckptd_enabled || !identify(fd, path, &file))
        return fsync(fd);

    bool waited = pacing_before_sync(&file);
    int result = fsync(fd);
    pacing_after_sync();
    return result == 0 && waited ? sync_successor(fd, path) : result;
}

static int hook_fsync(int fd)
{
    bool is_relation = *my_wait_event_info == WAIT_EVENT_DATA_FILE_SYNC;

    if (*my_wait_event_info == WAIT_EVENT_WAL_INIT_SYNC && wal_segments_write_out(fd) != 0)
        return -1;

    int result = is_relation ? paced_fsync(fd) : fsync(fd);
    struct stat file;

    if (result == 0 && (is_relation || *my_wait_event_info == WAIT_EVENT_SLRU_FLUSH_SYNC) &&
        fstat(fd, &file) == 0)
        losses_rule_out(file.st_dev);
    return result;
}

static void install_hooks(void)
{
    const struct redirection hooks[] = {
        {"epoll_wait", hook_epoll_wait},
        {"sync_file_range", hook_sync_file_range},
        {"fsync", hook_fsync},
        {"time", hook_time},
    };

    if (!request_queue_find()) {
        ereport(LOG, errmsg("ckptd stays passive: the checkpointer's shared memory is not laid out "
                            "as expected"));
    } else if (!shutdown_is_watched()) {
        ereport(LOG, errmsg("ckptd stays passive: it could not tell when a shutdown begins"));
    } else if (!redirect_imports(hooks, lengthof(hooks))) {
        ereport(LOG, errmsg("ckptd stays passive: this server's calls cannot be intercepted"));
    } else {
        ReserveExternalFD(); /* for the socket */
        ReserveExternalFD(); /* for a data file */
        ReserveExternalFD(); /* for one in /sys */
        summary_watch_shutdown();
    }
}

/* By its first wait, a process knows what it is. This runs once, and takes itself out. */
static int first_epoll_wait(int epoll, struct epoll_event *events, int capacity, int timeout_msec)
{
    static bool has_run;

    if (!has_run) {
        has_run = true;
        redirect_imports(&(struct redirection){"epoll_wait", epoll_wait}, 1);
        if (MyBackendType == B_BG_WRITER)
            bgwriter_hook();
        if (MyBackendType == B_CHECKPOINTER) {
            uint32 wait_event = *my_wait_event_info; /* a wait for a lock would clear it */
            install_hooks();
            pgstat_report_wait_start(wait_event);
            errno = EINTR; /* the caller tries again, through the hook */
            return -1;
        }
    }
    return epoll_wait(epoll, events, capacity, timeout_msec);
}

/*
 * No hook runs when the checkpointer starts, but every child of the postmaster deletes
 * PostmasterContext. Its type at that moment rules out the backends, but not background workers.
 */
static void on_child_start(void *unused)
{
    if (!IsUnderPostmaster || !MAY_NEED_HOOKS(MyBackendType) || MyBgworkerEntry)
        return;
    shutdown_watch();
    if (!redirect_imports(&(struct redirection){"epoll_wait", first_epoll_wait}, 1))
        ereport(LOG, errmsg("ckptd stays passive: this server's calls cannot be intercepted"));
}

void hooks_start(void)
{
    static MemoryContextCallback child_start = {.func = on_child_start};

    backends_hook();
    temp_files_hook();
    MemoryContextRegisterResetCallback(PostmasterContext, &child_start);
}
