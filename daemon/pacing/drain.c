#include "drain.h"

#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/diagnosis/checkpoint_log.h"
#include "daemon/host/log.h"
#include "daemon/inventory/watch.h"
#include "daemon/state/write_errors.h"
#include "drain_mapped.h"
#include "losses.h"
#include "new_pages.h"

/* Between the starts of blind passes. */
#define PASS_USEC (500 * USEC_PER_MSEC)

/* Listing takes at most a twentieth of a core for each root. */
#define LISTING_SPACING 20

/* Idle roots share one such spacing, but no more than this: a large one would hold up the rest. */
#define MAX_IDLE_GAP_USEC (100 * USEC_PER_MSEC)

/* A pass is paced to take about PASS_USEC. */
#define SLOW_PASS_USEC (3 * PASS_USEC)

/* Enough to keep a pass moving over files that turn out to be clean. */
#define MIN_UNMAPPED_COST 32.0

#define AUDIT_USEC USEC_PER_SEC

void drain_account(struct watch *watch, struct work work)
{
    struct device *device = watch->device;

    controller_charge(&device->controller, work);
    device->drained_lately = work_add(device->drained_lately, work);
    if (watch->cluster)
        watch->cluster->drained_bytes += work.bytes;
}

/* A shortage, or a filter that has refused the call, says nothing about the data. */
static bool may_have_lost_pages(int error)
{
    return !is_shortage(error) && error != -EPERM && error != -ENOSYS;
}

void drain_note_result(struct watch *watch, const char *failed_path, int error)
{
    if (watch_is_halted(watch))
        return;

    if (failed_path && may_have_lost_pages(error)) {
        losses_add(watch, failed_path, error, now_usec());
    } else if (error == -ESTALE || error == -ENOENT) {
        manager_discover_soon(watch->device->manager);
    } else if (watch->cluster) {
        if (error && error != watch->error)
            log_at(LOG_WARNING, "cannot drain %s: %s", watch->dir.path, strerror(-error));
        watch->error = error;
    }
}

double drain_unmapped_cost(const struct watch *watch)
{
    if (!watch->blind.active)
        return 0;

    double known = fmax(MIN_UNMAPPED_COST, (double)watch->blind.unmapped_bytes / PAGE_BYTES);
    return fmax(known, fmax(watch->blind.previous_cost, watch->blind.found_cost));
}

bool drain_is_behind(const struct watch *watch, uint64_t now)
{
    return watch->blind.active && watch->blind.finds_plenty &&
           (now - watch->blind.began_usec > SLOW_PASS_USEC ||
            watch->device->limit == LIMIT_MAX_RATE);
}

struct scan_job {
    struct watch *watch;
    bool lists, afresh;
    uint64_t checkpoints;
    struct scan_stride stride;
    int error;
};

static struct scan_job *new_blind_job(struct watch *watch, struct scan_limits limits)
{
    struct scan_job *job = must(malloc(sizeof(*job)));

    *job = (struct scan_job){.watch = watch_ref(watch),
                             .checkpoints = checkpoints_count(watch->cluster),
                             .stride = {.probes = watch->device->manager->probes,
                                        .counters_fd = watch->volume->counters_fd,
                                        .limits = limits}};
    return job;
}

static void run_blind_job(void *argument)
{
    struct scan_job *job = argument;
    struct watch *watch = job->watch;

    job->error = job->lists ? scan_begin(&watch->pass, &watch->dir, job->checkpoints, job->afresh)
                            : scan_advance(&watch->pass, &watch->dir, &job->stride);
}

static void finish_job(void *argument)
{
    CLEANUP(free_memory) struct scan_job *job = argument;
    const struct scan_stride *stride = &job->stride;

    drain_account(job->watch, stride->found);
    drain_note_result(job->watch, stride->failed_path[0] ? stride->failed_path : NULL, job->error);
    for (size_t i = 0; i < stride->new_file_count; i++)
        new_pages_drain(job->watch, stride->new_files[i].path, stride->new_files[i].inode,
                        stride->new_files[i].range);
    watch_unref(job->watch);
}

static void note_listing(struct watch *watch)
{
    uint64_t began = watch->blind.began_usec, now = now_usec();
    uint64_t spacing = LISTING_SPACING * (now - began);

    watch->blind.next_usec = began + MAX(PASS_USEC, spacing);
    if (watch->pass.changed_bytes == 0)
        watch->device->next_idle_listing_usec = MIN(began + spacing, now + MAX_IDLE_GAP_USEC);
    watch->blind.previous_cost = watch->blind.found_cost;
    watch->blind.found_cost = 0;
    watch->blind.changed_bytes = watch->pass.changed_bytes;

    CLEANUP(free_memory) char *problem = NULL;
    if (watch->pass.unlisted_error)
        problem =
            format_message("cannot list %s/%s, so its files are not drained: %s", watch->dir.path,
                           watch->pass.unlisted, strerror(-watch->pass.unlisted_error));
    log_if_changed(&watch->blind.problem, problem, NULL);
}

static bool start_blind_job(struct device *device, struct scan_limits limits, uint64_t now);

/* What one root leaves of a step goes to the next, or a few idle ones would starve a busy one. */
static void pass_on(struct device *device, struct scan_limits limits, struct work found)
{
    if (device->limit == LIMIT_FROZEN || scan_has_reached(limits, found))
        return;
    limits.cost -= work_cost(found);
    limits.bytes -= found.bytes;
    start_blind_job(device, limits, now_usec());
}

static void finish_blind_job(void *argument)
{
    struct scan_job *job = argument;
    struct scan_limits limits = job->stride.limits;
    struct work found = job->stride.found;
    struct watch *watch = job->watch;
    struct device *device = watch->device;

    if (job->lists)
        note_listing(watch);
    watch->blind.finds_plenty = job->lists || scan_has_reached(limits, found);
    watch->blind.found_cost += work_cost(found);
    watch->blind.active = watch_is_drained(watch) && !scan_is_over(&watch->pass);
    if (!watch_is_drained(watch) || is_shortage(job->error))
        watch_mark_unknown(watch);
    else if (scan_is_over(&watch->pass) && job->error == 0)
        watch_mark_swept(watch, watch->blind.began_usec, watch->pass.new_bytes);

    bool has_ended = job->lists || !watch->blind.active;
    finish_job(job);
    if (has_ended)
        pass_on(device, limits, found);
}

static bool needs_listing(const struct watch *watch, uint64_t now)
{
    if (watch->dir.is_wal || watch->blind.active || now < watch->blind.next_usec ||
        (watch->blind.changed_bytes == 0 && now < watch->device->next_idle_listing_usec))
        return false;
    return !watch->device->manager->probes || (watch_needs_sweep(watch) && watch_is_drained(watch));
}

/* Roots take turns: the one that is served goes to the front of the list, and the last one wins. */
static bool start_blind_job(struct device *device, struct scan_limits limits, uint64_t now)
{
    struct watch *watch, *chosen = NULL;

    LIST_FOREACH (watch, &device->manager->watches, link) {
        if (watch->device != device)
            continue;
        if (watch->blind.active && !watch_is_drained(watch)) {
            watch->blind.active = false;
            watch_mark_unknown(watch);
        }
        if (needs_listing(watch, now) || (watch->blind.active && limits.cost > 0))
            chosen = watch;
    }
    if (!chosen)
        return false;
    LIST_REMOVE(chosen, link);
    LIST_INSERT_HEAD(&device->manager->watches, chosen, link);

    struct scan_job *job = new_blind_job(chosen, limits);
    job->lists = !chosen->blind.active;
    job->afresh = watch_needs_sweep(chosen);
    job->stride.takes_new_pages = new_pages_can_be_drained(chosen);
    if (job->lists)
        chosen->blind.began_usec = now;
    pool_add(device->worker, run_blind_job, finish_blind_job, job);
    return true;
}

static void run_full_job(void *argument)
{
    struct scan_job *job = argument;
    CLEANUP(scan_end) struct scan pass = {.truncations = job->watch->pass.truncations};

    job->error = scan_begin(&pass, &job->watch->dir, job->checkpoints, true);
    job->watch->pass.truncations = pass.truncations;
    while (job->error == 0 && !scan_is_over(&pass))
        job->error = scan_advance(&pass, &job->watch->dir, &job->stride);
}

/* One pass over every file that may be dirty, as fast as the kernel takes it. */
static bool start_full_job(struct device *device)
{
    struct watch *watch;

    LIST_FOREACH (watch, &device->manager->watches, link) {
        if (watch->device != device || !watch->is_due_in_full)
            continue;
        watch->is_due_in_full = false;
        if (watch_is_halted(watch))
            continue;

        pool_add(device->worker, run_full_job, finish_job,
                 new_blind_job(watch, (struct scan_limits){INFINITY, UINT64_MAX, UINT64_MAX}));
        return true;
    }
    return false;
}

/*
 * A blind pass that follows the mapped sweep finds nothing, and so takes ever longer slices, until
 * it overtakes. The maps say how dense the files are there, and so what a slice may cover.
 */
static struct scan_limits scan_limits_of(const struct device *device,
                                         const struct decision *decision)
{
    const struct controller *controller = &device->controller;
    double at_once = controller_pace_rate(controller) * seconds_of(controller->latency_target_usec);

    return (struct scan_limits){decision->drain_cost, decision->drain_bytes,
                                backlog_span_bytes(&device->backlog, at_once)};
}

void drain_start(struct device *device, const struct decision *decision, uint64_t now)
{
    if (decision->limit == LIMIT_FROZEN || start_full_job(device))
        return;
    if (now >= device->next_audit_usec) {
        device->next_audit_usec = now + AUDIT_USEC;
        if (slices_start_audit(device))
            return;
    }

    struct scan_limits limits = scan_limits_of(device, decision);
    if (device->scan_turn && start_blind_job(device, limits, now))
        device->scan_turn = false;
    else if (slices_start(device, decision))
        device->scan_turn = true;
    else if (!device->scan_turn)
        start_blind_job(device, limits, now);
}
