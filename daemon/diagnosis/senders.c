#include "senders.h"

#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "core/control/pacer.h"
#include "daemon/host/processes.h"
#include "daemon/pacing/checkpointer.h"
#include "waits.h"

/* A top dirtier's pages may be deleted unwritten, so it is slowly forgotten. */
#define FADING 0.98

/* Less is not worth a look into /proc. */
#define TELLING_COST        3.0
#define TELLING_SHARE       0.05
#define TELLING_DIRTY_BYTES (UINT64_C(1) << 20)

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

/* An unusual name counts only for the cluster that has it, so none can mislead about another. */
static bool is_named_like(const struct sender *sender, const struct cluster *cluster)
{
    return is_usual_server_name(sender->name) ||
           (cluster && *cluster->program && strcmp(sender->name, cluster->program) == 0);
}

static bool is_named_like_any(const struct sender *sender, const struct inventory *inventory)
{
    FOR_EACH_CLUSTER (cluster, &inventory->clusters)
        if (is_named_like(sender, cluster))
            return true;
    return false;
}

static bool did(const struct sender *sender, const struct device *device, enum deed deed)
{
    return sender->deed == deed && volumes_find(&device->volumes, sender->disk);
}

/* Where it works, unless that is not known. */
static struct file_id home_of(const struct senders *senders, const struct sender *sender)
{
    return senders->homes[sender - senders->all];
}

static const struct cluster *cluster_at(const struct inventory *inventory, struct file_id home)
{
    FOR_EACH_CLUSTER (cluster, &inventory->clusters)
        if (file_id_compare(cluster->id, home) == 0)
            return cluster;
    return NULL;
}

/* The watched cluster that it works for, if that is known. */
static const struct cluster *owner_of(const struct senders *senders, const struct sender *sender)
{
    const struct watch *watch = inventory_find_watch(senders->inventory, sender->watch);

    return watch ? watch->cluster : cluster_at(senders->inventory, home_of(senders, sender));
}

static bool is_postgres(const struct senders *senders, const struct sender *sender)
{
    return is_named_like(sender, owner_of(senders, sender));
}

/* A process of PostgreSQL's is taken for a watched cluster's until it is known to be no such. */
static bool is_stranger(const struct senders *senders, const struct sender *sender,
                        const struct cluster *cluster)
{
    struct file_id home = home_of(senders, sender);

    return !(is_named_like(sender, cluster) || is_postgres(senders, sender)) ||
           (home.inode && !cluster_at(senders->inventory, home));
}

static struct party party_of(const struct senders *senders, const struct sender *sender)
{
    struct party party = {.weight = work_cost(sender->work), .pid = (uint32_t)sender->process};

    snprintf(party.name, sizeof(party.name), "%s", sender->name);
    if (is_postgres(senders, sender)) {
        snprintf(party.type, sizeof(party.type), "%s", process_backend_type(sender->process));
        process_read_directory(sender->process, party.path, sizeof(party.path));
    }
    return party;
}

/* Might this be the writeback of what the device's top dirtier has dirtied? */
static bool writes_for_top_dirtier(const struct senders *senders, const struct sender *sender,
                                   const struct device *device)
{
    return did(sender, device, DEED_WRITE) && !sender->watch.inode &&
           (is_kernel(sender) || (strcmp(sender->name, device->top_dirtier->party.name) == 0 &&
                                  is_stranger(senders, sender, NULL)));
}

static void follow_top_dirtier(struct device *device, const struct senders *senders)
{
    struct top_dirtier *top = device->top_dirtier;
    double written = 0;

    for (const struct sender *s = senders->all; s < senders->all + senders->count; s++) {
        if (!did(s, device, DEED_DIRTY))
            continue;
        if (strcmp(s->name, top->party.name) == 0) {
            top->dirty_bytes += (double)s->work.bytes;
            if (work_cost(s->work) > top->party.weight)
                top->party = party_of(senders, s);
        } else if ((double)s->work.bytes > top->dirty_bytes) {
            top->party = party_of(senders, s);
            top->dirty_bytes = (double)s->work.bytes;
        }
    }
    for (const struct sender *s = senders->all; s < senders->all + senders->count; s++)
        written += writes_for_top_dirtier(senders, s, device) ? (double)s->work.bytes : 0;

    top->is_written = written > 0 && written <= 2 * top->dirty_bytes;
    top->dirty_bytes = fmax(0, top->dirty_bytes - written) * FADING;
    top->party.weight *= FADING;
}

struct senders senders_take(const struct inventory *inventory)
{
    struct senders senders = {.inventory = inventory};

    senders.all = probes_take_senders(inventory->probes, &senders.count);
    senders.homes = must(calloc(senders.count + 1, sizeof(*senders.homes)));
    for (size_t i = 0; i < senders.count; i++) {
        const struct sender *sender = &senders.all[i];
        if (!sender->watch.inode && work_cost(sender->work) >= TELLING_COST &&
            is_named_like_any(sender, inventory))
            working_directory_of(sender->process, &senders.homes[i]);
    }
    FOR_EACH_DEVICE (device, &inventory->devices)
        follow_top_dirtier(device, &senders);
    return senders;
}

void senders_free(struct senders *senders)
{
    free(senders->all);
    free(senders->homes);
}

static bool is_for_top_dirtier(const struct senders *senders, const struct sender *sender,
                               const struct device *device)
{
    return is_kernel(sender) && device->top_dirtier->is_written &&
           writes_for_top_dirtier(senders, sender, device);
}

/* What the checkpointer writes then, it writes at the drain's request. */
static bool is_between_checkpoints(const struct cluster *cluster)
{
    return cluster->policies && checkpointer_is_attached(cluster->checkpointer) &&
           cluster->checkpointer->lease.report.phase == PACE_PHASE_IDLE &&
           now_usec() - cluster->checkpointer->busy_usec > 2 * USEC_PER_SEC;
}

static enum source source_of(const struct senders *senders, const struct sender *sender,
                             const struct cluster *cluster, const struct device *device)
{
    const struct cluster *owner = owner_of(senders, sender);
    bool is_data = sender->watch.inode;

    if (is_for_top_dirtier(senders, sender, device))
        return SOURCE_OTHER;
    if (is_kernel(sender))
        return is_journal(sender) && !is_data ? SOURCE_WAL : SOURCE_FLUSHER;

    /* These two also write files that the probes have not seen dirtied, as just after a start. */
    if (sender->process == getpid())
        return SOURCE_DRAIN;
    if (sender->process == cluster->checkpointer_pid)
        return !is_between_checkpoints(cluster) ? SOURCE_CHECKPOINT
               : is_data                        ? SOURCE_DRAIN
                                                : SOURCE_WAL;
    if (is_stranger(senders, sender, cluster) || (owner && owner != cluster))
        return SOURCE_OTHER;
    return is_data || sender->deed == DEED_READ ? SOURCE_BACKENDS : SOURCE_WAL;
}

static struct party other_party(const struct senders *senders, const struct sender *sender,
                                const struct device *device)
{
    const struct cluster *owner = is_postgres(senders, sender) ? owner_of(senders, sender) : NULL;
    struct party party = is_for_top_dirtier(senders, sender, device) ? device->top_dirtier->party
                                                                     : party_of(senders, sender);

    party.weight = work_cost(sender->work);
    if (owner)
        snprintf(party.name, sizeof(party.name), "cluster %s", owner->name);
    return party;
}

static struct party own_party(pid_t pid, double weight)
{
    struct party party = {.weight = weight, .pid = (uint32_t)pid};

    snprintf(party.type, sizeof(party.type), "%s", process_backend_type(pid));
    return party;
}

static void name_dirtier(const struct inventory *inventory, const struct cluster *cluster,
                         const struct device *device, struct party *party)
{
    const struct backlog *backlog = &device->pacer->backlog;
    const struct dirty_file *most = NULL;
    uint64_t most_bytes = TELLING_DIRTY_BYTES;

    for (size_t i = 0; i < backlog->file_count; i++) {
        const struct dirty_file *file = backlog->files[i];
        if (file->work.bytes + file->left.bytes <= most_bytes)
            continue;
        const struct watch *watch = inventory_watch_of(inventory, file);
        if (watch && watch->cluster == cluster) {
            most = file;
            most_bytes = file->work.bytes + file->left.bytes;
        }
    }
    if (!most)
        return;

    CLEANUP(free_memory)
    char *path = directory_path_in_cluster(&inventory_watch_of(inventory, most)->dir, most->path);
    *party = own_party((pid_t)most->process, (double)most_bytes);
    snprintf(party->path, sizeof(party->path), "%s", path);
}

/* An I/O worker is taken to read for the session that has waited most. */
static bool reads_for_backup(const struct sender *sender, const struct cluster *cluster,
                             const struct tick *tick, bool is_dump_busiest)
{
    if (waits_know_dumper(cluster->waits, sender->process))
        return true;
    if (work_cost(sender->work) < fmax(TELLING_COST, TELLING_SHARE * work_cost(tick->traffic)))
        return false;

    const char *type = process_backend_type(sender->process);
    return strcmp(type, "base backup") == 0 || (is_dump_busiest && strcmp(type, "io worker") == 0);
}

void senders_credit(const struct senders *senders, const struct cluster *cluster,
                    const struct device *device, struct tick *tick)
{
    const struct sender *busiest[SOURCES] = {NULL}, *backup = NULL;
    bool is_dump_busiest = tick->parties[ROLE_BACKUP].pid;

    for (const struct sender *s = senders->all; s < senders->all + senders->count; s++) {
        if (!did(s, device, DEED_READ) && !did(s, device, DEED_WRITE))
            continue;

        /* WAL is written in sequence, so only its bytes cost. */
        enum source source = source_of(senders, s, cluster, device);
        struct work work = source == SOURCE_WAL ? work_scattered(0, s->work.bytes) : s->work;
        tick->sent[source] = work_add(tick->sent[source], work);
        if (s->deed == DEED_WRITE)
            tick->written = work_add(tick->written, work);
        if (source == SOURCE_WAL && !is_journal(s))
            tick->wal_requests += s->work.requests;

        bool is_read = source == SOURCE_BACKENDS && s->deed == DEED_READ;
        bool is_backup = is_read && reads_for_backup(s, cluster, tick, is_dump_busiest);
        const struct sender **rival = is_backup ? &backup : &busiest[source];
        if (is_backup)
            tick->backed_up = work_add(tick->backed_up, work);
        else if (is_read)
            tick->read = work_add(tick->read, work);
        if (!*rival || work_cost(s->work) > work_cost((*rival)->work))
            *rival = s;
    }

    const struct sender *backend = busiest[SOURCE_BACKENDS];
    struct party *other = &tick->parties[ROLE_OTHER];
    if (busiest[SOURCE_OTHER])
        *other = other_party(senders, busiest[SOURCE_OTHER], device);
    if (strcmp(other->path, cluster->data_directory) == 0)
        other->path[0] = '\0'; /* its own process, at a file such as COPY TO writes */
    if (backend)
        tick->parties[ROLE_BACKEND] = own_party(backend->process, work_cost(backend->work));
    if (backup && !is_dump_busiest)
        tick->parties[ROLE_BACKUP] = own_party(backup->process, work_cost(backup->work));
    if (busiest[SOURCE_CHECKPOINT])
        tick->parties[ROLE_CHECKPOINTER] =
            (struct party){1, (uint32_t)cluster->checkpointer_pid, .type = "checkpointer"};
    name_dirtier(senders->inventory, cluster, device, &tick->parties[ROLE_DIRTIER]);
}
