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

/* The event loop reads them all at once, and must still answer a checkpointer in time. */
#define MAX_CHUNKS 524288

/* Of a tracepoint, whose arguments differ between kernels. Negative if it has none of that name. */
static int argument_index(const struct btf *btf, const char *function, const char *argument)
{
    int id = btf ? btf__find_by_name_kind(btf, function, BTF_KIND_FUNC) : -1;
    if (id < 0)
        return -1;

    const struct btf_type *prototype = btf__type_by_id(btf, btf__type_by_id(btf, (__u32)id)->type);
    for (int i = 1; i < btf_vlen(prototype); i++)
        if (strcmp(btf__name_by_offset(btf, btf_params(prototype)[i].name_off), argument) == 0)
            return i - 1;
    return -1;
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

    int pause = argument_index(btf, "__bpf_trace_balance_dirty_pages", "pause");
    bpf_program__set_autoload(bpf->progs.on_throttle, pause >= 0);
    bpf->rodata->pause_argument = (uint32_t)pause;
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

enum proof probes_proof(const struct probes *probes, enum signal signal)
{
    return probes ? probes->proofs[signal] : PROOF_MISSING;
}

bool probes_can_time_ext4(const struct probes *probes)
{
    return probes->can_time_ext4;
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
    for (size_t i = 0; probes && i < EXT4_PROGRAMS; i++)
        if (!probes->ext4_links[i] &&
            !(probes->ext4_links[i] = bpf_program__attach(ext4_program(probes, i))))
            return -errno;
    return 0;
}

/* At worst, each page that the machine lets be dirty lies in a chunk of its own. */
static uint32_t chunks_to_hold(void)
{
    return (uint32_t)MIN(MAX(system_flusher().limit_bytes / PAGE_BYTES, PROBE_MORE_CHUNKS),
                         MAX_CHUNKS);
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
    bpf_map__set_max_entries(bpf->maps.more_chunks, chunks_to_hold());
    choose_programs(bpf);
    for (enum flush_timer timer = TIMER_EXT4; timer <= TIMER_SYSTEM_CALLS; timer++)
        for (size_t i = 0; i < LENGTH(probes->timer_links); i++)
            bpf_program__set_autoattach(timer_program(probes, timer, i), false);
    for (size_t i = 0; i < EXT4_PROGRAMS; i++)
        bpf_program__set_autoattach(ext4_program(probes, i), false);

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
    for (size_t i = 0; i < EXT4_PROGRAMS; i++)
        bpf_link__destroy(probes->ext4_links[i]);
    probes_bpf__destroy(probes->bpf);
    free(probes);
}
