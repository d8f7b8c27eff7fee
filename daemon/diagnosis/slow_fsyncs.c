#include "slow_fsyncs.h"

#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/host/log.h"
#include "daemon/inventory/watch.h"
#include "protocol/json.h"

/* Long enough for the last checkpoint at any usual interval. */
#define FSYNC_MEMORY_USEC (3600 * USEC_PER_SEC)

static char *path_of(const struct watch *watch, const struct dirty_file *file)
{
    return format_message("%s/%s", watch->dir.path, file->path);
}

static bool is_recent(const struct slow_fsync *fsync, uint64_t now)
{
    return fsync->path && fsync->time_usec + FSYNC_MEMORY_USEC > now;
}

static uint64_t weight(const struct slow_fsync *fsync, uint64_t now)
{
    return is_recent(fsync, now) ? fsync->usec : 0;
}

/* It takes the place of the same file's, or else of the quickest. */
static void note_fsync(struct cluster *cluster, struct slow_fsync fresh)
{
    struct slow_fsync *all = cluster->slow_fsyncs, *slot = all;

    for (struct slow_fsync *each = all; each < all + SLOW_FSYNCS; each++) {
        if (each->path && strcmp(each->path, fresh.path) == 0) {
            slot = each;
            break;
        }
        if (weight(each, fresh.time_usec) < weight(slot, fresh.time_usec))
            slot = each;
    }
    if (weight(slot, fresh.time_usec) > fresh.usec) {
        free(fresh.path);
        return;
    }
    free(slot->path);
    *slot = fresh;
}

void files_tick(struct manager *m)
{
    size_t count = 0;
    CLEANUP(free_memory)
    struct timed_fsync *fsyncs = m->probes ? probes_take_fsyncs(m->probes, &count) : NULL;

    for (size_t i = 0; i < count; i++) {
        const struct watch *watch = watch_of_file(m, &fsyncs[i].file);
        if (watch)
            note_fsync(watch->cluster, (struct slow_fsync){path_of(watch, &fsyncs[i].file),
                                                           fsyncs[i].usec, calendar_usec()});
    }
}

static int slowest_first(const void *left, const void *right)
{
    const struct slow_fsync *a = left, *b = right;
    return (a->usec < b->usec) - (a->usec > b->usec);
}

json_t *files_slowest(const struct cluster *cluster, size_t limit)
{
    struct slow_fsync all[SLOW_FSYNCS];
    json_t *files = json_array();

    memcpy(all, cluster->slow_fsyncs, sizeof(all));
    qsort(all, SLOW_FSYNCS, sizeof(*all), slowest_first);
    for (size_t i = 0; i < SLOW_FSYNCS && json_array_size(files) < limit; i++)
        if (is_recent(&all[i], calendar_usec()))
            json_array_append_new(files, OBJECT({"path", field_text(all[i].path)},
                                                {"fsync_usec", field_count(all[i].usec)},
                                                {"time_usec", field_count(all[i].time_usec)}));
    return files;
}

void files_forget(struct cluster *cluster)
{
    for (size_t i = 0; i < SLOW_FSYNCS; i++)
        free(cluster->slow_fsyncs[i].path);
}

static uint64_t dirty_bytes(const struct dirty_file *file)
{
    return file->work.bytes + file->left.bytes;
}

static json_t *dirty_file_status(const struct watch *watch, const struct dirty_file *file)
{
    CLEANUP(free_memory) char *path = path_of(watch, file);
    uint64_t end_chunk = file->chunks[file->chunk_count - 1].index + UINT64_C(1);

    return OBJECT({"path", field_text(path)}, {"dirty_bytes", field_count(dirty_bytes(file))},
                  {"from_offset", field_count(file->chunks[0].index * CHUNK_BYTES)},
                  {"to_offset", field_count(end_chunk * CHUNK_BYTES)});
}

json_t *files_dirtiest(const struct cluster *cluster, size_t limit)
{
    struct manager *m = cluster->manager;
    CLEANUP(free_memory) const struct dirty_file **top = must(calloc(limit + 1, sizeof(void *)));
    json_t *files = json_array();

    for (size_t i = 0; i < m->dirty.file_count; i++) {
        const struct dirty_file *file = &m->dirty.files[i];
        const struct watch *watch = watch_of_file(m, file);
        if (!watch || watch->cluster != cluster || dirty_bytes(file) == 0)
            continue;

        size_t rank = limit;
        for (; rank > 0 && (!top[rank - 1] || dirty_bytes(top[rank - 1]) < dirty_bytes(file));
             rank--)
            top[rank] = top[rank - 1];
        top[rank] = file;
    }
    for (size_t i = 0; i < limit && top[i]; i++)
        json_array_append_new(files, dirty_file_status(watch_of_file(m, top[i]), top[i]));
    return files;
}
