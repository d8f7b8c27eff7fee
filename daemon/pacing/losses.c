#include "losses.h"

#include <fnmatch.h>

#include "base/cleanup.h"
#include "checkpointer.h"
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

void losses_add(struct inventory *inventory, const struct watch *watch, const char *path, int error,
                uint64_t usec)
{
    CLEANUP(free_memory) char *whole = directory_path_in_cluster(&watch->dir, path);

    write_errors_add(&inventory->stored->write_errors, &watch->dir, path, error);
    inventory_apply_write_errors(inventory);
    FOR_EACH_CLUSTER (cluster, &inventory->clusters)
        if (cluster_uses(cluster, watch) && is_checkpointed(whole))
            checkpointer_note_loss(cluster->checkpointer, whole, error, usec);
}

void losses_collect(struct inventory *inventory)
{
    size_t count = 0;
    CLEANUP(free_memory)
    struct file_event *losses = probes_take_losses(inventory->probes, &count);

    for (size_t i = 0; i < count; i++) {
        const struct watch *watch = inventory_watch_of(inventory, &losses[i].file);
        if (watch)
            losses_add(inventory, watch, losses[i].file.path, losses[i].error, losses[i].usec);
    }
}

void losses_clear(struct inventory *inventory)
{
    FOR_EACH_CLUSTER (cluster, &inventory->clusters)
        checkpointer_forget_loss(cluster->checkpointer);
    write_errors_clear(&inventory->stored->write_errors);
    inventory_apply_write_errors(inventory);
}
