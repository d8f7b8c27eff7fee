#include "pacing.h"

#include <sys/param.h>

#include "activity.h"
#include "base/cleanup.h"
#include "checkpointer.h"
#include "core/control/pacer.h"
#include "daemon/state/capacity.h"
#include "drain_state.h"
#include "losses.h"
#include "step.h"
#include "traffic.h"

void pacing_note_change(const struct change *change, const struct stored *stored)
{
    struct cluster *cluster = change->cluster;
    struct watch *watch = change->watch;
    struct device *device = change->device;
    struct knowledge known = {0};

    switch (change->kind) {
    case CLUSTER_ADDED:
        cluster->checkpointer = must(calloc(1, sizeof(*cluster->checkpointer)));
        cluster->drain = must(calloc(1, sizeof(*cluster->drain)));
        break;
    case CLUSTER_REPLACED:
        checkpointer_disconnect(cluster->checkpointer, cluster->name);
        break;
    case CLUSTER_REMOVED:
        checkpointer_disconnect(cluster->checkpointer, cluster->name);
        free(cluster->checkpointer);
        free(cluster->drain);
        break;
    case WATCH_ADDED:
        watch->activity = activity_new(watch);
        watch->drain = must(calloc(1, sizeof(*watch->drain)));
        break;
    case WATCH_REMOVED:
        free(watch->activity);
        watch_drain_free(watch->drain);
        break;
    case DEVICE_ADDED:
        capacity_get(stored->capacity, device->identity, &known);
        device->pacer = must(malloc(sizeof(*device->pacer)));
        pacer_init(device->pacer, &known);
        device->traffic = traffic_new();
        device->drain = must(calloc(1, sizeof(*device->drain)));
        break;
    case DEVICE_REMOVED:
        free(device->pacer->backlog.files);
        free(device->pacer);
        free(device->traffic);
        free(device->drain);
    }
}

uint64_t pacing_step(struct inventory *inventory, struct snapshot *snapshot)
{
    uint64_t pause = UINT64_MAX;

    losses_collect(inventory);
    snapshot_renew(snapshot, inventory);
    FOR_EACH_DEVICE (device, &inventory->devices) {
        uint64_t wanted = step_device(inventory, snapshot, device);
        pause = MIN(pause, wanted);
    }
    return pause;
}
