/* Reads and changes the probes' maps, and translates between their types and the daemon's. */
#include <string.h>
#include <sys/param.h>
#include <sys/sysmacros.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "probes_private.h"
#include "processes.h"

_Static_assert(BLOCK_BYTES == 1 << PROBE_BLOCK_SHIFT && CHUNK_BYTES == 1 << PROBE_CHUNK_SHIFT &&
                   FAR_BYTES == PROBE_FAR_BYTES &&
                   RELATIVE_PATH_BYTES == PROBE_PATH_DEPTH * PROBE_NAME_BYTES &&
                   BUCKETS == PROBE_BUCKETS && PROCESS_NAME_BYTES == PROBE_COMM_BYTES &&
                   (int)DEED_WRITE == PROBE_DID_WRITE && (int)DEED_DIRTY == PROBE_DID_DIRTY,
               "the core and the probes must agree");

#define KERNEL_MINOR_BITS 20

/* Removing an entry races with its file being dirtied, so it is done only where that is rare. */
#define CLEAN_FILE_USEC (60 * USEC_PER_SEC)

/* With noauto_da_alloc no close() shows. A checkpoint closes the file within this time. */
#define EMPTIED_USEC (USEC_PER_SEC * 86400 * 2)

/* Calls that are asleep miss their fexit when another program attaches to the same function. */
#define DOUBTFUL_FLUSH_USEC (20 * USEC_PER_MSEC)

#define BATCH_ENTRIES 1024U

static uint32_t kernel_device(uint64_t device)
{
    return major(device) << KERNEL_MINOR_BITS | minor(device);
}

static dev_t user_device(uint32_t device)
{
    return makedev(device >> KERNEL_MINOR_BITS, device & ((1U << KERNEL_MINOR_BITS) - 1));
}

static struct probe_key key_of(struct file_id id)
{
    return (struct probe_key){.inode = id.inode, .device = kernel_device(id.device)};
}

static struct file_id id_of(struct probe_key key)
{
    return (struct file_id){user_device(key.device), key.inode};
}

static struct tally tally_of(struct probe_latency latency)
{
    return (struct tally){latency.count, latency.bytes, latency.total_nsec / 1000};
}

static struct histogram histogram_of(const __u64 buckets[PROBE_BUCKETS])
{
    struct histogram histogram;
    memcpy(histogram.counts, buckets, sizeof(histogram.counts));
    return histogram;
}

enum dump_mode {
    MAP_KEEP,
    MAP_EMPTY
};

/* Adds the map to an array, each element a key and then, from the next whole word, its value. */
static void *map_dump(const struct bpf_map *map, enum dump_mode mode, void *array, size_t *count)
{
    size_t key_bytes = bpf_map__key_size(map), value_bytes = bpf_map__value_size(map);
    size_t value_offset = roundup(key_bytes, sizeof(uint64_t)), bytes = value_offset + value_bytes;
    CLEANUP(free_memory) char *keys = must(malloc(BATCH_ENTRIES * (key_bytes + value_bytes)));
    char *values = keys + BATCH_ENTRIES * key_bytes, *entries = array;
    __auto_type fetch = mode == MAP_KEEP ? bpf_map_lookup_batch : bpf_map_lookup_and_delete_batch;
    uint32_t position;

    for (void *from = NULL;; from = &position) {
        uint32_t got = BATCH_ENTRIES;
        int r = fetch(bpf_map__fd(map), from, &position, keys, values, &got, NULL);

        for (size_t i = 0; (r == 0 || r == -ENOENT) && i < got; i++) {
            entries = grow(entries, *count, bytes);
            char *entry = entries + (*count)++ * bytes;
            memcpy(entry, keys + i * key_bytes, key_bytes);
            memcpy(entry + value_offset, values + i * value_bytes, value_bytes);
        }
        if (r < 0)
            return entries;
    }
}

int probes_watch_directory(struct probes *probes, struct file_id watch, bool is_wal)
{
    struct probe_key key = key_of(watch);
    struct probe_watch value = {.is_wal = is_wal};
    return probes ? bpf_map_update_elem(MAP(probes, watches), &key, &value, BPF_ANY) : 0;
}

void probes_unwatch_directory(struct probes *probes, struct file_id watch)
{
    struct probe_key key = key_of(watch);
    if (probes)
        bpf_map_delete_elem(MAP(probes, watches), &key);
}

int probes_watch_disk(struct probes *probes, dev_t disk)
{
    uint32_t key = kernel_device(disk);
    struct probe_device value = {0};
    int r = probes ? bpf_map_update_elem(MAP(probes, devices), &key, &value, BPF_NOEXIST) : 0;
    return r == -EEXIST ? 0 : r;
}

void probes_unwatch_disk(struct probes *probes, dev_t disk)
{
    uint32_t key = kernel_device(disk);
    if (probes)
        bpf_map_delete_elem(MAP(probes, devices), &key);
}

void probes_replace_checkpointer(struct probes *probes, pid_t old, pid_t fresh)
{
    if (!probes || old == fresh)
        return;
    bpf_map_delete_elem(MAP(probes, checkpointers), &old);
    if (fresh)
        bpf_map_update_elem(MAP(probes, checkpointers), &fresh, &(uint8_t){1}, BPF_ANY);
}

static uint64_t jiffy_usec(void)
{
    struct timespec jiffy;

    clock_getres(CLOCK_MONOTONIC_COARSE, &jiffy);
    return (uint64_t)jiffy.tv_nsec / 1000;
}

struct watch_counters probes_read_watch(struct probes *probes, struct file_id watch)
{
    struct probe_key key = key_of(watch);
    struct probe_watch value = {0};

    bpf_map_lookup_elem(MAP(probes, watches), &key, &value);
    return (struct watch_counters){tally_of(value.writeback), tally_of(value.flush),
                                   value.lost_bytes, value.throttled_jiffies * jiffy_usec(),
                                   histogram_of(value.flush_buckets)};
}

void probes_read_disk(struct probes *probes, dev_t disk, struct disk_counters *counters)
{
    uint32_t key = kernel_device(disk);
    struct probe_device value = {0};

    bpf_map_lookup_elem(MAP(probes, devices), &key, &value);
    counters->reads = tally_of(value.io[0]);
    counters->writes = tally_of(value.io[1]);
    counters->cache_flushes = tally_of(value.cache_flushes);
    counters->traffic = (struct work){value.seeks, value.io[0].bytes + value.io[1].bytes,
                                      value.near_seeks, value.gap_bytes, value.streamed_bytes};
}

void probes_read_disk_histograms(struct probes *probes, dev_t disk, struct histogram *reads,
                                 struct histogram *writes)
{
    uint32_t key = kernel_device(disk);
    struct probe_device value = {0};

    bpf_map_lookup_elem(MAP(probes, devices), &key, &value);
    *reads = histogram_of(value.buckets[0]);
    *writes = histogram_of(value.buckets[1]);
}

/* A batch stops at a key that is not there. */
static void delete_keys(int map, struct probe_key *keys, uint32_t count)
{
    for (uint32_t next = 0, done; next < count; next += done + 1) {
        done = count - next;
        if (bpf_map_delete_batch(map, &keys[next], &done, NULL) != -ENOENT)
            return;
    }
}

void probes_forget_chunks(struct probes *probes, struct file_id file, enum marks marks,
                          const uint32_t *chunks, size_t count)
{
    CLEANUP(free_memory) struct probe_key *keys = must(calloc(count + 1, sizeof(*keys)));

    for (size_t i = 0; i < count; i++) {
        keys[i] = key_of(file);
        keys[i].chunk = chunks[i] | (marks == MARKS_NEW ? PROBE_NEW_CHUNK : 0);
    }
    delete_keys(MAP(probes, first_chunks), keys, (uint32_t)count);
    if (probes->bpf->bss->has_more_chunks)
        delete_keys(MAP(probes, more_chunks), keys, (uint32_t)count);
}

/* Its chunks go at the next probes_read_dirty(), which finds that they have no file. */
void probes_forget_file(struct probes *probes, struct file_id file, uint32_t generation)
{
    struct probe_key key = key_of(file);
    struct probe_file value;

    if (bpf_map_lookup_elem(MAP(probes, files), &key, &value) == 0 &&
        value.generation == generation)
        bpf_map_delete_elem(MAP(probes, files), &key);
}

bool probes_saw_emptied(struct probes *probes, struct file_id file)
{
    struct probe_key key = key_of(file);
    uint64_t nsec;

    return probes && bpf_map_lookup_elem(MAP(probes, emptied), &key, &nsec) == 0 &&
           nsec / 1000 + EMPTIED_USEC > now_usec();
}

static uint32_t index_of(const struct probe_key *key)
{
    return key->chunk & ~PROBE_NEW_CHUNK;
}

static enum marks marks_of(const struct probe_key *key)
{
    return key->chunk & PROBE_NEW_CHUNK ? MARKS_NEW : MARKS_ALLOCATED;
}

static int compare_entries(const void *left, const void *right)
{
    const struct probe_key *a = left, *b = right;

    if (a->inode != b->inode || a->device != b->device)
        return file_id_compare(id_of(*a), id_of(*b));
    return (index_of(a) > index_of(b)) - (index_of(a) < index_of(b));
}

struct chunk_entry {
    struct probe_key key;
    uint64_t blocks;
};

struct file_entry {
    struct probe_key key;
    struct probe_file file;
};

static struct dirty_file describe(const struct file_entry *entry, struct dirty_chunk *chunks)
{
    struct dirty_file file = {.id = id_of(entry->key),
                              .watch_inode = entry->file.watch_inode,
                              .generation = entry->file.generation,
                              .process = entry->file.process,
                              .age_usec = entry->file.age_jiffies * jiffy_usec() + now_usec() -
                                          entry->file.dirtied_nsec / 1000,
                              .chunks = chunks};
    size_t length = 0;

    for (uint64_t depth = entry->file.depth; depth-- > 0;)
        length +=
            (size_t)snprintf(file.path + length, sizeof(file.path) - length, "%.*s%s",
                             PROBE_NAME_BYTES - 1, entry->file.names[depth], depth ? "/" : "");
    return file;
}

static struct chunk_entry *dump_chunks(struct probes *probes, size_t *count)
{
    struct chunk_entry *chunks = map_dump(probes->bpf->maps.first_chunks, MAP_KEEP, NULL, count);
    size_t first_count = *count;

    /* Cleared first, so that a chunk added meanwhile sets it again. */
    if (__atomic_exchange_n(&probes->bpf->bss->has_more_chunks, false, __ATOMIC_SEQ_CST))
        chunks = map_dump(probes->bpf->maps.more_chunks, MAP_KEEP, chunks, count);
    if (*count > first_count)
        probes->bpf->bss->has_more_chunks = true;
    if (chunks)
        qsort(chunks, *count, sizeof(*chunks), compare_entries);
    return chunks;
}

static void add_chunk(struct dirty_file *file, struct chunk_entry entry)
{
    uint32_t index = index_of(&entry.key);

    if (!entry.blocks)
        return;
    if (file->chunk_count == 0 || file->chunks[file->chunk_count - 1].index != index)
        file->chunks[file->chunk_count++] = (struct dirty_chunk){.index = index};

    struct dirty_chunk *chunk = &file->chunks[file->chunk_count - 1];
    chunk->blocks |= entry.blocks;
    if (marks_of(&entry.key) == MARKS_NEW)
        chunk->new_blocks |= entry.blocks;
}

struct dirty_set probes_read_dirty(struct probes *probes)
{
    size_t count = 0, kept = 0;
    CLEANUP(free_memory) struct chunk_entry *chunks = dump_chunks(probes, &count);
    struct dirty_set set = {.chunks = must(calloc(count + 1, sizeof(*set.chunks)))};

    for (size_t i = 0; i < count;) {
        /* A file is entered before its chunks, so a chunk with no file is a forgotten one's. */
        struct file_entry entry = {.key = key_of(id_of(chunks[i].key))};
        bool is_known = bpf_map_lookup_elem(MAP(probes, files), &entry.key, &entry.file) == 0;
        struct dirty_file file = describe(&entry, &set.chunks[kept]);

        for (; i < count && file_id_compare(id_of(chunks[i].key), file.id) == 0; i++)
            if (is_known)
                add_chunk(&file, chunks[i]);
            else
                probes_forget_chunks(probes, file.id, marks_of(&chunks[i].key),
                                     &(uint32_t){index_of(&chunks[i].key)}, 1);

        kept += file.chunk_count;
        if (file.chunk_count > 0) {
            set.files = grow(set.files, set.file_count, sizeof(file));
            set.files[set.file_count++] = file;
        }
    }
    return set;
}

static int compare_with_file(const void *id, const void *file)
{
    return file_id_compare(*(const struct file_id *)id, ((const struct dirty_file *)file)->id);
}

void probes_prune_files(struct probes *probes, const struct dirty_set *dirty)
{
    size_t count = 0;
    CLEANUP(free_memory)
    struct file_entry *files = map_dump(probes->bpf->maps.files, MAP_KEEP, NULL, &count);
    uint64_t now = now_usec();

    for (size_t i = 0; i < count; i++) {
        struct file_id id = id_of(files[i].key);
        if (files[i].file.dirtied_nsec / 1000 + CLEAN_FILE_USEC < now &&
            !(dirty->files && bsearch(&id, dirty->files, dirty->file_count, sizeof(*dirty->files),
                                      compare_with_file)))
            probes_forget_file(probes, id, files[i].file.generation);
    }
}

void dirty_set_free(struct dirty_set *set)
{
    free(set->files);
    free(set->chunks);
    *set = (struct dirty_set){0};
}

void probes_visit_in_flight(struct probes *probes,
                            bool (*visit)(const struct io_in_flight *io, void *context),
                            void *context)
{
    size_t count = 0;
    CLEANUP(free_memory) struct {
        uint64_t address;
        struct probe_io io;
    } *entries = map_dump(probes->bpf->maps.in_flight, MAP_KEEP, NULL, &count);
    uint64_t now = now_usec();

    for (size_t i = 0; i < count; i++) {
        const struct probe_io *raw = &entries[i].io;
        uint64_t start = raw->start_nsec / 1000;
        struct io_in_flight io = {user_device(raw->disk), id_of(raw->watch), raw->is_write != 0,
                                  raw->bytes, now > start ? now - start : 0};
        if (!visit(&io, context))
            bpf_map_delete_elem(MAP(probes, in_flight), &entries[i].address);
    }
}

struct running_flush *probes_read_flushes(struct probes *probes, size_t *count)
{
    *count = 0;
    CLEANUP(free_memory) struct {
        uint32_t thread;
        struct probe_flush flush;
    } *entries = map_dump(probes->bpf->maps.flushes, MAP_KEEP, NULL, count);
    struct running_flush *flushes = must(calloc(*count + 1, sizeof(*flushes)));
    uint64_t now = now_usec();

    for (size_t i = 0; i < *count; i++) {
        const struct probe_flush *flush = &entries[i].flush;
        uint64_t end = flush->woken_nsec ? flush->woken_nsec / 1000 : now;
        if (probes->timer == TIMER_ENTRY_POINTS &&
            now > flush->start_nsec / 1000 + DOUBTFUL_FLUSH_USEC &&
            thread_is_idle_or_gone((pid_t)entries[i].thread)) {
            bpf_map_delete_elem(MAP(probes, flushes), &entries[i].thread);
            end = 0;
        }
        flushes[i] =
            (struct running_flush){id_of(flush->watch), end - MIN(end, flush->start_nsec / 1000)};
    }
    return flushes;
}

struct sender *probes_take_senders(struct probes *probes, size_t *count)
{
    *count = 0;
    CLEANUP(free_memory) struct {
        struct probe_sender_key key;
        struct probe_sender value;
    } *entries = map_dump(probes->bpf->maps.senders, MAP_EMPTY, NULL, count);
    struct sender *senders = must(calloc(*count + 1, sizeof(*senders)));

    for (size_t i = 0; i < *count; i++) {
        const struct probe_sender_key *key = &entries[i].key;
        const struct probe_sender *value = &entries[i].value;
        senders[i] = (struct sender){.disk = user_device(key->disk),
                                     .process = (pid_t)key->process,
                                     .deed = (enum deed)key->deed,
                                     .watch = id_of(key->watch),
                                     .work = work_scattered(value->count, value->bytes)};
        memcpy(senders[i].name, value->name, PROCESS_NAME_BYTES - 1);
    }
    return senders;
}

static struct file_event *take_events(const struct bpf_map *map, size_t *count)
{
    CLEANUP(free_memory) struct {
        struct probe_key key;
        struct probe_event event;
    } *entries = map_dump(map, MAP_EMPTY, NULL, count);
    struct file_event *events = must(calloc(*count + 1, sizeof(*events)));

    for (size_t i = 0; i < *count; i++) {
        const struct probe_event *event = &entries[i].event;
        events[i] =
            (struct file_event){describe(&(struct file_entry){entries[i].key, event->file}, NULL),
                                event->nsec / 1000, (int)event->error};
    }
    return events;
}

struct file_event *probes_take_fsyncs(struct probes *probes, size_t *count)
{
    *count = 0;
    return probes ? take_events(probes->bpf->maps.fsyncs, count) : NULL;
}

struct file_event *probes_take_losses(struct probes *probes, size_t *count)
{
    *count = 0;
    if (!probes || !__atomic_exchange_n(&probes->bpf->bss->has_losses, false, __ATOMIC_SEQ_CST))
        return NULL;
    return take_events(probes->bpf->maps.losses, count);
}
