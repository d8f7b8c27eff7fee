#include "new_pages.h"

#include <sys/param.h>

#include "cleanup.h"
#include "pace_socket.h"
#include "root.h"

bool new_pages_can_be_drained(const struct root *root)
{
    if (!root->place.is_ext4 || !root_is_drained(root))
        return false;

    const struct checkpointer *checkpointer = &root->cluster->checkpointer;
    const struct pace_report *report = &checkpointer->report;
    return report->accepts_new_pages && !checkpointer->is_deaf &&
           (report->phase == PACE_PHASE_IDLE || report->exemption == PACE_EXEMPT_NO);
}

void new_pages_drain(const struct root *root, const char *path, uint64_t inode, struct range range)
{
    if (!range.end || !new_pages_can_be_drained(root) || !place_is_relation(&root->place, path))
        return;

    CLEANUP(free_memory) char *whole = place_path_in_cluster(&root->place, path);
    struct pace_flush request = {.magic = PACE_FLUSH_MAGIC,
                                 .offset = range.offset - range.offset % PACE_FLUSH_ALIGNMENT,
                                 .inode = inode};

    snprintf(request.path, sizeof(request.path), "%s", whole);
    for (; request.offset < range.end; request.offset += request.bytes) {
        request.bytes = (uint32_t)MIN(range.end - request.offset, PACE_MAX_FLUSH_BYTES);
        if (!pace_socket_request(&root->cluster->checkpointer, &request))
            return;
    }
}
