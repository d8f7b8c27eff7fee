#include "watch.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "daemon/pacing/reports.h"
#include "daemon/state/write_errors.h"

/* Every server has a few small files that are new, such as postmaster.pid. */
#define NEGLIGIBLE_BYTES (UINT64_C(1) << 20)

struct watch *watch_find(struct manager *m, struct file_id id)
{
    struct watch *watch;
    LIST_FOREACH (watch, &m->watches, link)
        if (file_id_compare(watch->dir.id, id) == 0)
            return watch;
    return NULL;
}

struct watch *watch_of_file(struct manager *m, const struct dirty_file *file)
{
    return watch_find(m, (struct file_id){file->id.device, file->watch_inode});
}

struct watch *watch_ref(struct watch *watch)
{
    watch->references++;
    return watch;
}

void watch_unref(struct watch *watch)
{
    if (--watch->references > 0)
        return;
    scan_free(&watch->pass);
    free(watch->blind.problem);
    free(watch->dir.path);
    free(watch);
}

void watch_mark_unknown(struct watch *watch)
{
    watch->blind.unknown_since_usec = now_usec();
}

void watch_mark_clean_before(struct watch *watch, uint64_t usec)
{
    if (watch->blind.unknown_since_usec > usec)
        return;
    watch->blind.unknown_since_usec = 0;
    watch->blind.unmapped_bytes = 0;
}

void watch_mark_swept(struct watch *watch, uint64_t usec, uint64_t new_bytes)
{
    watch->blind.swept_usec = usec;
    if (new_bytes <= NEGLIGIBLE_BYTES)
        watch_mark_clean_before(watch, usec);
    else if (!watch_needs_sweep(watch))
        watch->blind.unmapped_bytes = MIN(watch->blind.unmapped_bytes, new_bytes);
}

bool watch_needs_sweep(const struct watch *watch)
{
    return watch->blind.unknown_since_usec > watch->blind.swept_usec;
}

struct work watch_unmapped(const struct watch *watch)
{
    uint64_t everything = watch->device->manager->system_dirty_bytes;
    uint64_t bytes =
        MIN(watch->blind.unmapped_bytes, everything - MIN(everything, watch->dirty.bytes));

    return work_scattered(bytes / PAGE_BYTES, bytes);
}

bool watch_is_drained(const struct watch *watch)
{
    return watch->cluster && policy_is_in(watch->cluster->policies, POLICY_ADAPTIVE) &&
           !checkpointer_writes_directly(&watch->cluster->checkpointer) && !watch->dir.is_wal &&
           !watch_is_halted(watch);
}

bool watch_is_left_alone(const struct watch *watch)
{
    return !watch_is_drained(watch) || watch->device->controller.stands_aside ||
           !watch_needs_sweep(watch);
}
