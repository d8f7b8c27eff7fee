#include "flusher.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "cgroup.h"
#include "log.h"
#include "sysfs.h"

/* Enough for /proc/vmstat and memory.stat up to the lines that are wanted. */
#define TABLE_BYTES 4096

static uint64_t centiseconds_in(const char *path)
{
    char text[32];

    read_text(AT_FDCWD, path, text, sizeof(text));
    return strtoull(text, NULL, 10) * 10 * USEC_PER_MSEC;
}

struct flusher system_flusher(void)
{
    uint64_t page = (uint64_t)getpagesize();
    uint64_t expiry = centiseconds_in("/proc/sys/vm/dirty_expire_centisecs");
    uint64_t period = centiseconds_in("/proc/sys/vm/dirty_writeback_centisecs");
    char text[TABLE_BYTES] = "\n";

    read_text(AT_FDCWD, "/proc/vmstat", text + 1, sizeof(text) - 1);
    uint64_t available = number_after(text, "\nnr_free_pages ") +
                         number_after(text, "\nnr_inactive_file ") +
                         number_after(text, "\nnr_active_file ");
    return (struct flusher){
        .expiry_usec = period > 0 ? MAX(expiry, USEC_PER_SEC) : NO_DEADLINE,
        .period_usec = period,
        .machine = {.dirty = page * number_after(text, "\nnr_dirty "),
                    .threshold = page * number_after(text, "\nnr_dirty_background_threshold "),
                    .available = page * available},
        .limit_bytes = page * number_after(text, "\nnr_dirty_threshold ")};
}

/* UINT64_MAX for "max", or if the memory controller is not enabled there. */
static uint64_t bytes_in(const char *cgroup, const char *file)
{
    CLEANUP(free_memory) char *path = format_message("%s/%s", cgroup, file);
    char text[32], *end;

    read_text(AT_FDCWD, path, text, sizeof(text));
    uint64_t bytes = strtoull(text, &end, 10);
    return end > text ? bytes : UINT64_MAX;
}

static uint64_t memory_limit(const char *cgroup)
{
    return MIN(bytes_in(cgroup, "memory.max"), bytes_in(cgroup, "memory.high"));
}

bool cgroup_limits_memory(const char *cgroup)
{
    char directory[CGROUP_PATH_BYTES];

    snprintf(directory, sizeof(directory), "%s", cgroup);
    for (bool more = directory[0]; more; more = cgroup_go_up(directory))
        if (memory_limit(directory) != UINT64_MAX)
            return true;
    return false;
}

/*
 * The kernel gives a cgroup the machine's share of what is available to it: its own page cache, and
 * the least room that any limit above it leaves. Its pages belong to the lowest cgroup that counts
 * memory.
 */
struct dirty_memory cgroup_dirty_memory(const char *cgroup, struct dirty_memory machine)
{
    char directory[CGROUP_PATH_BYTES], stat[TABLE_BYTES];
    CLEANUP(free_memory) char *stat_path = NULL;
    uint64_t room = UINT64_MAX;

    snprintf(directory, sizeof(directory), "%s", cgroup);
    for (bool more = directory[0]; more; more = cgroup_go_up(directory)) {
        uint64_t used = bytes_in(directory, "memory.current");
        uint64_t limit = memory_limit(directory);
        if (!stat_path && used != UINT64_MAX)
            stat_path = format_message("%s/memory.stat", directory);
        if (limit != UINT64_MAX)
            room = MIN(room, limit - MIN(limit, used));
    }
    if (room == UINT64_MAX || !stat_path || machine.available == 0 ||
        read_text(AT_FDCWD, stat_path, stat, sizeof(stat)) < 0)
        return (struct dirty_memory){0};

    uint64_t cache = number_after(stat, "\ninactive_file ") + number_after(stat, "\nactive_file ");
    uint64_t available = MIN(cache + room, machine.available);
    double share = (double)machine.threshold / (double)machine.available;
    return (struct dirty_memory){.dirty = number_after(stat, "\nfile_dirty "),
                                 .threshold = (uint64_t)(share * (double)available),
                                 .available = available};
}
