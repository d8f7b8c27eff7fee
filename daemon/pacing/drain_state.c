#include "drain_state.h"

#include <string.h>
#include <sys/param.h>

#include "activity.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "checkpointer.h"
#include "daemon/host/log.h"
#include "losses.h"
#include "traffic.h"

void watch_drain_free(struct watch_drain *drain)
{
    scan_free(&drain->scan);
    free(drain->problem);
    free(drain);
}

void drain_account(struct watch *watch, struct work work)
{
    traffic_charge_drain(watch->device, work);
    if (watch->cluster)
        watch->cluster->drain->drained_bytes += work.bytes;
}

/* A shortage, or a filter that has refused the call, says nothing about the data. */
static bool may_have_lost_pages(int error)
{
    return !is_shortage(error) && error != -EPERM && error != -ENOSYS;
}

void drain_note_result(struct inventory *inventory, struct watch *watch, const char *failed_path,
                       int error)
{
    if (watch->has_write_error)
        return;

    if (failed_path && may_have_lost_pages(error)) {
        losses_add(inventory, watch, failed_path, error, now_usec());
    } else if (error == -ESTALE || error == -ENOENT) {
        inventory_mark_stale(inventory);
    } else if (watch->cluster) {
        if (error && error != watch->drain->error)
            log_at(LOG_WARNING, "cannot drain %s: %s", watch->dir.path, strerror(-error));
        watch->drain->error = error;
    }
}

bool drain_takes_new_pages(const struct watch *watch)
{
    return watch->dir.is_ext4 && watch_is_drained(watch) &&
           checkpointer_takes_new_pages(watch->cluster->checkpointer);
}

bool drain_can_hand_over(const struct watch *watch, const char *path)
{
    if (!is_temporary_file(path))
        return drain_takes_new_pages(watch) && directory_is_relation(&watch->dir, path);
    return watch_is_drained(watch) &&
           checkpointer_takes_temporary_files(watch->cluster->checkpointer) &&
           directory_is_spill(&watch->dir, path);
}

void drain_hand_over(const struct watch *watch, const char *path, uint64_t inode,
                     struct range range)
{
    if (!range.end || !drain_can_hand_over(watch, path))
        return;

    CLEANUP(free_memory) char *whole = directory_path_in_cluster(&watch->dir, path);
    struct pace_flush request = {.magic = PACE_FLUSH_MAGIC,
                                 .offset = range.offset - range.offset % PACE_FLUSH_ALIGNMENT,
                                 .inode = inode};

    snprintf(request.path, sizeof(request.path), "%s", whole);
    for (; request.offset < range.end; request.offset += request.bytes) {
        request.bytes = (uint32_t)MIN(range.end - request.offset, PACE_MAX_FLUSH_BYTES);
        if (!checkpointer_request_flush(watch->cluster->checkpointer, &request))
            return;
    }
}
