#include "senders.h"

#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"

/* A top dirtier's pages may be deleted unwritten, so it is slowly forgotten. */
#define FADING 0.98

static bool is_named(const struct sender *sender, const char *prefix)
{
    return strncmp(sender->name, prefix, strlen(prefix)) == 0;
}

static bool is_journal(const struct sender *sender)
{
    return is_named(sender, "jbd2/") || is_named(sender, "xfsaild/");
}

static bool is_kernel(const struct sender *sender)
{
    return is_journal(sender) || is_named(sender, "kworker/") || is_named(sender, "kswapd") ||
           is_named(sender, "kcompactd");
}

static bool is_postgres(const struct sender *sender)
{
    return strcmp(sender->name, "postgres") == 0 || strcmp(sender->name, "postmaster") == 0;
}

static bool did(const struct sender *sender, const struct device *device, enum deed deed)
{
    return sender->deed == deed && volumes_find(&device->volumes, sender->disk);
}

/* Might this be the writeback of what the device's top dirtier has dirtied? */
static bool writes_for_top_dirtier(const struct sender *sender, const struct device *device)
{
    return did(sender, device, DEED_WRITE) && !sender->watch.inode &&
           (is_kernel(sender) || strcmp(sender->name, device->top_dirtier->name) == 0);
}

static void follow_top_dirtier(struct device *device, const struct senders *senders)
{
    struct top_dirtier *top = device->top_dirtier;
    double written = 0;

    for (const struct sender *s = senders->all; s < senders->all + senders->count; s++) {
        if (!did(s, device, DEED_DIRTY))
            continue;
        if (strcmp(s->name, top->name) == 0) {
            top->dirty_bytes += (double)s->work.bytes;
        } else if ((double)s->work.bytes > top->dirty_bytes) {
            memcpy(top->name, s->name, sizeof(top->name));
            top->dirty_bytes = (double)s->work.bytes;
        }
    }
    for (const struct sender *s = senders->all; s < senders->all + senders->count; s++)
        written += writes_for_top_dirtier(s, device) ? (double)s->work.bytes : 0;

    top->is_written = written > 0 && written <= 2 * top->dirty_bytes;
    top->dirty_bytes = fmax(0, top->dirty_bytes - written) * FADING;
}

struct senders senders_take(const struct inventory *inventory)
{
    struct senders senders = {.inventory = inventory};

    senders.all = probes_take_senders(inventory->probes, &senders.count);
    FOR_EACH_DEVICE (device, &inventory->devices)
        follow_top_dirtier(device, &senders);
    return senders;
}

static enum source source_of(const struct inventory *inventory, const struct sender *sender,
                             const struct cluster *cluster, const struct device *device,
                             char name[OTHER_NAME_BYTES])
{
    const struct watch *watch = inventory_find_watch(inventory, sender->watch);

    if (device->top_dirtier->is_written && writes_for_top_dirtier(sender, device)) {
        snprintf(name, OTHER_NAME_BYTES, "%s", device->top_dirtier->name);
        return SOURCE_OTHER;
    }
    if (is_kernel(sender))
        return is_journal(sender) && !watch ? SOURCE_WAL : SOURCE_FLUSHER;
    if (watch && sender->process == getpid())
        return SOURCE_DRAIN;
    if (!is_postgres(sender)) {
        snprintf(name, OTHER_NAME_BYTES, "%s", sender->name);
        return SOURCE_OTHER;
    }
    if (watch && watch->cluster != cluster) {
        snprintf(name, OTHER_NAME_BYTES, "cluster %s", watch->cluster->name);
        return SOURCE_OTHER;
    }
    if (watch && sender->process == cluster->checkpointer_pid)
        return SOURCE_CHECKPOINT;
    return watch || sender->deed == DEED_READ ? SOURCE_BACKENDS : SOURCE_WAL;
}

void senders_credit(const struct senders *senders, const struct cluster *cluster,
                    const struct device *device, struct tick *tick)
{
    double most = 0;

    for (const struct sender *s = senders->all; s < senders->all + senders->count; s++) {
        char name[OTHER_NAME_BYTES] = "";
        if (!did(s, device, DEED_READ) && !did(s, device, DEED_WRITE))
            continue;

        /* WAL is written in sequence, so only its bytes cost. */
        enum source source = source_of(senders->inventory, s, cluster, device, name);
        struct work work = source == SOURCE_WAL ? work_scattered(0, s->work.bytes) : s->work;
        tick->sent[source] = work_add(tick->sent[source], work);
        if (source == SOURCE_OTHER && work_cost(work) > most) {
            most = work_cost(work);
            memcpy(tick->other, name, sizeof(name));
        }
    }
}
