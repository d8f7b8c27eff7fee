#include "volume.h"

#include "base/cleanup.h"

static bool lies_on(const struct volume *volume, dev_t disk)
{
    for (size_t i = 0; i < volume->stack_count; i++)
        if (volume->stack[i] == disk)
            return true;
    return false;
}

static void find_stack(struct volume *volume)
{
    volume->stack[volume->stack_count++] = volume->disk;
    for (size_t next = 0; next < volume->stack_count; next++) {
        dev_t below[MAX_STACKED];
        size_t count = disks_below(volume->stack[next], below, LENGTH(below));
        volume->is_at_bottom[next] = count == 0;
        for (size_t i = 0; i < count && volume->stack_count < MAX_STACKED; i++)
            if (!lies_on(volume, below[i]))
                volume->stack[volume->stack_count++] = below[i];
    }
}

int volume_open(struct probes *probes, dev_t disk, struct volume **out)
{
    struct disk_statistics statistics;

    int r = disk_statistics_open(disk, &statistics);
    if (r < 0 || (r = probes_watch_disk(probes, disk)) < 0) {
        close_fd(&statistics.fd);
        return r;
    }

    struct volume *volume = *out = must(malloc(sizeof(*volume)));
    *volume = (struct volume){
        .disk = disk, .statistics = statistics, .keeps_statistics = disk_keeps_statistics(disk)};
    disk_name(disk, volume->name);
    find_stack(volume);
    disk_counters_read(&volume->statistics, &volume->counters);
    if (probes)
        probes_read_disk(probes, disk, &volume->counters);
    return 0;
}

void volume_close(struct volume *volume)
{
    close(volume->statistics.fd);
    free(volume);
}

bool volumes_overlap(const struct volume *a, const struct volume *b)
{
    for (size_t i = 0; i < a->stack_count; i++)
        if (lies_on(b, a->stack[i]))
            return true;
    return false;
}

dev_t volume_base(const struct volume *volume)
{
    dev_t base = volume->disk;

    for (dev_t below; (below = disk_only_below(base));)
        base = below;
    return base;
}

struct volume *volumes_find(const struct volumes *volumes, dev_t disk)
{
    struct volume *volume;
    LIST_FOREACH (volume, volumes, link)
        if (volume->disk == disk)
            return volume;
    return NULL;
}

static bool is_reached_through_another(const struct volumes *volumes, const struct volume *volume,
                                       dev_t disk)
{
    const struct volume *other;

    LIST_FOREACH (other, volumes, link)
        if (other != volume && lies_on(volume, other->disk) && lies_on(other, disk))
            return true;
    return false;
}

/*
 * If it lies wholly on others, as a logical volume may beside a plain partition, it is counted
 * there. If only a part does, that part is counted twice, which errs on the side of a slower pace.
 */
static bool is_counted(const struct volumes *volumes, const struct volume *volume)
{
    bool is_covered = false;

    for (size_t i = 0; i < volume->stack_count; i++)
        if (volume->is_at_bottom[i] &&
            !(is_covered = is_reached_through_another(volumes, volume, volume->stack[i])))
            break;
    return !is_covered;
}

/* The number in flight is always the kernel's own: ours would drift with each missed event. */
struct disk_counters volumes_measure(struct probes *probes, struct volumes *volumes)
{
    struct disk_counters sum = {0};
    struct volume *volume;

    LIST_FOREACH (volume, volumes, link) {
        struct disk_counters before = volume->counters, *now = &volume->counters;
        disk_counters_read(&volume->statistics, now);
        if (probes)
            probes_read_disk(probes, volume->disk, now);
        if (!is_counted(volumes, volume))
            continue;
        sum.reads = tally_add(sum.reads, tally_since(now->reads, before.reads));
        sum.writes = tally_add(sum.writes, tally_since(now->writes, before.writes));
        sum.cache_flushes =
            tally_add(sum.cache_flushes, tally_since(now->cache_flushes, before.cache_flushes));
        sum.traffic = work_add(sum.traffic, work_since(now->traffic, before.traffic));
        sum.served += now->served > before.served ? now->served - before.served : 0;
        sum.discards += now->discards > before.discards ? now->discards - before.discards : 0;
        sum.in_flight += now->in_flight;
    }
    return sum;
}

void volumes_read_histograms(struct probes *probes, const struct volumes *volumes,
                             struct histogram *reads, struct histogram *writes)
{
    const struct volume *volume;

    *reads = *writes = (struct histogram){0};
    LIST_FOREACH (volume, volumes, link) {
        struct histogram read, written;
        if (!probes || !is_counted(volumes, volume))
            continue;
        probes_read_disk_histograms(probes, volume->disk, &read, &written);
        histogram_add(reads, &read);
        histogram_add(writes, &written);
    }
}
