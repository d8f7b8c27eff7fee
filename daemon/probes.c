#include "probes.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <malloc.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "bpf/maps.h"
#include "cleanup.h"
#include "clock.h"
#include "log.h"
#include "probes.skel.h"

_Static_assert(BLOCK_BYTES == 1 << PROBE_BLOCK_SHIFT && CHUNK_BYTES == 1 << PROBE_CHUNK_SHIFT &&
                   FAR_BYTES == PROBE_FAR_BYTES &&
                   RELATIVE_PATH_BYTES == PROBE_PATH_DEPTH * PROBE_NAME_BYTES,
               "the core and the probes must agree");

#define KERNEL_BTF        "/sys/kernel/btf/vmlinux"
#define KERNEL_MINOR_BITS 20

/* Removing an entry races with its file being dirtied, so it is done only where that is rare. */
#define CLEAN_FILE_USEC (60 * USEC_PER_SEC)

#define BATCH_ENTRIES 1024U

struct probes {
    struct probes_bpf *bpf;
    enum flush_timer timer;
    struct bpf_link *timer_links[2];
};

#define MAP(probes, name) bpf_map__fd((probes)->bpf->maps.name)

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

/* A program for a tracepoint that is not there would fail them all. The self-test reports it. */
static void choose_programs(struct probes_bpf *bpf)
{
    struct btf *btf = btf__load_vmlinux_btf();
    struct bpf_program *program;

    bpf_object__for_each_program (program, bpf->obj) {
        char type[80];
        if (bpf_program__type(program) == BPF_PROG_TYPE_RAW_TRACEPOINT)
            continue;
        snprintf(type, sizeof(type), "btf_trace_%s", basename(bpf_program__section_name(program)));
        if (btf && btf__find_by_name_kind(btf, type, BTF_KIND_TYPEDEF) < 0)
            bpf_program__set_autoload(program, false);
    }
    btf__free(btf);
}

/* The end's comes first, so that no flush is seen to begin and never to end. */
static struct bpf_program *timer_program(const struct probes *probes, enum flush_timer timer,
                                         size_t index)
{
    if (timer == TIMER_EXT4)
        return index ? probes->bpf->progs.on_ext4_sync : probes->bpf->progs.on_ext4_synced;
    return index ? probes->bpf->progs.on_enter : probes->bpf->progs.on_return;
}

int probes_time_flushes(struct probes *probes, enum flush_timer timer)
{
    if (timer == probes->timer)
        return 0;

    for (size_t i = 0; i < LENGTH(probes->timer_links); i++) {
        bpf_link__destroy(probes->timer_links[i]);
        probes->timer_links[i] = NULL;
    }
    for (uint32_t thread; bpf_map_get_next_key(MAP(probes, flushes), NULL, &thread) == 0;)
        if (bpf_map_delete_elem(MAP(probes, flushes), &thread) < 0)
            break;

    probes->timer = timer;
    for (size_t i = 0; timer != TIMER_NONE && i < LENGTH(probes->timer_links); i++)
        if (!(probes->timer_links[i] = bpf_program__attach(timer_program(probes, timer, i))))
            return -errno;
    return 0;
}

static int load(struct probes *probes)
{
    struct probes_bpf *bpf = probes->bpf = probes_bpf__open();
    if (!bpf)
        return -errno;

    bpf->rodata->page_shift = (uint32_t)__builtin_ctz((unsigned)getpagesize());
    bpf->rodata->o_dsync = O_DSYNC;
    bpf->rodata->sys_fsync = SYS_fsync;
    bpf->rodata->sys_fdatasync = SYS_fdatasync;
    bpf->rodata->sys_pwrite = SYS_pwrite64;
    choose_programs(bpf);
    for (enum flush_timer timer = TIMER_EXT4; timer <= TIMER_SYSTEM_CALLS; timer++)
        for (size_t i = 0; i < LENGTH(probes->timer_links); i++)
            bpf_program__set_autoattach(timer_program(probes, timer, i), false);

    int r = probes_bpf__load(bpf);
    return r < 0 ? r : probes_bpf__attach(bpf);
}

char *probes_open(bool verbose, struct probes **out)
{
    if (access(KERNEL_BTF, F_OK) < 0)
        return format_message("this kernel has no BTF (%s); boot one built with "
                              "CONFIG_DEBUG_INFO_BTF, as the distributions' are",
                              KERNEL_BTF);
    if (!verbose)
        libbpf_set_print(NULL);

    struct probes *probes = must(calloc(1, sizeof(*probes)));
    int r = load(probes);
    malloc_trim(0); /* the kernel's BTF took many megabytes */
    if (r == 0) {
        *out = probes;
        return NULL;
    }

    probes_close(probes);
    if (r == -EPERM)
        return format_message("loading them takes CAP_BPF and CAP_PERFMON; run ckptd as its "
                              "service, or as root");
    return format_message("the kernel refused them (%s); they need Linux 6.1 or later, and "
                          "ckptd --verbose shows the details",
                          strerror(-r));
}

void probes_close(struct probes *probes)
{
    if (!probes)
        return;
    probes_time_flushes(probes, TIMER_NONE);
    probes_bpf__destroy(probes->bpf);
    free(probes);
}

int probes_watch_root(struct probes *probes, struct file_id root, bool is_wal)
{
    struct probe_key key = key_of(root);
    struct probe_root value = {.is_wal = is_wal};
    return probes ? bpf_map_update_elem(MAP(probes, roots), &key, &value, BPF_ANY) : 0;
}

void probes_unwatch_root(struct probes *probes, struct file_id root)
{
    struct probe_key key = key_of(root);
    if (probes)
        bpf_map_delete_elem(MAP(probes, roots), &key);
}

int probes_watch_disk(struct probes *probes, dev_t disk)
{
    uint32_t key = kernel_device(disk);
    struct probe_device value = {0};
    return probes ? bpf_map_update_elem(MAP(probes, devices), &key, &value, BPF_ANY) : 0;
}

void probes_unwatch_disk(struct probes *probes, dev_t disk)
{
    uint32_t key = kernel_device(disk);
    if (probes)
        bpf_map_delete_elem(MAP(probes, devices), &key);
}

struct root_counters probes_read_root(struct probes *probes, struct file_id root)
{
    struct probe_key key = key_of(root);
    struct probe_root value = {0};

    bpf_map_lookup_elem(MAP(probes, roots), &key, &value);
    return (struct root_counters){tally_of(value.writeback), tally_of(value.flush),
                                  value.lost_bytes};
}

void probes_read_disk(struct probes *probes, dev_t disk, struct disk_counters *counters)
{
    uint32_t key = kernel_device(disk);
    struct probe_device value = {0};

    bpf_map_lookup_elem(MAP(probes, devices), &key, &value);
    counters->reads = tally_of(value.io[0]);
    counters->writes = tally_of(value.io[1]);
    counters->traffic = (struct work){value.seeks, value.io[0].bytes + value.io[1].bytes,
                                      value.near_seeks, value.gap_bytes, value.streamed_bytes};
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

void probes_forget_chunks(struct probes *probes, struct file_id file, const uint32_t *chunks,
                          size_t count)
{
    CLEANUP(free_memory) struct probe_key *keys = must(calloc(count + 1, sizeof(*keys)));

    for (size_t i = 0; i < count; i++) {
        keys[i] = key_of(file);
        keys[i].chunk = chunks[i];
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

/* Adds the map to an array, each element a key and then its value. Both are whole words. */
static void *dump(const struct bpf_map *map, void *array, size_t *count)
{
    size_t key_bytes = bpf_map__key_size(map), value_bytes = bpf_map__value_size(map);
    CLEANUP(free_memory) char *keys = must(malloc(BATCH_ENTRIES * (key_bytes + value_bytes)));
    char *values = keys + BATCH_ENTRIES * key_bytes, *entries = array;
    uint32_t position;

    for (void *from = NULL;; from = &position) {
        uint32_t got = BATCH_ENTRIES;
        int r = bpf_map_lookup_batch(bpf_map__fd(map), from, &position, keys, values, &got, NULL);

        for (size_t i = 0; (r == 0 || r == -ENOENT) && i < got; i++) {
            entries = grow(entries, *count, key_bytes + value_bytes);
            char *entry = entries + (*count)++ * (key_bytes + value_bytes);
            memcpy(mempcpy(entry, keys + i * key_bytes, key_bytes), values + i * value_bytes,
                   value_bytes);
        }
        if (r < 0)
            return entries;
    }
}

static int compare_entries(const void *left, const void *right)
{
    const struct probe_key *a = left, *b = right;

    if (a->inode != b->inode || a->device != b->device)
        return file_id_compare(id_of(*a), id_of(*b));
    return (a->chunk > b->chunk) - (a->chunk < b->chunk);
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
                              .root_inode = entry->file.root_inode,
                              .generation = entry->file.generation,
                              .chunks = chunks};
    size_t length = 0;

    for (uint32_t depth = entry->file.depth; depth-- > 0;)
        length +=
            (size_t)snprintf(file.path + length, sizeof(file.path) - length, "%.*s%s",
                             PROBE_NAME_BYTES - 1, entry->file.names[depth], depth ? "/" : "");
    return file;
}

static struct chunk_entry *dump_chunks(struct probes *probes, size_t *count)
{
    struct chunk_entry *chunks = dump(probes->bpf->maps.first_chunks, NULL, count);
    size_t first_count = *count;

    /* Cleared first, so that a chunk added meanwhile sets it again. */
    if (__atomic_exchange_n(&probes->bpf->bss->has_more_chunks, false, __ATOMIC_SEQ_CST))
        chunks = dump(probes->bpf->maps.more_chunks, chunks, count);
    if (*count > first_count)
        probes->bpf->bss->has_more_chunks = true;
    if (chunks)
        qsort(chunks, *count, sizeof(*chunks), compare_entries);
    return chunks;
}

static void add_chunk(struct dirty_file *file, struct chunk_entry entry)
{
    if (file->chunk_count > 0 && file->chunks[file->chunk_count - 1].index == entry.key.chunk)
        file->chunks[file->chunk_count - 1].blocks |= entry.blocks;
    else if (entry.blocks)
        file->chunks[file->chunk_count++] = (struct dirty_chunk){entry.blocks, entry.key.chunk};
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
                probes_forget_chunks(probes, file.id, &chunks[i].key.chunk, 1);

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
    CLEANUP(free_memory) struct file_entry *files = dump(probes->bpf->maps.files, NULL, &count);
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
    } *entries = dump(probes->bpf->maps.in_flight, NULL, &count);
    uint64_t now = now_usec();

    for (size_t i = 0; i < count; i++) {
        const struct probe_io *raw = &entries[i].io;
        uint64_t start = raw->start_nsec / 1000;
        struct io_in_flight io = {user_device(raw->disk), id_of(raw->root), raw->is_write != 0,
                                  raw->bytes, now > start ? now - start : 0};
        if (!visit(&io, context))
            bpf_map_delete_elem(MAP(probes, in_flight), &entries[i].address);
    }
}
