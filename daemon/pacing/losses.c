#include "losses.h"

#include <fnmatch.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/inventory/watch.h"
#include "daemon/state/write_errors.h"
#include "protocol/relation_path.h"

/* Does a checkpoint vouch for that file, and would recovery write it again? */
static bool is_checkpointed(const char *path)
{
    static const char *const statuses[] = {"pg_xact/*", "pg_multixact/*", "pg_commit_ts/*"};

    for (size_t i = 0; i < LENGTH(statuses); i++)
        if (fnmatch(statuses[i], path, 0) == 0)
            return true;
    return is_relation_path(path);
}

void losses_add(const struct watch *watch, const char *path, int error, uint64_t usec)
{
    CLEANUP(free_memory) char *whole = directory_path_in_cluster(&watch->dir, path);
    struct cluster *cluster = watch->cluster;

    halts_add(watch, path, error);
    if (!cluster || !is_checkpointed(whole) || usec < cluster->lost_usec)
        return;
    cluster->lost_usec = usec;
    cluster->loss = (struct pace_loss){.magic = PACE_LOSS_MAGIC, .error = -error};
    snprintf(cluster->loss.path, sizeof(cluster->loss.path), "%s", whole);
}

void losses_collect(struct manager *m)
{
    size_t count = 0;
    CLEANUP(free_memory)
    struct lost_write *losses = m->probes ? probes_take_losses(m->probes, &count) : NULL;

    for (size_t i = 0; i < count; i++) {
        const struct watch *watch = watch_of_file(m, &losses[i].file);
        if (watch)
            losses_add(watch, losses[i].file.path, losses[i].error, losses[i].usec);
    }
}

void losses_clear(struct manager *m)
{
    struct cluster *cluster;

    TAILQ_FOREACH (cluster, &m->clusters, link)
        cluster->lost_usec = 0;
    halts_clear(m);
}

/* A server that has crashed since has recovered, and must not be stopped again. */
const struct pace_loss *losses_notice(const struct cluster *cluster, uint64_t uptime_usec)
{
    return cluster->lost_usec && cluster->lost_usec + uptime_usec > now_usec() ? &cluster->loss
                                                                               : NULL;
}
