#include "activity.h"

#include <sys/param.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "checkpointer.h"
#include "core/control/pacer.h"
#include "daemon/host/log.h"
#include "daemon/host/scan.h"
#include "daemon/inventory/device.h"

/* Every server has a few small files that are new, such as postmaster.pid. */
#define NEGLIGIBLE_BYTES (UINT64_C(1) << 20)

/* Even an idle server writes now and then: autovacuum may commit a dozen times in a moment. */
#define TRICKLE_BYTES      (UINT64_C(1) << 20)
#define TRICKLE_FLUSH_RATE 1.0
#define TRICKLE_WRITE_RATE 10.0

#define QUIET_USEC      (20 * USEC_PER_SEC)
#define QUIET_READ_USEC (2 * USEC_PER_SEC)

/* Only probes that are known to see fsyncs can tell that there are none. */
static uint64_t quiet_from(const struct watch *watch, uint64_t now)
{
    bool can_tell = probes_proof(watch->device->probes, SIGNAL_DATA_FSYNCS) == PROOF_FIRED;

    return can_tell ? now + QUIET_USEC : UINT64_MAX;
}

struct activity *activity_new(const struct watch *watch)
{
    struct activity *activity = must(malloc(sizeof(*activity)));
    uint64_t now = now_usec();

    *activity = (struct activity){.read_usec = now,
                                  .quiet_from_usec = quiet_from(watch, now),
                                  .unknown_since_usec = watch->dir.is_wal ? 0 : now};
    return activity;
}

bool cluster_is_quiet(const struct cluster *cluster, uint64_t now)
{
    FOR_EACH_WATCH_OF (watch, cluster)
        if (now <= watch->activity->quiet_from_usec)
            return false;
    return true;
}

bool watch_is_drained(const struct watch *watch)
{
    return watch->cluster && policy_is_in(watch->cluster->policies, POLICY_ADAPTIVE) &&
           !checkpointer_writes_directly(watch->cluster->checkpointer) && !watch->dir.is_wal &&
           !watch->has_write_error;
}

void activity_mark_unknown(struct activity *activity)
{
    activity->unknown_since_usec = now_usec();
}

bool activity_needs_scan(const struct activity *activity)
{
    return activity->unknown_since_usec > activity->scanned_usec;
}

static void mark_clean_before(struct activity *activity, uint64_t usec)
{
    if (activity->unknown_since_usec <= usec)
        activity->unknown_since_usec = activity->unmapped_bytes = 0;
}

void activity_mark_scanned(struct activity *activity, uint64_t usec, uint64_t left_bytes)
{
    activity->scanned_usec = usec;
    if (left_bytes <= NEGLIGIBLE_BYTES)
        mark_clean_before(activity, usec);
    else if (!activity_needs_scan(activity))
        activity->unmapped_bytes = MIN(activity->unmapped_bytes, left_bytes);
}

void activity_mark_synced(struct watch *watch, uint64_t usec)
{
    if (!watch_is_drained(watch) || watch->device->pacer->controller.stands_aside ||
        !activity_needs_scan(watch->activity))
        mark_clean_before(watch->activity, usec);
}

struct work activity_unmapped(const struct activity *activity)
{
    uint64_t everything = activity->system_dirty_bytes;
    uint64_t bytes =
        MIN(activity->unmapped_bytes, everything - MIN(everything, activity->dirty.bytes));

    return work_scattered(bytes / PAGE_BYTES, bytes);
}

static void read_counters(struct watch *watch, uint64_t now)
{
    struct activity *a = watch->activity;
    struct watch_counters counters = probes_read_watch(watch->device->probes, watch->dir.id);
    uint64_t interval = now - a->read_usec;

    a->read_usec = now;
    meter_add(&a->writeback, tally_since(counters.writeback, a->writeback.total), interval);
    meter_add(&a->flushes, tally_since(counters.flushes, a->flushes.total), interval);
    a->flush_histogram = counters.flush_histogram;
    if (a->dirty.bytes > TRICKLE_BYTES || a->writeback.count_rate > TRICKLE_WRITE_RATE ||
        fmin(a->flushes.count_rate, a->flushes.lasting_count_rate) > TRICKLE_FLUSH_RATE)
        a->quiet_from_usec = quiet_from(watch, now);

    if (counters.lost_bytes > a->lost_bytes) {
        if (a->lost_bytes == 0)
            log_at(LOG_WARNING, "the probes' maps were full; %s is also scanned without them",
                   watch->dir.path);
        a->unmapped_bytes += counters.lost_bytes - a->lost_bytes;
        a->lost_bytes = counters.lost_bytes;
        activity_mark_unknown(a);
    } else {
        activity_mark_synced(watch, now - MIN(now, OLDEST_DIRTY_SECONDS * USEC_PER_SEC));
    }
}

void activity_read(struct watch *watch, uint64_t now)
{
    struct activity *activity = watch->activity;

    if (activity->dirty.bytes > 0 || now - activity->read_usec >= QUIET_READ_USEC ||
        !cluster_is_quiet(watch->cluster, now))
        read_counters(watch, now);
    activity->writeback_bytes = 0;
    activity->system_dirty_bytes = activity->unmapped_bytes > 0 ? system_dirty_bytes() : 0;
}

void activity_count_dirty(struct watch *watch, const struct backlog *backlog)
{
    struct activity *activity = watch->activity;

    activity->dirty = activity->left = (struct work){0};
    for (size_t i = 0; i < backlog->file_count; i++) {
        const struct dirty_file *file = backlog->files[i];
        if (file_id_compare(dirty_file_watch(file), watch->dir.id) != 0)
            continue;
        activity->dirty = work_add(activity->dirty, work_add(file->work, file->left));
        if (file->drainable)
            activity->left = work_add(activity->left, file->left);
    }
}

struct tally activity_take_flushes(struct watch *watch)
{
    struct tally before = watch->activity->flushes_taken;

    watch->activity->flushes_taken =
        probes_read_watch(watch->device->probes, watch->dir.id).flushes;
    return tally_since(watch->activity->flushes_taken, before);
}
