#include "slow_fsyncs.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "protocol/json.h"

/* Long enough for the last checkpoint at any usual interval. */
#define FSYNC_MEMORY_USEC (3600 * USEC_PER_SEC)

static bool is_recent(const struct slow_fsync *fsync, uint64_t now)
{
    return fsync->path && fsync->time_usec + FSYNC_MEMORY_USEC > now;
}

static uint64_t weight(const struct slow_fsync *fsync, uint64_t now)
{
    return is_recent(fsync, now) ? fsync->usec : 0;
}

/* It takes the place of the same file's, or else of the quickest. */
static void note_fsync(struct slow_fsyncs *fsyncs, struct slow_fsync fresh)
{
    struct slow_fsync *all = fsyncs->all, *slot = all;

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

void slow_fsyncs_tick(const struct inventory *inventory)
{
    size_t count = 0;
    CLEANUP(free_memory)
    struct file_event *fsyncs = probes_take_fsyncs(inventory->probes, &count);

    for (size_t i = 0; i < count; i++) {
        const struct watch *watch = inventory_watch_of(inventory, &fsyncs[i].file);
        if (watch)
            note_fsync(
                watch->cluster->slow_fsyncs,
                (struct slow_fsync){format_message("%s/%s", watch->dir.path, fsyncs[i].file.path),
                                    fsyncs[i].usec, calendar_usec()});
    }
}

static int slowest_first(const void *left, const void *right)
{
    const struct slow_fsync *a = left, *b = right;
    return (a->usec < b->usec) - (a->usec > b->usec);
}

json_t *slow_fsyncs_list(const struct slow_fsyncs *fsyncs, size_t limit)
{
    struct slow_fsync all[SLOW_FSYNCS];
    json_t *files = json_array();

    memcpy(all, fsyncs->all, sizeof(all));
    qsort(all, SLOW_FSYNCS, sizeof(*all), slowest_first);
    for (size_t i = 0; i < SLOW_FSYNCS && json_array_size(files) < limit; i++)
        if (is_recent(&all[i], calendar_usec()))
            json_array_append_new(files, OBJECT({"path", field_text(all[i].path)},
                                                {"fsync_usec", field_count(all[i].usec)},
                                                {"time_usec", field_count(all[i].time_usec)}));
    return files;
}

void slow_fsyncs_free(struct slow_fsyncs *fsyncs)
{
    for (size_t i = 0; i < SLOW_FSYNCS; i++)
        free(fsyncs->all[i].path);
    free(fsyncs);
}
