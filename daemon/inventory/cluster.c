#include "cluster.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/host/log.h"

void cluster_configure(struct cluster *cluster, const struct config *config, uint64_t until)
{
    const struct settings *settings = &config->daemon.settings;

    if (cluster->configured || config->cluster_count > 0)
        settings = NULL;
    for (size_t i = 0; i < config->cluster_count; i++)
        if (cluster->configured && strcmp(config->clusters[i].name, cluster->name) == 0)
            settings = &config->clusters[i].settings;

    /* One that a reload has left out is only observed, until the next discovery drops it. */
    cluster->configured_policies = settings ? settings->policy : 0;
    cluster->pace_fast_checkpoints = settings ? settings->pace_fast_checkpoints : FAST_PACING_NO;

    if (!until != !cluster->paused_until_usec)
        log_at(LOG_INFO, "cluster \"%s\" is %s", cluster->name,
               until ? "paused" : "no longer paused");
    cluster->paused_until_usec = until;
    cluster->policies = until ? 0 : cluster->configured_policies;
}

struct policy_list cluster_policy_in_force(const struct cluster *cluster)
{
    return cluster->paused_until_usec ? (struct policy_list){"paused"}
                                      : policies_as_text(cluster->policies);
}

bool cluster_uses(const struct cluster *cluster, const struct watch *watch)
{
    for (size_t i = 0; i < cluster->shared_count; i++)
        if (file_id_compare(cluster->shared[i], watch->dir.id) == 0)
            return true;

    /* By its id, since a job's watch may have been replaced meanwhile. */
    FOR_EACH_WATCH_OF (own, cluster)
        if (file_id_compare(own->dir.id, watch->dir.id) == 0)
            return true;
    return false;
}

struct watch *cluster_data_watch(const struct cluster *cluster)
{
    FOR_EACH_WATCH_OF (watch, cluster)
        if (file_id_compare(watch->dir.id, cluster->id) == 0)
            return watch;
    return NULL;
}

struct watch *cluster_wal_watch(const struct cluster *cluster)
{
    FOR_EACH_WATCH_OF (watch, cluster)
        if (watch->dir.is_wal)
            return watch;
    return NULL;
}

struct poll {
    struct watch *watch;
    control_handler *handler;
    void *context;
    struct pg_control control;
};

static void run_poll(void *job)
{
    struct poll *poll = job;

    pg_control_read(&poll->watch->dir, &poll->control);
}

static void finish_poll(void *job)
{
    CLEANUP(free_memory) struct poll *poll = job;
    struct cluster *cluster = poll->watch->cluster;

    poll->watch->polled_usec = 0;
    if (cluster && poll->control.unknown_version && !cluster->has_told_of_version) {
        cluster->has_told_of_version = true;
        log_at(LOG_WARNING,
               "cluster \"%s\" has a pg_control of version %u, and ckptd knows only those "
               "of " PG_CONTROL_SERVERS
               "; it is watched, but its checkpoints and its role are not read "
               "from that file; upgrade ckptd",
               cluster->name, poll->control.unknown_version);
    }
    if (cluster && poll->control.changed_usec)
        poll->handler(poll->context, cluster, &poll->control);
    watch_release(poll->watch);
}

void cluster_poll_control(struct cluster *cluster, struct pool *pool, control_handler *handler,
                          void *context)
{
    struct watch *watch = cluster_data_watch(cluster);
    if (!watch || watch->polled_usec)
        return;

    struct poll *poll = must(malloc(sizeof(*poll)));
    *poll = (struct poll){.watch = watch_hold(watch), .handler = handler, .context = context};
    watch->polled_usec = now_usec();
    pool_add(pool, run_poll, finish_poll, poll);
}
