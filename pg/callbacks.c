/*
 * The way into a server that has the hook of contrib/. Nothing is redirected and nothing private is
 * read, and PostgreSQL makes each sleep and each fsync itself.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "common/relpath.h"
#include "postmaster/checkpointer_hooks.h"
#include "storage/fd.h"

#include "module.h"
#include "server.h"

static int started, done;
static int starting_flags; /* which the server has already taken off its queue */
static bool is_starting, is_sync_paced;

struct request_queue request_queue_read(void)
{
    return (struct request_queue){started, done,
                                  is_starting ? starting_flags : CheckpointerPendingFlags()};
}

bool shutdown_is_requested(void)
{
    return (CheckpointerPendingFlags() & CHECKPOINT_IS_SHUTDOWN) != 0;
}

/* The checkpointer must start no write that a backend relies on, since no backend is guarded. */
bool flush_is_possible(void)
{
    return false;
}

bool temp_files_are_accepted(void)
{
    return false;
}

void flush_serve(const struct pace_flush *request)
{
}

/* This also runs before each start and each idle sleep, since an error skips the server's call. */
static void on_end(void)
{
    static bool has_run;

    if (!has_run) {
        has_run = true;
        ReserveExternalFD(); /* for the socket */
        ReserveExternalFD(); /* for a file in /sys */
        summary_watch_shutdown();
    }
    done = started;
    summary_tell(); /* which looks at the requests */
}

static void on_begin(int flags)
{
    /* The request is seen as it was in the queue, and then as taken. */
    starting_flags = flags & ~CHECKPOINT_CAUSE_TIME;
    is_starting = true;
    on_end();
    is_starting = false;
    started++;
    requests_look();
}

/* The server's sleep does not watch the socket, so a notice of lost pages is looked for here. */
static long before_sleep(long msec, bool in_checkpoint)
{
    connection_take_waiting();
    if (in_checkpoint)
        return pacing_on_nap((int)msec);

    on_end();
    int wake_msec = pacing_on_idle();
    return Min(msec, wake_msec);
}

static bool before_writeback(int fd, off_t offset, off_t bytes)
{
    return pacing_before_flush(fd, (uint64_t)bytes) || !is_only_a_hint(fd, offset, bytes);
}

static bool stat_segment(const FileTag *tag, struct stat *file)
{
    char path[MAXPGPATH];

    snprintf(path, sizeof(path), tag->segno ? "%s." UINT64_FORMAT : "%s",
             relpathperm(tag->rlocator, tag->forknum).str, tag->segno);
    return stat(path, file) == 0;
}

/* The server opens the file afterwards, so one that is dropped during the wait needs no care. */
static void before_sync(const FileTag *tag)
{
    struct stat file;

    is_sync_paced = ckptd_enabled && tag->handler == SYNC_HANDLER_MD && stat_segment(tag, &file);
    if (is_sync_paced)
        pacing_before_sync(&file);
}

static void after_sync(const FileTag *tag, const char *path)
{
    struct stat file;

    if (is_sync_paced)
        pacing_after_sync();
    if (stat(path, &file) == 0)
        losses_rule_out(file.st_dev);
}

void hooks_start(void)
{
    static const CheckpointerHooks hooks = {.begin = on_begin,
                                            .end = on_end,
                                            .before_sleep = before_sleep,
                                            .before_writeback = before_writeback,
                                            .before_sync = before_sync,
                                            .after_sync = after_sync};

    if (checkpointer_hooks) {
        ereport(LOG, errmsg("ckptd stays passive: another module has the checkpointer's hook"));
        return;
    }
    checkpointer_hooks = &hooks;
    ereport(LOG, errmsg("ckptd uses the checkpointer's hook, and redirects no call"),
            errdetail("It leaves new pages on ext4, temporary files, new WAL segments and the "
                      "background writer as they are in a stock server, and does not guard the "
                      "first close of a truncated file."));
}
