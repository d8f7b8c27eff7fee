#include "drain.h"

#include <sys/param.h>

#include "activity.h"
#include "base/clock.h"
#include "core/control/pacer.h"
#include "drain_mapped.h"
#include "drain_scan.h"
#include "drain_state.h"

/* Three times what a scan is paced to take. */
#define SLOW_SCAN_USEC (1500 * USEC_PER_MSEC)

/* Enough to keep a scan moving over files that turn out to be clean. */
#define MIN_UNMAPPED_COST 32.0

#define AUDIT_USEC USEC_PER_SEC

void drain_start(struct inventory *inventory, struct device *device, struct decision decision,
                 uint64_t now)
{
    struct device_drain *drain = device->drain;

    if (!pool_is_idle(device->worker) || decision.limit == LIMIT_FROZEN ||
        drain_scan_start_full(inventory, device))
        return;
    if (now >= drain->next_audit_usec) {
        drain->next_audit_usec = now + AUDIT_USEC;
        if (drain_mapped_start_audit(inventory, device))
            return;
    }

    if (drain->scan_is_next && drain_scan_start(inventory, device, decision))
        drain->scan_is_next = false;
    else if (drain_mapped_start(inventory, device, decision))
        drain->scan_is_next = true;
    else if (!drain->scan_is_next)
        drain_scan_start(inventory, device, decision);
}

void drain_ask_for_everything(struct cluster *cluster)
{
    FOR_EACH_WATCH_OF (watch, cluster)
        watch->drain->is_due_in_full = !watch->dir.is_wal;
}

void drain_note_checkpoint(struct cluster *cluster, uint64_t start_usec)
{
    uint64_t now = now_usec(), age = calendar_usec() - MIN(calendar_usec(), start_usec);

    cluster->drain->checkpoints++;
    FOR_EACH_WATCH_OF (watch, cluster)
        if (age < now)
            activity_mark_synced(watch, now - age);
}

double drain_unmapped_cost(const struct watch *watch)
{
    const struct watch_drain *drain = watch->drain;
    double known = fmax(MIN_UNMAPPED_COST, (double)watch->activity->unmapped_bytes / PAGE_BYTES);

    return drain->is_scanning ? fmax(known, fmax(drain->previous_cost, drain->found_cost)) : 0;
}

bool drain_is_behind(const struct watch *watch, uint64_t now)
{
    return watch->drain->is_scanning && watch->drain->finds_plenty &&
           (now - watch->drain->began_usec > SLOW_SCAN_USEC ||
            watch->device->pacer->limit == LIMIT_MAX_RATE);
}

double drain_sync_forecast(const struct cluster *cluster)
{
    double seconds = 0;

    FOR_EACH_WATCH_OF (watch, cluster) {
        const struct controller *c = &watch->device->pacer->controller;
        if (watch_is_drained(watch))
            seconds =
                fmax(seconds, controller_sync_forecast(c) +
                                  controller_pass_seconds(c, activity_unmapped(watch->activity)));
    }
    return seconds;
}

bool drain_has_other_backlog(const struct device *device, struct file_id cluster)
{
    double cost = 0;

    FOR_EACH_WATCH_ON (watch, device)
        if (watch_is_drained(watch) && file_id_compare(watch->cluster->id, cluster) != 0)
            cost += work_cost(watch->activity->dirty);
    return cost > controller_allowance(&device->pacer->controller);
}
