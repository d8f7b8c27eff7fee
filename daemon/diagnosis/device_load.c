#include "device_load.h"

#include "base/cleanup.h"
#include "core/control/pacer.h"
#include "daemon/host/log.h"
#include "daemon/pacing/activity.h"
#include "daemon/pacing/traffic.h"

/* Long enough to even out a burst of writeback, and the fall in the backlog that goes with it. */
#define DEMAND_SECONDS 10.0
#define USE_SECONDS    3.0

/* Of the device's time. The drain's own pace stays below this. */
#define OVERLOAD 0.97

/* With no cache to sort them, requests cost the same wherever they lie, and so do WAL's. */
static struct work as_served(const struct knowledge *known, struct work work, uint64_t requests)
{
    return known->small_request_bytes > 0 && !known->has_cache
               ? work_scattered(requests, work.bytes)
               : work;
}

static char *estimate_as_text(struct estimate estimate)
{
    return estimate.cache_bytes > 0
               ? format_message("about %.0f requests a second behind a cache of %.0f kB",
                                estimate.iops, estimate.cache_bytes / 1024)
               : format_message("about %.0f requests a second", estimate.iops);
}

static void log_change(struct device *device, const struct knowledge *known, uint64_t interval_usec)
{
    struct change_detector *detector = &device->load->detector;
    struct estimate before = detector->told;

    if (!change_detector_observe(detector, known, interval_usec))
        return;
    CLEANUP(free_memory) char *now = estimate_as_text(detector->told);
    CLEANUP(free_memory) char *then = estimate_as_text(before);
    if (before.iops == 0)
        log_at(LOG_INFO, "%s takes %s", device->name, now);
    else
        log_at(LOG_NOTICE, "%s has changed: it takes %s, and took %s", device->name, now, then);
}

void device_load_tick(struct device *device, uint64_t interval_usec)
{
    const struct knowledge *known = &device->pacer->controller.estimator.known;
    const struct lately *lately = &device->traffic->lately;
    struct device_load *load = device->load;
    struct work dirty = {0};

    FOR_EACH_WATCH_ON (watch, device)
        dirty = work_add(dirty, watch->activity->dirty);

    struct work done =
        as_served(known, lately->traffic, requests_served(lately->completed.count, lately->served));
    struct work all = work_add(done, as_served(known, dirty, dirty.requests));
    struct work old = as_served(known, load->dirty, load->dirty.requests);
    double seconds = seconds_of(interval_usec);
    double busy = model_seconds(&known->model, all) - model_seconds(&known->model, old);

    smooth(&load->use, model_seconds(&known->model, done) / seconds, seconds, USE_SECONDS);
    smooth(&load->wanted_iops, ((double)all.requests - (double)old.requests) / seconds, seconds,
           DEMAND_SECONDS);
    smooth(&load->wanted_bytes_per_second, ((double)all.bytes - (double)old.bytes) / seconds,
           seconds, DEMAND_SECONDS);
    smooth(&load->wanted_share, knowledge_is_measured(known) ? busy / seconds : 0, seconds,
           DEMAND_SECONDS);
    load->dirty = dirty;
    log_change(device, known, interval_usec);
    traffic_forget_lately(device->traffic);
}

bool device_is_overloaded(const struct device *device)
{
    double capacity = controller_capacity(&device->pacer->controller).iops;

    /* The limit alone may only mean that a deadline is near. */
    return device->probes && (device->load->wanted_share > OVERLOAD ||
                              (device->pacer->limit == LIMIT_OVERLOAD && capacity > 0 &&
                               device->load->wanted_iops > capacity));
}
