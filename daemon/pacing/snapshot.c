#include "snapshot.h"

#include <sys/param.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/host/log.h"
#include "daemon/inventory/cluster.h"
#include "daemon/inventory/watch.h"
#include "new_pages.h"

/* For what only `status` shows, and for clearing out. */
#define STATISTICS_USEC       (450 * USEC_PER_MSEC)
#define QUIET_STATISTICS_USEC (2 * USEC_PER_SEC)
#define STANDING_ASIDE_USEC   (2 * USEC_PER_SEC)
#define PRUNING_USEC          (30 * USEC_PER_SEC)

/* With large maps, surveys are spaced to take no more than a twentieth of a core. */
#define SURVEY_SPACING 20

#define TRICKLE_BYTES      (UINT64_C(1) << 20)
#define TRICKLE_FLUSH_RATE 1.0
#define TRICKLE_WRITE_RATE 10.0

#define MISSED_COMPLETION_USEC USEC_PER_SEC

/* Even an idle server writes now and then: autovacuum may commit a dozen times in a moment. */
static bool is_active(const struct watch *watch)
{
    return watch->dirty.bytes > TRICKLE_BYTES || watch->writeback.count_rate > TRICKLE_WRITE_RATE ||
           fmin(watch->flushes.count_rate, watch->flushes.lasting_count_rate) > TRICKLE_FLUSH_RATE;
}

static void read_watch(struct manager *m, struct watch *watch, uint64_t now)
{
    uint64_t interval = now - watch->read_usec;

    watch->writeback_bytes = 0;
    if (watch->dirty.bytes == 0 && interval < QUIET_STATISTICS_USEC &&
        cluster_is_quiet(watch->cluster, now))
        return;

    struct watch_counters counters = probes_read_watch(m->probes, watch->dir.id);
    watch->read_usec = now;
    meter_add(&watch->writeback, tally_since(counters.writeback, watch->writeback.total), interval);
    meter_add(&watch->flushes, tally_since(counters.flushes, watch->flushes.total), interval);
    watch->flush_histogram = counters.flush_histogram;
    if (is_active(watch))
        watch->cluster->active_usec = now;

    if (counters.lost_bytes > watch->lost_bytes) {
        if (watch->lost_bytes == 0)
            log_at(LOG_WARNING, "the probes' maps were full; %s is also swept without them",
                   watch->dir.path);
        watch->blind.unmapped_bytes += counters.lost_bytes - watch->lost_bytes;
        watch->lost_bytes = counters.lost_bytes;
        watch_mark_unknown(watch);
    } else if (watch_is_left_alone(watch)) {
        watch_mark_clean_before(watch, now - MIN(now, OLDEST_DIRTY_SECONDS * USEC_PER_SEC));
    }
}

static bool has_new_blocks(const struct dirty_file *file)
{
    for (size_t i = 0; i < file->chunk_count; i++)
        if (file->chunks[i].new_blocks)
            return true;
    return false;
}

static void read_backlogs(struct manager *m)
{
    struct device *device;
    struct watch *watch;

    LIST_FOREACH (watch, &m->watches, link)
        watch->dirty = watch->left = (struct work){0};
    dirty_set_free(&m->dirty);
    m->dirty = probes_read_dirty(m->probes);
    LIST_FOREACH (device, &m->devices, link)
        device->backlog.file_count = 0;

    for (size_t i = 0; i < m->dirty.file_count; i++) {
        struct dirty_file *file = &m->dirty.files[i];
        watch = watch_of_file(m, file);
        if (!watch) {
            probes_forget_file(m->probes, file->id, file->generation);
            continue;
        }
        struct backlog *backlog = &watch->device->backlog;
        file->drainable = watch_is_drained(watch) && !is_temporary_file(file->path);
        file->leaves_new_blocks =
            has_new_blocks(file) &&
            !(new_pages_can_be_drained(watch) && directory_is_relation(&watch->dir, file->path));
        backlog->files = grow(backlog->files, backlog->file_count, sizeof(struct dirty_file *));
        backlog->files[backlog->file_count++] = file;
    }

    LIST_FOREACH (device, &m->devices, link) {
        struct backlog *backlog = &device->backlog;
        device->dirty = (struct work){0};
        backlog_replace(backlog, backlog->files, backlog->file_count);
        for (size_t i = 0; i < backlog->file_count; i++) {
            const struct dirty_file *file = backlog->files[i];
            struct work all = work_add(file->work, file->left);
            watch = watch_of_file(m, file);
            watch->dirty = work_add(watch->dirty, all);
            if (file->drainable)
                watch->left = work_add(watch->left, file->left);
            device->dirty = work_add(device->dirty, all);
        }
    }
}

static bool count_in_flight(const struct io_in_flight *io, void *context)
{
    struct manager *m = context;
    struct device *device;
    bool is_real = false;

    LIST_FOREACH (device, &m->devices, link) {
        if (!volumes_find(&device->volumes, io->disk) ||
            (device->in_flight == 0 && io->age_usec > MISSED_COMPLETION_USEC))
            continue;
        uint64_t *oldest = io->is_write ? &device->oldest_write_usec : &device->oldest_read_usec;
        *oldest = MAX(*oldest, io->age_usec);
        is_real = true;
    }
    struct watch *watch = is_real ? watch_find(m, io->watch) : NULL;
    if (watch)
        watch->writeback_bytes += io->bytes;
    return is_real;
}

static void read_statistics(struct manager *m, bool prunes, uint64_t now)
{
    struct device *device;
    struct watch *watch;
    bool is_busy = false, has_overflowed = false;

    LIST_FOREACH (watch, &m->watches, link) {
        read_watch(m, watch, now);
        has_overflowed |= watch->blind.unmapped_bytes > 0;
    }
    m->system_dirty_bytes = has_overflowed ? system_dirty_bytes() : 0;
    LIST_FOREACH (device, &m->devices, link) {
        device->oldest_read_usec = device->oldest_write_usec = 0;
        is_busy |= device->in_flight > 0;
    }
    if (is_busy || prunes)
        probes_visit_in_flight(m->probes, count_in_flight, m);
    m->flusher_is_near = system_flusher_is_near();
    m->statistics_usec = now;
}

static bool is_due(const struct manager *m, bool is_for_fsync, uint64_t now)
{
    const struct device *device;

    LIST_FOREACH (device, &m->devices, link) {
        const struct controller *c = &device->controller;
        uint64_t usec = c->stands_aside ? STANDING_ASIDE_USEC
                        : is_for_fsync  ? FRESH_SNAPSHOT_USEC
                                        : backlog_snapshot_usec(&device->backlog, device->demand,
                                                                controller_pace_rate(c));
        if (now - m->surveyed_usec >= usec)
            return now >= m->next_survey_usec;
    }
    return LIST_EMPTY(&m->devices) && m->dirty.file_count > 0;
}

static void survey(struct manager *m, uint64_t now)
{
    read_backlogs(m);
    m->surveyed_usec = now;
    m->next_survey_usec = now + SURVEY_SPACING * (now_usec() - now);
}

void survey_if_due(struct manager *m)
{
    uint64_t now = now_usec();

    if (!m->probes)
        return;
    bool prunes = now - m->pruned_usec >= PRUNING_USEC;
    if (prunes || now - m->statistics_usec >= STATISTICS_USEC)
        read_statistics(m, prunes, now);
    if (is_due(m, false, now))
        survey(m, now);
    if (prunes) {
        probes_prune_files(m->probes, &m->dirty);
        m->pruned_usec = now;
    }
}

void survey_for_fsync(struct manager *m)
{
    uint64_t now = now_usec();

    if (m->probes && is_due(m, true, now))
        survey(m, now);
}
