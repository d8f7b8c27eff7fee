/* Loads and attaches the probes. */
#include "probes.h"

#include <bpf/btf.h>
#include <fcntl.h>
#include <malloc.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "flusher.h"
#include "log.h"
#include "probes_private.h"

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"
#define LOCKDOWN   "/sys/kernel/security/lockdown"

/* The event loop reads them all at once, and must still answer a checkpointer in time. */
#define MAX_CHUNKS 524288

/* Of a tracepoint, whose arguments differ between kernels. Negative if it has none of that name. */
static int argument_index(const struct btf *btf, const char *function, const char *argument)
{
    int id = btf__find_by_name_kind(btf, function, BTF_KIND_FUNC);
    if (id < 0)
        return -1;

    const struct btf_type *prototype = btf__type_by_id(btf, btf__type_by_id(btf, (__u32)id)->type);
    for (int i = 1; i < btf_vlen(prototype); i++)
        if (strcmp(btf__name_by_offset(btf, btf_params(prototype)[i].name_off), argument) == 0)
            return i - 1;
    return -1;
}

/* Negative if the kernel has no such tracepoint. */
static int argument_count(const struct btf *btf, const char *tracepoint)
{
    CLEANUP(free_memory) char *name = format_message("btf_trace_%s", tracepoint);
    int id = btf__find_by_name_kind(btf, name, BTF_KIND_TYPEDEF);
    if (id < 0)
        return -1;

    const struct btf_type *pointer = btf__type_by_id(btf, btf__type_by_id(btf, (__u32)id)->type);
    return btf_vlen(btf__type_by_id(btf, pointer->type)) - 1;
}

/* Those may be in a module, and so not in the kernel's own BTF. */
static bool is_of_filesystem(const char *tracepoint)
{
    return strstr(tracepoint, "ext4_") || strstr(tracepoint, "xfs_");
}

static bool has_struct(const struct btf *btf, const char *name)
{
    return btf__find_by_name_kind(btf, name, BTF_KIND_STRUCT) >= 0;
}

/*
 * By what the kernel has, since a version number says nothing of backports. A program for a
 * tracepoint that is not there would fail them all. The self-test reports what is then missing.
 */
static void fit_to_kernel(struct probes *probes, const struct btf *btf)
{
    struct probes_bpf *bpf = probes->bpf;
    struct bpf_program *program;
    struct bpf_map *map;

    timers_hold_back(probes);
    bpf_object__for_each_program (program, bpf->obj) {
        const char *section = bpf_program__section_name(program);
        if (bpf_program__type(program) == BPF_PROG_TYPE_RAW_TRACEPOINT ||
            bpf_program__expected_attach_type(program) == BPF_TRACE_RAW_TP)
            bpf_program__set_autoload(program, is_of_filesystem(basename(section)) ||
                                                   argument_count(btf, basename(section)) >= 0);
    }

    int queue_arguments = argument_count(btf, "block_bio_queue");
    bpf_program__set_autoload(bpf->progs.on_queue, queue_arguments == 1);
    bpf_program__set_autoload(bpf->progs.on_named_queue, queue_arguments == 2);

    int pause = argument_index(btf, "__bpf_trace_balance_dirty_pages", "pause");
    bpf_program__set_autoload(bpf->progs.on_throttle, pause >= 0);
    bpf->rodata->pause_argument = (uint32_t)pause;

    /* Without that allocator, a probe that adds an entry could deadlock, and the kernel warns. */
    if (!has_struct(btf, "bpf_mem_alloc"))
        bpf_object__for_each_map (map, bpf->obj)
            bpf_map__set_map_flags(map, bpf_map__map_flags(map) & ~(uint32_t)BPF_F_NO_PREALLOC);

    /* Without that, detaching fexit from a call that is asleep crashes the kernel. */
    probes->timer_fails[TIMER_ENTRY_POINTS] = !has_struct(btf, "bpf_tramp_image");
}

enum proof probes_proof(const struct probes *probes, enum signal signal)
{
    return probes ? probes->proofs[signal] : PROOF_MISSING;
}

/* Those that end a state come before those that begin it. */
static struct bpf_program *ext4_program(const struct probes *probes, size_t index)
{
    const struct probes_bpf *bpf = probes->bpf;
    struct bpf_program *const programs[EXT4_PROGRAMS] = {
        bpf->progs.on_ext4_written, bpf->progs.on_ext4_attempt, bpf->progs.on_ext4_removal,
        bpf->progs.on_ext4_mapped,  bpf->progs.on_ext4_close,   bpf->progs.on_ext4_free,
        bpf->progs.on_ext4_truncate};

    return programs[index];
}

int probes_watch_ext4(struct probes *probes)
{
    for (size_t i = 0; probes && i < EXT4_PROGRAMS; i++) {
        struct bpf_program *program = ext4_program(probes, i);
        struct bpf_link **link = &probes->ext4_links[i];

        *link = *link ?: bpf_program__attach(program);
        if (!*link && program == probes->bpf->progs.on_ext4_attempt)
            *link = bpf_program__attach_raw_tracepoint(program, "ext4_da_write_folios_start");
        if (!*link)
            return -errno;
    }
    return 0;
}

/* At worst, each page that the machine lets be dirty lies in a chunk of its own. */
static uint32_t chunks_to_hold(void)
{
    return (uint32_t)MIN(MAX(system_flusher().limit_bytes / PAGE_BYTES, PROBE_MORE_CHUNKS),
                         MAX_CHUNKS);
}

struct probes_bpf *probes_open_object(void)
{
    struct probes_bpf *bpf = probes_bpf__open();
    struct bpf_program *program;

    if (!bpf)
        return NULL;
    bpf->rodata->page_shift = (uint32_t)__builtin_ctz((unsigned)getpagesize());
    bpf->rodata->o_dsync = O_DSYNC;
    bpf->rodata->sys_fsync = SYS_fsync;
    bpf->rodata->sys_fdatasync = SYS_fdatasync;
    bpf->rodata->sys_pwrite = SYS_pwrite64;
    bpf_object__for_each_program (program, bpf->obj)
        bpf_program__set_autoload(program, false);
    return bpf;
}

static int load(struct probes *probes)
{
    struct btf *btf = (probes->bpf = probes_open_object()) ? btf__load_vmlinux_btf() : NULL;
    if (!btf)
        return -errno;

    fit_to_kernel(probes, btf);
    btf__free(btf);
    bpf_map__set_max_entries(probes->bpf->maps.more_chunks, chunks_to_hold());
    for (size_t i = 0; i < EXT4_PROGRAMS; i++)
        bpf_program__set_autoattach(ext4_program(probes, i), false);

    int r = probes_bpf__load(probes->bpf);
    if (r < 0)
        return r;
    timers_load_entry_points(probes);
    return probes_bpf__attach(probes->bpf);
}

static bool is_locked_down(void)
{
    char levels[64];

    read_text(AT_FDCWD, LOCKDOWN, levels, sizeof(levels));
    return strstr(levels, "[confidentiality]");
}

char *probes_open(bool verbose, struct probes **out)
{
    if (access(KERNEL_BTF, F_OK) < 0)
        return format_message("this kernel has no BTF (%s); boot one built with "
                              "CONFIG_DEBUG_INFO_BTF, as the distributions' are",
                              KERNEL_BTF);
    if (is_locked_down())
        return format_message("the kernel's lockdown is at the level confidentiality (%s), which "
                              "keeps probes from reading its memory; boot with lockdown=integrity",
                              LOCKDOWN);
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
                              "service, or as root. Before Linux 5.11 it also takes 100 MB of "
                              "locked memory (ulimit -l)");
    return format_message("the kernel refused them (%s); they need Linux 5.10 or later, and "
                          "ckptd --verbose shows the details",
                          strerror(-r));
}

void probes_close(struct probes *probes)
{
    if (!probes)
        return;
    for (size_t i = 0; i < TIMER_PROGRAMS; i++)
        bpf_link__destroy(probes->timer_links[i]);
    for (size_t i = 0; i < EXT4_PROGRAMS; i++)
        bpf_link__destroy(probes->ext4_links[i]);
    probes_bpf__destroy(probes->entry_points);
    probes_bpf__destroy(probes->bpf);
    free(probes);
}
