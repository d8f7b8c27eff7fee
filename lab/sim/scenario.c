#include <errno.h>
#include <stddef.h>
#include <string.h>

#include "base/cleanup.h"
#include "world.h"

struct scenario scenario_default(void)
{
    return (struct scenario){.disk = "raid",
                             .seed = 1,
                             .seconds = 130,
                             .request_usec = 40,
                             .wbt = 1,
                             .data_mb = 1424,
                             .file_mb = 1024,
                             .shared_buffers_mb = 32,
                             .max_wal_mb = 4096,
                             .checkpoint_seconds = 60,
                             .completion_percent = 90,
                             .expiry_seconds = 30,
                             .preload_seconds = 60,
                             .bgwriter_flushes = 1,
                             .tps = 600,
                             .pages_changed = 1,
                             .load_mb_per_second = 300,
                             .latency_target_usec = DEFAULT_LATENCY_TARGET_USEC};
}

#define FIELD(name, least)                                                                         \
    {                                                                                              \
#name "=", offsetof(struct scenario, name), least                                          \
    }

static const struct {
    const char *prefix;
    size_t offset;
    uint64_t least;
} numbers[] = {
    FIELD(seed, 0),
    FIELD(seconds, 1),
    FIELD(warmup_seconds, 0),
    FIELD(disk_changes_at, 0),
    FIELD(request_usec, 0),
    FIELD(wbt, 0),
    FIELD(driver_depth, 0),
    FIELD(floor, 0),
    FIELD(data_mb, 1),
    FIELD(file_mb, 1),
    FIELD(shared_buffers_mb, 1),
    FIELD(max_wal_mb, 1),
    FIELD(checkpoint_seconds, 1),
    FIELD(completion_percent, 1),
    FIELD(expiry_seconds, 0),
    FIELD(staggered, 0),
    FIELD(bgwriter_flushes, 0),
    FIELD(tps, 1),
    FIELD(read_percent, 0),
    FIELD(pages_changed, 1),
    FIELD(hot_percent, 0),
    FIELD(batch_at, 0),
    FIELD(batch_pages, 0),
    FIELD(load_at, 0),
    FIELD(load_mb, 0),
    FIELD(load_mb_per_second, 1),
    FIELD(load_syncs, 0),
    FIELD(explicit_checkpoint_at, 0),
    FIELD(first_checkpoint_at, 0),
    FIELD(preload_seconds, 0),
    FIELD(neighbour_reads, 0),
    FIELD(neighbour_scans, 0),
    FIELD(neighbour_at, 0),
    FIELD(neighbour_until, 0),
    FIELD(module, 0),
    FIELD(max_rate, 0),
    FIELD(latency_target_usec, 1),
};

static const char *after(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

bool scenario_set(struct scenario *scenario, const char *assignment)
{
    const char *value;

    if ((value = after(assignment, "disk=")))
        return (size_t)snprintf(scenario->disk, sizeof(scenario->disk), "%s", value) <
               sizeof(scenario->disk);
    if ((value = after(assignment, "disk_later=")))
        return (size_t)snprintf(scenario->disk_later, sizeof(scenario->disk_later), "%s", value) <
               sizeof(scenario->disk_later);
    if ((value = after(assignment, "policy="))) {
        for (enum policy policy = 0; policy < POLICIES; policy++)
            if (strcmp(value, policy_name(policy)) == 0) {
                scenario->policies |= 1U << policy;
                return true;
            }
        return false;
    }

    for (size_t i = 0; i < LENGTH(numbers); i++)
        if ((value = after(assignment, numbers[i].prefix))) {
            char *end;
            uint64_t number = strtoull(value, &end, 10);
            memcpy((char *)scenario + numbers[i].offset, &number, sizeof(number));
            return end > value && *end == '\0' && number >= numbers[i].least &&
                   number <= UINT32_MAX;
        }
    return false;
}

/* Evenly on a logarithmic scale. */
static double between(uint64_t *random, double low, double high)
{
    return low * pow(high / low, draw(random));
}

/* Each returns the scattered pages that the disk writes in a second. */
static double draw_array(struct scenario *s, uint64_t *random)
{
    double seek_usec = between(random, 600, 4000), speed = between(random, 120e6, 500e6);
    double cache = between(random, 8e6, 256e6);
    size_t length = (size_t)snprintf(s->disk, sizeof(s->disk),
                                     "raid seek_usec=%.0f bytes_per_second=%.0f cache_bytes=%.0f",
                                     seek_usec, speed, cache);

    if (draw(random) < 0.15)
        snprintf(s->disk + length, sizeof(s->disk) - length, " burst_bytes=%.0f", cache / 4);
    else if (draw(random) < 0.15)
        snprintf(s->disk + length, sizeof(s->disk) - length,
                 " pause_usec=30000 pause_every_usec=3000000");
    return 1e6 / seek_usec;
}

static double draw_volume(struct scenario *s, uint64_t *random)
{
    double iops = between(random, 1000, 40000), latency_usec = between(random, 100, 8000);

    snprintf(s->disk, sizeof(s->disk), "cloud iops=%.0f bytes_per_second=%.0f latency_usec=%.0f",
             iops, between(random, 100e6, 400e6) + iops * 1e4, latency_usec);
    s->request_usec = 10;

    /* WAL takes requests too, and each client waits for up to two flushes. */
    return fmin(iops / 3, CLIENTS * 1e6 / latency_usec / 4);
}

static double draw_volatile(struct scenario *s, uint64_t *random)
{
    double seek_usec = between(random, 150, 2000);

    snprintf(s->disk, sizeof(s->disk), "volatile seek_usec=%.0f bytes_per_second=%.0f", seek_usec,
             between(random, 150e6, 500e6));
    return 1e6 / seek_usec / 3;
}

static double draw_ssd(struct scenario *s, uint64_t *random)
{
    double collected = between(random, 8e6, 40e6), iops = between(random, 10000, 60000);

    snprintf(s->disk, sizeof(s->disk),
             "ssd iops=%.0f spare_bytes=%.0f collected_bytes_per_second=%.0f slowdown=%.0f", iops,
             between(random, 32e6, 256e6), collected, iops * PAGE_BYTES / collected * 1.5);
    s->request_usec = 10;
    return collected / PAGE_BYTES / 2;
}

struct scenario scenario_from_seed(uint64_t seed)
{
    struct scenario s = scenario_default();
    uint64_t random = ~seed;
    double kind = draw(&random);
    double pages = kind < 0.4    ? draw_array(&s, &random)
                   : kind < 0.7  ? draw_volume(&s, &random)
                   : kind < 0.85 ? draw_volatile(&s, &random)
                                 : draw_ssd(&s, &random);

    s.seed = seed;
    s.tps = (uint64_t)(pages * between(&random, 0.5, 1.3));
    s.data_mb = (uint64_t)between(&random, 1000, 3000);
    s.shared_buffers_mb = (uint64_t)between(&random, 32, 768);
    s.checkpoint_seconds = (uint64_t)between(&random, 40, 80);
    s.preload_seconds = s.checkpoint_seconds;
    s.seconds = 2 * s.checkpoint_seconds + 10;
    if (draw(&random) < 0.3) {
        s.file_mb = (uint64_t)between(&random, 32, 512);
        s.hot_percent = 60;
        s.pages_changed = 3;
    }
    if (draw(&random) < 0.2)
        s.max_wal_mb = s.tps * s.checkpoint_seconds / 100 + 32;
    if (draw(&random) < 0.15)
        s.read_percent = (uint64_t)between(&random, 5, 30);
    if (draw(&random) < 0.2) {
        s.tps /= 2;
        s.batch_at = (uint64_t)between(&random, 20, 1.5 * (double)s.checkpoint_seconds);
        s.batch_pages = (uint64_t)(pages * between(&random, 10, 30));
    }
    s.staggered = draw(&random) < 0.5;
    return s;
}
