#include "diagnosis.h"

#include "base/cleanup.h"
#include "checkpoint_log.h"
#include "commits.h"
#include "device_load.h"
#include "senders.h"
#include "slow_fsyncs.h"
#include "waits.h"

void diagnosis_note_change(const struct change *change, struct inventory *inventory)
{
    struct cluster *cluster = change->cluster;
    struct device *device = change->device;

    if (change->kind == CLUSTER_ADDED) {
        cluster->commits = must(calloc(1, sizeof(*cluster->commits)));
        cluster->waits = must(calloc(1, sizeof(*cluster->waits)));
        cluster->checkpoint_log = checkpoint_log_new();
        cluster->slow_fsyncs = must(calloc(1, sizeof(*cluster->slow_fsyncs)));
    } else if (change->kind == CLUSTER_REMOVED) {
        commits_end(inventory, cluster);
        free(cluster->commits);
        free(cluster->waits);
        checkpoint_log_free(cluster->checkpoint_log);
        slow_fsyncs_free(cluster->slow_fsyncs);
    } else if (change->kind == WATCH_ADDED && change->watch->dir.is_wal) {
        commits_restart(change->watch->cluster->commits);
    } else if (change->kind == DEVICE_ADDED) {
        device->load = must(calloc(1, sizeof(*device->load)));
        device->top_dirtier = must(calloc(1, sizeof(*device->top_dirtier)));
    } else if (change->kind == DEVICE_REMOVED) {
        free(device->load);
        free(device->top_dirtier);
    }
}

void diagnosis_tick(struct inventory *inventory, struct pool *pool, uint64_t interval_usec)
{
    commits_tick(inventory, interval_usec);
    FOR_EACH_DEVICE (device, &inventory->devices)
        device_load_tick(device, interval_usec);
    slow_fsyncs_tick(inventory);
    checkpoint_log_poll(inventory, pool);
}
