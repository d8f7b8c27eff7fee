/*
 * When the kernel's flusher loses pages on ext4, PostgreSQL's fsync still succeeds. The daemon's
 * probes see that, and a PANIC before the checkpoint completes lets recovery write the pages again.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "access/xlog.h"
#include "catalog/catversion.h"
#include "common/relpath.h"
#include "miscadmin.h"

#include "module.h"
#include "protocol/extents.h"

/* The data directory and its tablespaces. On any further filesystem, every fsync asks. */
#define MAX_FILESYSTEMS 64

/* ext4 logs just before it discards, so the loss may be on record only by a later fsync. */
#define DOUBT_USEC UINT64_C(1000000)

/* A daemon answers well within the first. What it takes beyond may add up to the second. */
#define ROUND_TRIP_USEC UINT64_C(1000)
#define MAX_LAG_USEC    UINT64_C(400000)

struct filesystem {
    dev_t device;
    uint64_t messages;
    uint64_t doubted_until_usec;
};

void losses_panic(const char *path, int error)
{
    errno = error;
    ereport(PANIC, errcode_for_file_access(),
            errmsg("could not flush dirty data of file \"%s\": %m", path),
            errdetail("The kernel may have discarded pages that no fsync would report."),
            errhint("Mend the filesystem. Crash recovery then restores the pages from WAL."));
}

bool losses_concern_us(const char *path)
{
    return strncmp(path, "pg_tblspc/", strlen("pg_tblspc/")) != 0 ||
           strstr(path, "/" TABLESPACE_VERSION_DIRECTORY "/");
}

/* Over new pages a hint is also an error check, since only its caller hears of a failure. */
bool is_only_a_hint(int fd, off_t offset, off_t bytes)
{
    return bytes > 0 && extents_are_written(fd, (uint64_t)offset, (uint64_t)(offset + bytes));
}

bool ext4_count_messages(dev_t device, uint64_t *count)
{
    char path[MAXPGPATH], target[MAXPGPATH] = "", digits[32] = "";

    snprintf(path, sizeof(path), "/sys/dev/block/%u:%u", major(device), minor(device));
    if (readlink(path, target, sizeof(target) - 1) < 0)
        return false;
    snprintf(path, sizeof(path), "/sys/fs/ext4/%s/msg_count", basename(target));
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;

    bool is_read = read(fd, digits, sizeof(digits) - 1) > 0;
    close(fd);
    *count = strtoull(digits, NULL, 10);
    return is_read;
}

static bool is_in_doubt(dev_t device)
{
    static struct filesystem known[MAX_FILESYSTEMS];
    struct filesystem *each = known;
    uint64_t messages;

    if (!ext4_count_messages(device, &messages))
        return false;
    while (each->device && each->device != device)
        if (++each == known + MAX_FILESYSTEMS)
            return true;

    if (!each->device) {
        *each = (struct filesystem){.device = device, .messages = messages};
        return true;
    }
    if (each->messages != messages)
        *each = (struct filesystem){device, messages, monotonic_usec() + DOUBT_USEC};
    return monotonic_usec() < each->doubted_until_usec;
}

void losses_rule_out(dev_t device)
{
    static TimestampTz checkpoint;
    static uint64_t lag_usec; /* in that checkpoint */

    if (checkpoint != CheckpointStats.ckpt_start_t)
        lag_usec = 0;
    checkpoint = CheckpointStats.ckpt_start_t;
    if (!connection_is_attached() || CritSectionCount > 0 || lag_usec >= MAX_LAG_USEC ||
        !is_in_doubt(device) || !pacing_report_now())
        return;

    uint64_t due_usec = monotonic_usec() + ROUND_TRIP_USEC;
    connection_await_answer(due_usec + MAX_LAG_USEC - lag_usec);
    uint64_t now = monotonic_usec();
    lag_usec += now - Min(now, due_usec);
}
