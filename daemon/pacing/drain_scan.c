#include "drain_scan.h"

#include <string.h>
#include <sys/param.h>

#include "activity.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "core/control/pacer.h"
#include "daemon/host/log.h"
#include "drain_state.h"

/* Between the starts of a watch's scans. */
#define SCAN_USEC (500 * USEC_PER_MSEC)

/* Listing takes at most a twentieth of a core for each watch. */
#define LISTING_SPACING 20

/* Idle watches share one such spacing, but no more than this: a large one would hold up the rest.
 */
#define MAX_IDLE_GAP_USEC (100 * USEC_PER_MSEC)

struct job {
    struct inventory *inventory;
    struct watch *watch;
    bool lists, afresh;
    uint64_t checkpoints;
    struct scan_stride stride;
    int error;
};

static struct job *new_job(struct inventory *inventory, struct watch *watch,
                           struct scan_limits limits)
{
    struct job *job = must(malloc(sizeof(*job)));

    *job = (struct job){.inventory = inventory,
                        .watch = watch_hold(watch),
                        .checkpoints = watch->cluster->drain->checkpoints,
                        .stride = {.probes = inventory->probes,
                                   .statistics = watch->volume->statistics,
                                   .limits = limits}};
    return job;
}

static void run_stride(void *argument)
{
    struct job *job = argument;
    struct scan *scan = &job->watch->drain->scan;

    job->error = job->lists ? scan_begin(scan, &job->watch->dir, job->checkpoints, job->afresh)
                            : scan_advance(scan, &job->watch->dir, &job->stride);
}

static void finish_job(void *argument)
{
    CLEANUP(free_memory) struct job *job = argument;
    const struct scan_stride *stride = &job->stride;

    drain_account(job->watch, stride->found);
    drain_note_result(job->inventory, job->watch,
                      stride->failed_path[0] ? stride->failed_path : NULL, job->error);
    for (size_t i = 0; i < stride->new_file_count; i++)
        drain_hand_over(job->watch, stride->new_files[i].path, stride->new_files[i].inode,
                        stride->new_files[i].range);
    watch_release(job->watch);
}

static void note_listing(struct watch *watch)
{
    struct watch_drain *drain = watch->drain;
    uint64_t began = drain->began_usec, now = now_usec();
    uint64_t spacing = LISTING_SPACING * (now - began);

    drain->next_usec = began + MAX(SCAN_USEC, spacing);
    if (drain->scan.changed_bytes == 0)
        watch->device->drain->next_idle_listing_usec =
            MIN(began + spacing, now + MAX_IDLE_GAP_USEC);
    drain->previous_cost = drain->found_cost;
    drain->found_cost = 0;
    drain->changed_bytes = drain->scan.changed_bytes;

    CLEANUP(free_memory) char *problem = NULL;
    if (drain->scan.unlisted_error)
        problem =
            format_message("cannot list %s/%s, so its files are not drained: %s", watch->dir.path,
                           drain->scan.unlisted, strerror(-drain->scan.unlisted_error));
    log_if_changed(&drain->problem, problem, NULL);
}

static bool start_stride(struct inventory *inventory, struct device *device,
                         struct scan_limits limits);

static void finish_stride(void *argument)
{
    struct job *job = argument;
    struct inventory *inventory = job->inventory;
    struct scan_limits limits = job->stride.limits;
    struct work found = job->stride.found;
    struct watch *watch = job->watch;
    struct watch_drain *drain = watch->drain;

    if (job->lists)
        note_listing(watch);
    drain->finds_plenty = job->lists || scan_has_reached(limits, found);
    drain->found_cost += work_cost(found);
    drain->is_scanning = watch_is_drained(watch) && !scan_is_over(&drain->scan);
    if (!watch_is_drained(watch) || is_shortage(job->error))
        activity_mark_unknown(watch->activity);
    else if (scan_is_over(&drain->scan) && job->error == 0)
        activity_mark_scanned(watch->activity, drain->began_usec, drain->scan.left_bytes);

    bool has_ended = job->lists || !drain->is_scanning;
    finish_job(job);

    /* What one watch leaves of a step goes to the next, or a few idle ones would starve a busy one.
     */
    if (!has_ended || watch->device->pacer->limit == LIMIT_FROZEN ||
        scan_has_reached(limits, found))
        return;
    limits.cost -= work_cost(found);
    limits.bytes -= found.bytes;
    start_stride(inventory, watch->device, limits);
}

static bool needs_listing(const struct watch *watch, uint64_t now)
{
    const struct watch_drain *drain = watch->drain;

    if (watch->dir.is_wal || drain->is_scanning || now < drain->next_usec ||
        (drain->changed_bytes == 0 && now < watch->device->drain->next_idle_listing_usec))
        return false;
    return !watch->device->probes ||
           (activity_needs_scan(watch->activity) && watch_is_drained(watch));
}

/* The watch that has waited longest goes first. */
static bool start_stride(struct inventory *inventory, struct device *device,
                         struct scan_limits limits)
{
    struct watch *chosen = NULL;
    uint64_t now = now_usec();

    FOR_EACH_WATCH_ON (watch, device) {
        if (watch->drain->is_scanning && !watch_is_drained(watch)) {
            watch->drain->is_scanning = false;
            activity_mark_unknown(watch->activity);
        }
        if ((needs_listing(watch, now) || (watch->drain->is_scanning && limits.cost > 0)) &&
            (!chosen || watch->drain->served_usec <= chosen->drain->served_usec))
            chosen = watch;
    }
    if (!chosen)
        return false;

    struct job *job = new_job(inventory, chosen, limits);
    job->lists = !chosen->drain->is_scanning;
    job->afresh = activity_needs_scan(chosen->activity);
    job->stride.takes_new_pages = drain_takes_new_pages(chosen);
    chosen->drain->served_usec = now;
    if (job->lists)
        chosen->drain->began_usec = now;
    pool_add(device->worker, run_stride, finish_stride, job);
    return true;
}

/*
 * A scan that follows the mapped sweep finds nothing, and so takes ever longer ranges, until it
 * overtakes. The maps say how dense the files are there, and so what a range may cover.
 */
bool drain_scan_start(struct inventory *inventory, struct device *device, struct decision decision)
{
    const struct controller *c = &device->pacer->controller;
    double at_once = controller_pace_rate(c) * seconds_of(c->latency_target_usec);

    return start_stride(inventory, device,
                        (struct scan_limits){decision.drain_cost, decision.drain_bytes,
                                             backlog_span_bytes(&device->pacer->backlog, at_once)});
}

/* It borrows what the watch's own scan knows of truncations, and leaves that scan where it is. */
static void run_full_scan(void *argument)
{
    struct job *job = argument;
    struct watch *watch = job->watch;
    CLEANUP(scan_end) struct scan scan = {.truncations = watch->drain->scan.truncations};

    job->error = scan_begin(&scan, &watch->dir, job->checkpoints, true);
    watch->drain->scan.truncations = scan.truncations;
    while (job->error == 0 && !scan_is_over(&scan))
        job->error = scan_advance(&scan, &watch->dir, &job->stride);
}

bool drain_scan_start_full(struct inventory *inventory, struct device *device)
{
    FOR_EACH_WATCH_ON (watch, device) {
        bool is_due = watch->drain->is_due_in_full && !watch->has_write_error;
        watch->drain->is_due_in_full = false;
        if (is_due) {
            pool_add(
                device->worker, run_full_scan, finish_job,
                new_job(inventory, watch, (struct scan_limits){INFINITY, UINT64_MAX, UINT64_MAX}));
            return true;
        }
    }
    return false;
}
