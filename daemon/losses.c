#include "losses.h"

#include <fnmatch.h>

#include "cleanup.h"
#include "clock.h"
#include "halts.h"
#include "pg/relation_path.h"
#include "root.h"

/* Does a checkpoint vouch for that file, and would recovery write it again? */
static bool is_checkpointed(const char *path)
{
    static const char *const statuses[] = {"pg_xact/*", "pg_multixact/*", "pg_commit_ts/*"};

    for (size_t i = 0; i < LENGTH(statuses); i++)
        if (fnmatch(statuses[i], path, 0) == 0)
            return true;
    return is_relation_path(path);
}

void losses_add(const struct root *root, const char *path, int error, uint64_t usec)
{
    CLEANUP(free_memory) char *whole = place_path_in_cluster(&root->place, path);
    struct cluster *cluster = root->cluster;

    halts_add(root, path, error);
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
        const struct root *root = root_of_file(m, &losses[i].file);
        if (root)
            losses_add(root, losses[i].file.path, losses[i].error, losses[i].usec);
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
