/*
 * Two calls that are intercepted in every process of the server. Both make the call that PostgreSQL
 * asked for, and return its result.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "miscadmin.h"
#include "utils/wait_event.h"

#include "module.h"

static bool are_hooked;

/* An index build syncs its own file, and would miss an error that the checkpointer is getting. */
static int backend_fsync(int fd)
{
    int result = fsync(fd);

    if (result == 0 && *my_wait_event_info == WAIT_EVENT_DATA_FILE_IMMEDIATE_SYNC &&
        CritSectionCount == 0)
        flush_rule_out_loss(fd);
    return result;
}

/* A commit may empty a temporary table, whose file's name begins with a t. */
static bool is_temporary(const char *link)
{
    char path[MAXPGPATH] = "";

    return readlink(link, path, sizeof(path) - 1) > 0 && basename(path)[0] == 't';
}

/*
 * Once a file has been emptied, ext4 has the next close() write it back, and drops any error. That
 * close could be the daemon's, when the file has grown again. So it is made now.
 */
static int backend_ftruncate(int fd, off_t length)
{
    char link[32];

    snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    int result = ftruncate(fd, length);
    if (result == 0 && length == 0 && !is_temporary(link)) {
        int other = open(link, O_RDONLY | O_CLOEXEC);
        if (other >= 0)
            close(other);
    }
    return result;
}

/* The second name is what a server that was built with Meson imports. */
void backends_hook(void)
{
    are_hooked = (redirect_imports(&(struct redirection){"ftruncate", backend_ftruncate}, 1) ||
                  redirect_imports(&(struct redirection){"ftruncate64", backend_ftruncate}, 1)) &&
                 redirect_imports(&(struct redirection){"fsync", backend_fsync}, 1);
}

bool backends_are_hooked(void)
{
    return are_hooked;
}
