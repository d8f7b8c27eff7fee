/*
 * The RAID model is a write-back cache in front of one arm. The arm destages cached blocks in
 * ascending order and wraps around. To reach the next block it seeks, or lets the gap pass under
 * the head if that is quicker, so sorted dense writes cost less than scattered ones. A write is
 * answered once it is in the cache, and waits its turn while the cache is full. Reads take turns
 * with destaging. The volatile model is the same with no battery: a flush waits until the cache is
 * empty, and later writes wait for the flush.
 *
 * The cloud model is one queue, limited in both requests and bytes a second. So is the SSD, but its
 * scattered writes leave garbage, and every write gets slower as that builds up.
 *
 * Two faults can be added: a cache that is emptied in bursts, and random pauses. A discard only
 * takes its time, and holds up nothing else.
 */
#include "model.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define NSEC_PER_SEC  UINT64_C(1000000000)
#define NSEC_PER_USEC UINT64_C(1000)

/* One destage frees at most 256 kB, so that space comes back smoothly. */
#define DESTAGE_MAX_BLOCKS 64u

#define ZONE_BYTES      (UINT64_C(16) << 20)
#define REWRITTEN_BYTES 8192u

static const struct {
    const char *name;
    struct disk_params params;
} presets[] = {
    {"instant", {.kind = DISK_INSTANT}},
    {"raid",
     {.kind = DISK_RAID,
      .latency_usec = 200,
      .bytes_per_second = 200000000,
      .seek_usec = 1500,
      .cache_bytes = 16 << 20}},
    {"cloud",
     {.kind = DISK_CLOUD, .latency_usec = 500, .bytes_per_second = 125000000, .iops = 3000}},
    {"volatile",
     {.kind = DISK_RAID,
      .latency_usec = 100,
      .bytes_per_second = 300000000,
      .seek_usec = 400,
      .cache_bytes = 64 << 20,
      .is_volatile = true}},
    {"ssd",
     {.kind = DISK_SSD,
      .latency_usec = 100,
      .bytes_per_second = 500000000,
      .iops = 20000,
      .spare_bytes = 64 << 20,
      .collected_bytes_per_second = 16000000,
      .slowdown = 15}},
};

static uint64_t *param_by_name(struct disk_params *params, const char *name)
{
    if (params->kind == DISK_INSTANT)
        return NULL;
    if (strcmp(name, "latency_usec") == 0)
        return &params->latency_usec;
    if (strcmp(name, "bytes_per_second") == 0)
        return &params->bytes_per_second;
    if (strcmp(name, "discard_usec") == 0)
        return &params->discard_usec;
    if (strcmp(name, "pause_usec") == 0)
        return &params->pause_usec;
    if (strcmp(name, "pause_every_usec") == 0)
        return &params->pause_every_usec;
    if (params->kind == DISK_RAID && strcmp(name, "burst_bytes") == 0)
        return &params->burst_bytes;
    if (params->kind == DISK_RAID && strcmp(name, "seek_usec") == 0)
        return &params->seek_usec;
    if (params->kind == DISK_RAID && strcmp(name, "cache_bytes") == 0)
        return &params->cache_bytes;
    if (params->kind != DISK_RAID && strcmp(name, "iops") == 0)
        return &params->iops;
    if (params->kind == DISK_SSD && strcmp(name, "spare_bytes") == 0)
        return &params->spare_bytes;
    if (params->kind == DISK_SSD && strcmp(name, "collected_bytes_per_second") == 0)
        return &params->collected_bytes_per_second;
    if (params->kind == DISK_SSD && strcmp(name, "slowdown") == 0)
        return &params->slowdown;
    return NULL;
}

static bool parse_override(char *word, struct disk_params *params)
{
    char *value = strchr(word, '=');
    if (!value || value[1] < '1' || value[1] > '9')
        return false;

    *value = '\0';
    uint64_t *field = param_by_name(params, word);
    *value = '=';
    if (!field)
        return false;

    char *end;
    errno = 0;
    *field = strtoull(value + 1, &end, 10);
    return errno == 0 && *end == '\0';
}

bool disk_params_parse(const char *text, struct disk_params *out, char *error, size_t error_size)
{
    char copy[256], *rest;
    snprintf(copy, sizeof(copy), "%s", text);

    const char *name = strtok_r(copy, " \n", &rest);
    const struct disk_params *preset = NULL;
    for (size_t i = 0; name && i < sizeof(presets) / sizeof(presets[0]); i++)
        if (strcmp(name, presets[i].name) == 0)
            preset = &presets[i].params;
    if (!preset) {
        snprintf(error, error_size,
                 "unknown model \"%s\"; use raid, cloud, volatile, ssd or instant",
                 name ? name : "");
        return false;
    }

    struct disk_params params = *preset;
    for (char *word; (word = strtok_r(NULL, " \n", &rest));)
        if (!parse_override(word, &params)) {
            snprintf(error, error_size, "\"%s\" is not a parameter of %s with a positive value",
                     word, name);
            return false;
        }
    *out = params;
    return true;
}

int disk_init(struct disk *disk, uint64_t size_bytes)
{
    *disk = (struct disk){0};
    STAILQ_INIT(&disk->reads);
    STAILQ_INIT(&disk->writes);
    STAILQ_INIT(&disk->served);
    return bitset_init(&disk->cached, size_bytes / DISK_BLOCK_BYTES) ? 0 : -ENOMEM;
}

void disk_free(struct disk *disk)
{
    bitset_free(&disk->cached);
}

static uint64_t transfer_nsec(const struct disk *disk, uint64_t bytes)
{
    return (uint64_t)((double)bytes * (double)NSEC_PER_SEC / (double)disk->params.bytes_per_second);
}

static void serve(struct disk *disk, struct disk_request *request, uint64_t at_nsec)
{
    request->due_nsec = at_nsec + disk->params.latency_usec * NSEC_PER_USEC;

    struct disk_request *before = NULL;
    for (struct disk_request *other = STAILQ_FIRST(&disk->served);
         other && other->due_nsec <= request->due_nsec; other = STAILQ_NEXT(other, link))
        before = other;
    if (before)
        STAILQ_INSERT_AFTER(&disk->served, before, request, link);
    else
        STAILQ_INSERT_HEAD(&disk->served, request, link);
}

/* The cache must not be empty. */
static uint64_t next_cached_block(const struct disk *disk)
{
    uint64_t block = bitset_next(&disk->cached, disk->head_block);
    return block == BITSET_NONE ? bitset_next(&disk->cached, 0) : block;
}

static void admit_writes(struct disk *disk, uint64_t at_nsec)
{
    for (struct disk_request *write; (write = STAILQ_FIRST(&disk->writes));) {
        uint64_t first = write->offset / DISK_BLOCK_BYTES;
        uint64_t end = howmany(write->offset + write->bytes, DISK_BLOCK_BYTES);
        uint64_t held = disk->cached_blocks + disk->destaging_blocks, needed = 0;
        for (uint64_t block = first; block < end; block++)
            needed += !bitset_has(&disk->cached, block);

        /* An empty cache takes any write, or one larger than the cache would wait for ever. */
        if (held > 0 &&
            (write->is_flush || (held + needed) * DISK_BLOCK_BYTES > disk->params.cache_bytes))
            return;

        for (uint64_t block = first; block < end; block++)
            bitset_add(&disk->cached, block);
        disk->cached_blocks += needed;
        STAILQ_REMOVE_HEAD(&disk->writes, link);
        serve(disk, write, at_nsec);
    }
}

static void move_arm(struct disk *disk, uint64_t block, uint64_t blocks)
{
    uint64_t reach_nsec = disk->params.seek_usec * NSEC_PER_USEC;
    if (block >= disk->head_block)
        reach_nsec =
            MIN(reach_nsec, transfer_nsec(disk, (block - disk->head_block) * DISK_BLOCK_BYTES));
    disk->busy_until_nsec += reach_nsec + transfer_nsec(disk, blocks * DISK_BLOCK_BYTES);
}

static void start_destage(struct disk *disk)
{
    uint64_t first = next_cached_block(disk), count = 0;
    while (count < DESTAGE_MAX_BLOCKS && bitset_has(&disk->cached, first + count))
        bitset_remove(&disk->cached, first + count++);
    move_arm(disk, first, count);
    disk->head_block = first + count;
    disk->cached_blocks -= count;
    disk->destaging_blocks = count;
}

/* A read is a detour: the elevator carries on from where it was. */
static void start_read(struct disk *disk)
{
    struct disk_request *read = STAILQ_FIRST(&disk->reads);
    uint64_t first = read->offset / DISK_BLOCK_BYTES;
    uint64_t count = howmany(read->bytes, DISK_BLOCK_BYTES);

    STAILQ_REMOVE_HEAD(&disk->reads, link);
    move_arm(disk, first, count);
    if (disk->cached_blocks == 0)
        disk->head_block = first + count;
    serve(disk, read, disk->busy_until_nsec);
}

static void run_arm(struct disk *disk, uint64_t now_nsec)
{
    while (disk->params.kind == DISK_RAID && disk->busy_until_nsec <= now_nsec) {
        disk->destaging_blocks = 0;
        admit_writes(disk, disk->busy_until_nsec);

        disk->is_bursting = disk->cached_blocks &&
                            (disk->is_bursting || !STAILQ_EMPTY(&disk->writes) ||
                             disk->cached_blocks * DISK_BLOCK_BYTES >= disk->params.burst_bytes);
        bool read = !STAILQ_EMPTY(&disk->reads) && !(disk->last_was_read && disk->is_bursting);
        if (read) {
            start_read(disk);
        } else if (disk->is_bursting) {
            start_destage(disk);
        } else {
            disk->busy_until_nsec = now_nsec;
            return;
        }
        disk->last_was_read = read;
    }
}

/* From half the mean to one and a half times it. */
static uint64_t draw_nsec(struct disk *disk, uint64_t mean_usec)
{
    disk->random = disk->random * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return mean_usec * (NSEC_PER_USEC / 2 + (disk->random >> 33) % NSEC_PER_USEC);
}

/* The disk's own clock stands still during a pause. */
static uint64_t own_time(struct disk *disk, uint64_t now_nsec)
{
    if (now_nsec >= disk->pause_end_nsec) {
        disk->paused_nsec += disk->pause_end_nsec - disk->pause_start_nsec;
        disk->pause_start_nsec = now_nsec + draw_nsec(disk, disk->params.pause_every_usec);
        disk->pause_end_nsec = disk->pause_start_nsec;
        if (disk->params.pause_every_usec > 0)
            disk->pause_end_nsec += draw_nsec(disk, disk->params.pause_usec);
    }
    return MIN(now_nsec, disk->pause_start_nsec) - disk->paused_nsec;
}

/* A write that carries on from a recent one in its zone, as WAL's do, leaves no garbage. */
static double collect_garbage(struct disk *disk, const struct disk_request *write, uint64_t at_nsec)
{
    const struct disk_params *params = &disk->params;
    uint64_t *end = &disk->zone_ends[write->offset / ZONE_BYTES % DISK_ZONES];
    double collected = (double)(at_nsec - disk->collected_nsec) / (double)NSEC_PER_SEC *
                       (double)params->collected_bytes_per_second;
    double garbage = MAX(0, disk->garbage_bytes - collected);

    if (*end - write->offset > REWRITTEN_BYTES)
        garbage += (double)write->bytes;
    *end = write->offset + write->bytes;
    disk->collected_nsec = at_nsec;
    disk->garbage_bytes = MIN(garbage, (double)params->spare_bytes);

    double fullness = disk->garbage_bytes / (double)params->spare_bytes;
    return 1 + (double)(params->slowdown - 1) * fullness * fullness;
}

static void queue_up(struct disk *disk, struct disk_request *request, uint64_t now_nsec)
{
    uint64_t start_nsec = MAX(disk->busy_until_nsec, now_nsec);
    uint64_t nsec = MAX(NSEC_PER_SEC / disk->params.iops, transfer_nsec(disk, request->bytes));

    if (disk->params.kind == DISK_SSD && request->is_write)
        nsec = (uint64_t)((double)nsec * collect_garbage(disk, request, start_nsec));
    disk->busy_until_nsec = start_nsec + nsec;
    serve(disk, request, disk->busy_until_nsec);
}

static void accept(struct disk *disk, struct disk_request *request, uint64_t now_nsec)
{
    if (request->is_discard) {
        serve(disk, request, now_nsec + disk->params.discard_usec * NSEC_PER_USEC);
        return;
    }
    switch (request->is_flush && !disk->params.is_volatile ? DISK_INSTANT : disk->params.kind) {
    case DISK_INSTANT:
        serve(disk, request, now_nsec);
        break;
    case DISK_CLOUD:
    case DISK_SSD:
        queue_up(disk, request, now_nsec);
        break;
    case DISK_RAID:
        run_arm(disk, now_nsec);
        STAILQ_INSERT_TAIL(request->is_write || request->is_flush ? &disk->writes : &disk->reads,
                           request, link);
        admit_writes(disk, now_nsec);
        run_arm(disk, now_nsec);
        break;
    }
}

void disk_submit(struct disk *disk, struct disk_request *request, uint64_t now_nsec)
{
    accept(disk, request, own_time(disk, now_nsec));
}

/* After a change of model, what the RAID had queued starts again under the new one. */
static void resubmit(struct disk *disk, struct disk_queue *queue, uint64_t now_nsec)
{
    for (struct disk_request *request; (request = STAILQ_FIRST(queue));) {
        STAILQ_REMOVE_HEAD(queue, link);
        accept(disk, request, now_nsec);
    }
}

struct disk_request *disk_take_due(struct disk *disk, uint64_t now_nsec)
{
    now_nsec = own_time(disk, now_nsec);
    if (disk->params.kind != DISK_RAID) {
        resubmit(disk, &disk->reads, now_nsec);
        resubmit(disk, &disk->writes, now_nsec);
    }
    run_arm(disk, now_nsec);

    struct disk_request *request = STAILQ_FIRST(&disk->served);
    if (!request || request->due_nsec > now_nsec)
        return NULL;
    STAILQ_REMOVE_HEAD(&disk->served, link);
    return request;
}

uint64_t disk_next_event_nsec(const struct disk *disk)
{
    uint64_t next = DISK_NEVER;
    if (!STAILQ_EMPTY(&disk->served))
        next = STAILQ_FIRST(&disk->served)->due_nsec;
    if (!STAILQ_EMPTY(&disk->reads) || !STAILQ_EMPTY(&disk->writes))
        next = MIN(next, disk->busy_until_nsec);
    if (next == DISK_NEVER)
        return next;

    next += disk->paused_nsec;
    return next > disk->pause_start_nsec ? next + (disk->pause_end_nsec - disk->pause_start_nsec)
                                         : next;
}

struct disk_request *disk_abandon(struct disk *disk)
{
    struct disk_queue *queue = !STAILQ_EMPTY(&disk->reads)    ? &disk->reads
                               : !STAILQ_EMPTY(&disk->writes) ? &disk->writes
                                                              : &disk->served;
    struct disk_request *request = STAILQ_FIRST(queue);
    if (request)
        STAILQ_REMOVE_HEAD(queue, link);
    return request;
}
