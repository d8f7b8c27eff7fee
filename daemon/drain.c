#include "drain.h"

#include <string.h>
#include <sys/param.h>

#include "checkpoints.h"
#include "cleanup.h"
#include "clock.h"
#include "halts.h"
#include "log.h"
#include "losses.h"
#include "new_pages.h"
#include "root.h"
#include "slices.h"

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

void drain_account(struct root *root, struct work work)
{
    struct device *device = root->device;

    controller_charge(&device->controller, work);
    device->drained_lately = work_add(device->drained_lately, work);
    if (root->cluster)
        root->cluster->drained_bytes += work.bytes;
}

/* A shortage, or a filter that has refused the call, says nothing about the data. */
static bool may_have_lost_pages(int error)
{
    return !is_shortage(error) && error != -EPERM && error != -ENOSYS;
}

void drain_note_result(struct root *root, const char *failed_path, int error)
{
    if (root_is_halted(root))
        return;

    if (failed_path && may_have_lost_pages(error)) {
        losses_add(root, failed_path, error, now_usec());
    } else if (error == -ESTALE || error == -ENOENT) {
        manager_discover_soon(root->device->manager);
    } else if (root->cluster) {
        if (error && error != root->error)
            log_at(LOG_WARNING, "cannot drain %s: %s", root->place.path, strerror(-error));
        root->error = error;
    }
}

double drain_unmapped_cost(const struct root *root)
{
    if (!root->blind.active)
        return 0;

    double known = fmax(MIN_UNMAPPED_COST, (double)root->blind.unmapped_bytes / PAGE_BYTES);
    return fmax(known, fmax(root->blind.previous_cost, root->blind.found_cost));
}

bool drain_is_behind(const struct root *root, uint64_t now)
{
    return root->blind.active && root->blind.finds_plenty &&
           (now - root->blind.began_usec > SLOW_PASS_USEC || root->device->limit == LIMIT_MAX_RATE);
}

struct blind_job {
    struct root *root;
    bool lists, afresh;
    uint64_t checkpoints;
    struct blind_stride stride;
    int error;
};

static struct blind_job *new_blind_job(struct root *root, struct blind_limits limits)
{
    struct blind_job *job = must(malloc(sizeof(*job)));

    *job = (struct blind_job){.root = root_ref(root),
                              .checkpoints = checkpoints_count(root->cluster),
                              .stride = {.probes = root->device->manager->probes,
                                         .counters_fd = root->volume->counters_fd,
                                         .limits = limits}};
    return job;
}

static void run_blind_job(void *argument)
{
    struct blind_job *job = argument;
    struct root *root = job->root;

    job->error = job->lists ? blind_begin(&root->pass, &root->place, job->checkpoints, job->afresh)
                            : blind_advance(&root->pass, &root->place, &job->stride);
}

static void finish_job(void *argument)
{
    CLEANUP(free_memory) struct blind_job *job = argument;
    const struct blind_stride *stride = &job->stride;

    drain_account(job->root, stride->found);
    drain_note_result(job->root, stride->failed_path[0] ? stride->failed_path : NULL, job->error);
    for (size_t i = 0; i < stride->new_file_count; i++)
        new_pages_drain(job->root, stride->new_files[i].path, stride->new_files[i].inode,
                        stride->new_files[i].range);
    root_unref(job->root);
}

static void note_listing(struct root *root)
{
    uint64_t began = root->blind.began_usec, now = now_usec();
    uint64_t spacing = LISTING_SPACING * (now - began);

    root->blind.next_usec = began + MAX(PASS_USEC, spacing);
    if (root->pass.changed_bytes == 0)
        root->device->next_idle_listing_usec = MIN(began + spacing, now + MAX_IDLE_GAP_USEC);
    root->blind.previous_cost = root->blind.found_cost;
    root->blind.found_cost = 0;
    root->blind.changed_bytes = root->pass.changed_bytes;

    CLEANUP(free_memory) char *problem = NULL;
    if (root->pass.unlisted_error)
        problem =
            format_message("cannot list %s/%s, so its files are not drained: %s", root->place.path,
                           root->pass.unlisted, strerror(-root->pass.unlisted_error));
    log_if_changed(&root->blind.problem, problem, NULL);
}

static bool start_blind_job(struct device *device, struct blind_limits limits, uint64_t now);

/* What one root leaves of a step goes to the next, or a few idle ones would starve a busy one. */
static void pass_on(struct device *device, struct blind_limits limits, struct work found)
{
    if (device->limit == LIMIT_FROZEN || blind_has_reached(limits, found))
        return;
    limits.cost -= work_cost(found);
    limits.bytes -= found.bytes;
    start_blind_job(device, limits, now_usec());
}

static void finish_blind_job(void *argument)
{
    struct blind_job *job = argument;
    struct blind_limits limits = job->stride.limits;
    struct work found = job->stride.found;
    struct root *root = job->root;
    struct device *device = root->device;

    if (job->lists)
        note_listing(root);
    root->blind.finds_plenty = job->lists || blind_has_reached(limits, found);
    root->blind.found_cost += work_cost(found);
    root->blind.active = root_is_drained(root) && !blind_is_over(&root->pass);
    if (!root_is_drained(root) || is_shortage(job->error))
        root_mark_unknown(root);
    else if (blind_is_over(&root->pass) && job->error == 0)
        root_mark_swept(root, root->blind.began_usec, root->pass.new_bytes);

    bool has_ended = job->lists || !root->blind.active;
    finish_job(job);
    if (has_ended)
        pass_on(device, limits, found);
}

static bool needs_listing(const struct root *root, uint64_t now)
{
    if (root->place.is_wal || root->blind.active || now < root->blind.next_usec ||
        (root->blind.changed_bytes == 0 && now < root->device->next_idle_listing_usec))
        return false;
    return !root->device->manager->probes || (root_needs_sweep(root) && root_is_drained(root));
}

/* Roots take turns: the one that is served goes to the front of the list, and the last one wins. */
static bool start_blind_job(struct device *device, struct blind_limits limits, uint64_t now)
{
    struct root *root, *chosen = NULL;

    LIST_FOREACH (root, &device->manager->roots, link) {
        if (root->device != device)
            continue;
        if (root->blind.active && !root_is_drained(root)) {
            root->blind.active = false;
            root_mark_unknown(root);
        }
        if (needs_listing(root, now) || (root->blind.active && limits.cost > 0))
            chosen = root;
    }
    if (!chosen)
        return false;
    LIST_REMOVE(chosen, link);
    LIST_INSERT_HEAD(&device->manager->roots, chosen, link);

    struct blind_job *job = new_blind_job(chosen, limits);
    job->lists = !chosen->blind.active;
    job->afresh = root_needs_sweep(chosen);
    job->stride.takes_new_pages = new_pages_can_be_drained(chosen);
    if (job->lists)
        chosen->blind.began_usec = now;
    worker_start(device->worker, run_blind_job, finish_blind_job, job);
    return true;
}

static void run_full_job(void *argument)
{
    struct blind_job *job = argument;
    CLEANUP(blind_end) struct blind_pass pass = {.sizes = job->root->pass.sizes};

    job->error = blind_begin(&pass, &job->root->place, job->checkpoints, true);
    job->root->pass.sizes = pass.sizes;
    while (job->error == 0 && !blind_is_over(&pass))
        job->error = blind_advance(&pass, &job->root->place, &job->stride);
}

/* One pass over every file that may be dirty, as fast as the kernel takes it. */
static bool start_full_job(struct device *device)
{
    struct root *root;

    LIST_FOREACH (root, &device->manager->roots, link) {
        if (root->device != device || !root->is_due_in_full)
            continue;
        root->is_due_in_full = false;
        if (root_is_halted(root))
            continue;

        worker_start(device->worker, run_full_job, finish_job,
                     new_blind_job(root, (struct blind_limits){INFINITY, UINT64_MAX, UINT64_MAX}));
        return true;
    }
    return false;
}

/*
 * A blind pass that follows the mapped sweep finds nothing, and so takes ever longer slices, until
 * it overtakes. The maps say how dense the files are there, and so what a slice may cover.
 */
static struct blind_limits blind_limits_of(const struct device *device,
                                           const struct decision *decision)
{
    const struct controller *controller = &device->controller;
    double at_once = controller_pace_rate(controller) * seconds_of(controller->latency_target_usec);

    return (struct blind_limits){decision->drain_cost, decision->drain_bytes,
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

    struct blind_limits limits = blind_limits_of(device, decision);
    if (device->blind_turn && start_blind_job(device, limits, now))
        device->blind_turn = false;
    else if (slices_start(device, decision))
        device->blind_turn = true;
    else if (!device->blind_turn)
        start_blind_job(device, limits, now);
}
