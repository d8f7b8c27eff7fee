#include "new_pages.h"

#include <sys/param.h>

#include "base/cleanup.h"
#include "daemon/inventory/watch.h"
#include "pace_socket.h"

bool new_pages_can_be_drained(const struct watch *watch)
{
    if (!watch->dir.is_ext4 || !watch_is_drained(watch))
        return false;

    const struct checkpointer *checkpointer = &watch->cluster->checkpointer;
    const struct pace_report *report = &checkpointer->report;
    return report->accepts_new_pages && !checkpointer->is_deaf &&
           (report->phase == PACE_PHASE_IDLE || report->exemption == PACE_EXEMPT_NO);
}

void new_pages_drain(const struct watch *watch, const char *path, uint64_t inode,
                     struct range range)
{
    if (!range.end || !new_pages_can_be_drained(watch) || !directory_is_relation(&watch->dir, path))
        return;

    CLEANUP(free_memory) char *whole = directory_path_in_cluster(&watch->dir, path);
    struct pace_flush request = {.magic = PACE_FLUSH_MAGIC,
                                 .offset = range.offset - range.offset % PACE_FLUSH_ALIGNMENT,
                                 .inode = inode};

    snprintf(request.path, sizeof(request.path), "%s", whole);
    for (; request.offset < range.end; request.offset += request.bytes) {
        request.bytes = (uint32_t)MIN(range.end - request.offset, PACE_MAX_FLUSH_BYTES);
        if (!pace_socket_request(&watch->cluster->checkpointer, &request))
            return;
    }
}
