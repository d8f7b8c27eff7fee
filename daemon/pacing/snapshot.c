#include "snapshot.h"

#include <sys/param.h>

#include "activity.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "core/control/pacer.h"
#include "drain_state.h"
#include "traffic.h"

/* For what only `status` shows, and for clearing out. */
#define COUNTING_USEC (450 * USEC_PER_MSEC)
#define PRUNING_USEC  (30 * USEC_PER_SEC)

/* With large maps, snapshots are spaced to take no more than a twentieth of a core. */
#define SNAPSHOT_SPACING 20

#define MISSED_COMPLETION_USEC USEC_PER_SEC

static bool has_new_blocks(const struct dirty_file *file)
{
    for (size_t i = 0; i < file->chunk_count; i++)
        if (file->chunks[i].new_blocks)
            return true;
    return false;
}

static void add_to_backlog(struct watch *watch, struct dirty_file *file)
{
    struct backlog *backlog = &watch->device->pacer->backlog;

    file->is_temporary = is_temporary_file(file->path);
    file->drainable =
        file->is_temporary ? drain_can_hand_over(watch, file->path) : watch_is_drained(watch);
    file->leaves_new_blocks = has_new_blocks(file) && !drain_can_hand_over(watch, file->path);
    backlog->files = grow(backlog->files, backlog->file_count, sizeof(struct dirty_file *));
    backlog->files[backlog->file_count++] = file;
}

static void take(struct snapshot *snapshot, struct inventory *inventory, uint64_t now)
{
    dirty_set_free(&snapshot->dirty);
    snapshot->dirty = probes_read_dirty(inventory->probes);
    FOR_EACH_DEVICE (device, &inventory->devices)
        device->pacer->backlog.file_count = 0;

    for (size_t i = 0; i < snapshot->dirty.file_count; i++) {
        struct dirty_file *file = &snapshot->dirty.files[i];
        struct watch *watch = inventory_watch_of(inventory, file);
        if (watch)
            add_to_backlog(watch, file);
        else
            probes_forget_file(inventory->probes, file->id, file->generation);
    }

    FOR_EACH_DEVICE (device, &inventory->devices) {
        struct backlog *backlog = &device->pacer->backlog;
        backlog_replace(backlog, backlog->files, backlog->file_count);
        FOR_EACH_WATCH_ON (watch, device)
            activity_count_dirty(watch, backlog);
    }
    snapshot->taken_usec = now;
    snapshot->next_usec = now + SNAPSHOT_SPACING * (now_usec() - now);
}

static bool count_in_flight(const struct io_in_flight *io, void *context)
{
    struct inventory *inventory = context;
    bool is_real = false;

    FOR_EACH_DEVICE (device, &inventory->devices) {
        struct traffic *traffic = device->traffic;
        if (!volumes_find(&device->volumes, io->disk) ||
            (traffic->in_flight == 0 && io->age_usec > MISSED_COMPLETION_USEC))
            continue;
        uint64_t *oldest = io->is_write ? &traffic->oldest_write_usec : &traffic->oldest_read_usec;
        *oldest = MAX(*oldest, io->age_usec);
        is_real = true;
    }
    struct watch *watch = is_real ? inventory_find_watch(inventory, io->watch) : NULL;
    if (watch)
        watch->activity->writeback_bytes += io->bytes;
    return is_real;
}

static void count(struct snapshot *snapshot, struct inventory *inventory, bool prunes, uint64_t now)
{
    bool is_busy = false;

    FOR_EACH_DEVICE (device, &inventory->devices) {
        FOR_EACH_WATCH_ON (watch, device)
            activity_read(watch, now);
        device->traffic->oldest_read_usec = device->traffic->oldest_write_usec = 0;
        is_busy |= device->traffic->in_flight > 0;
    }
    if (is_busy || prunes)
        probes_visit_in_flight(inventory->probes, count_in_flight, inventory);
    snapshot->flusher = system_flusher();
    FOR_EACH_CLUSTER (cluster, &inventory->clusters)
        if (prunes || !cluster_is_quiet(cluster, now))
            cluster->cgroup_memory =
                cgroup_dirty_memory(cluster->memory_cgroup, snapshot->flusher.machine);
    snapshot->counted_usec = now;
}

static bool is_due(const struct snapshot *snapshot, const struct inventory *inventory,
                   bool is_for_fsync, uint64_t now)
{
    FOR_EACH_DEVICE (device, &inventory->devices)
        if (now - snapshot->taken_usec >= pacer_snapshot_usec(device->pacer, is_for_fsync))
            return now >= snapshot->next_usec;
    return LIST_EMPTY(&inventory->devices) && snapshot->dirty.file_count > 0;
}

void snapshot_renew(struct snapshot *snapshot, struct inventory *inventory)
{
    uint64_t now = now_usec();
    bool prunes = now - snapshot->pruned_usec >= PRUNING_USEC;

    if (!inventory->probes)
        return;
    if (prunes || now - snapshot->counted_usec >= COUNTING_USEC)
        count(snapshot, inventory, prunes, now);
    if (is_due(snapshot, inventory, false, now))
        take(snapshot, inventory, now);
    if (prunes) {
        probes_prune_files(inventory->probes, &snapshot->dirty);
        snapshot->pruned_usec = now;
    }
}

void snapshot_renew_for_fsync(struct snapshot *snapshot, struct inventory *inventory)
{
    uint64_t now = now_usec();

    if (inventory->probes && is_due(snapshot, inventory, true, now))
        take(snapshot, inventory, now);
}
