/* The background writer's two hooks. Neither waits, and each follows advice that lasts a second. */
#include "postgres.h"

#include <fcntl.h>
#include <sys/epoll.h>

#include "postmaster/bgwriter.h"
#include "storage/bufmgr.h"
#include "utils/guc.h"

#include "module.h"

/* It sees to a shutdown or a barrier only between rounds, so those have to stay short. */
#define BATCH_PAGES_PER_MSEC 20
#define MAX_ROUND_MSEC       200

static double configured(const char *name)
{
    return strtod(GetConfigOptionResetString(name), NULL);
}

/*
 * Each round cleans as many buffers as `multiplier` rounds will need. Only this process's copies of
 * the two settings change, and they are read afresh, since a reload may have come in between.
 */
static void set_reach(uint64_t usec)
{
    static bool is_raised;

    if (usec == 0 && !is_raised)
        return;
    bgwriter_lru_maxpages = (int)configured("bgwriter_lru_maxpages");
    bgwriter_lru_multiplier = configured("bgwriter_lru_multiplier");

    /* Either at zero means that the operator wants no such cleaning. */
    is_raised = usec > 0 && bgwriter_lru_maxpages > 0 && bgwriter_lru_multiplier > 0;
    if (is_raised) {
        bgwriter_lru_maxpages =
            Max(bgwriter_lru_maxpages, BATCH_PAGES_PER_MSEC * Min(BgWriterDelay, MAX_ROUND_MSEC));
        bgwriter_lru_multiplier += (double)usec / 1000 / BgWriterDelay;
    }
}

static int hook_sync_file_range(int fd, off64_t offset, off64_t bytes, unsigned int flags)
{
    /* The rest of a batch would go to the disk unsorted, so this ends the round. */
    if (!deferral_holds())
        set_reach(0);
    else if (is_flush_hint(flags) && is_only_a_hint(fd, offset, bytes))
        return 0;
    return sync_file_range(fd, offset, bytes, flags);
}

static int hook_epoll_wait(int epoll, struct epoll_event *events, int capacity, int timeout_msec)
{
    int result = epoll_wait(epoll, events, capacity, timeout_msec), cause = errno;

    set_reach(clean_ahead_usec());
    errno = cause;
    return result;
}

void bgwriter_hook(void)
{
    const struct redirection hooks[] = {{"epoll_wait", hook_epoll_wait},
                                        {"sync_file_range", hook_sync_file_range}};

    redirect_imports(hooks, lengthof(hooks));
}
