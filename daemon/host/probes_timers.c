/* Attaches one of the ways to time flushes. */
#include <string.h>

#include "base/cleanup.h"
#include "probes_private.h"

#ifdef __aarch64__
#define ENTRY_POINT "__arm64_sys_"
#else
#define ENTRY_POINT "__x64_sys_"
#endif

struct programs {
    struct bpf_program *all[TIMER_PROGRAMS + 1];
};

/* An end's comes first, so that no flush is seen to begin and never to end. */
static struct programs programs_of(const struct probes *probes, enum flush_timer timer)
{
    const struct probes_bpf *main = probes->bpf, *apart = probes->entry_points;

    if (timer == TIMER_EXT4)
        return (struct programs){{main->progs.on_ext4_synced, main->progs.on_ext4_sync}};
    if (timer == TIMER_SCHEDULER)
        return (struct programs){
            {main->progs.on_switch, main->progs.on_xfs_call, main->progs.on_ext4_call}};
    if (timer == TIMER_ENTRY_POINTS && apart)
        return (struct programs){{apart->progs.after_fsync, apart->progs.after_fdatasync,
                                  apart->progs.after_pwrite64, apart->progs.before_fsync,
                                  apart->progs.before_fdatasync, apart->progs.before_pwrite64}};
    return (struct programs){0};
}

void timers_hold_back(struct probes *probes)
{
    for (enum flush_timer timer = TIMER_NONE; timer < TIMERS; timer++) {
        struct programs programs = programs_of(probes, timer);
        for (struct bpf_program **each = programs.all; *each; each++)
            bpf_program__set_autoattach(*each, false);
    }
}

static int load_entry_points(struct probes *probes)
{
    struct bpf_map *map;
    int r = 0;

    if (!(probes->entry_points = probes_open_object()))
        return -errno;
    bpf_object__for_each_map (map, probes->entry_points->obj)
        if (r == 0 && !bpf_map__is_internal(map))
            r = bpf_map__reuse_fd(
                map, bpf_object__find_map_fd_by_name(probes->bpf->obj, bpf_map__name(map)));

    struct programs programs = programs_of(probes, TIMER_ENTRY_POINTS);
    for (struct bpf_program **each = programs.all; r == 0 && *each; each++) {
        char target[64];
        snprintf(target, sizeof(target), ENTRY_POINT "%s",
                 strchr(bpf_program__name(*each), '_') + 1);
        bpf_program__set_autoload(*each, true);
        r = bpf_program__set_attach_target(*each, 0, target);
    }
    return r < 0 ? r : probes_bpf__load(probes->entry_points);
}

void timers_load_entry_points(struct probes *probes)
{
    if (!probes->timer_fails[TIMER_ENTRY_POINTS])
        probes->timer_fails[TIMER_ENTRY_POINTS] = load_entry_points(probes) < 0;
}

static void detach(struct probes *probes)
{
    for (size_t i = LENGTH(probes->timer_links); i-- > 0;) {
        bpf_link__destroy(probes->timer_links[i]);
        probes->timer_links[i] = NULL;
    }
    for (uint32_t thread; bpf_map_get_next_key(MAP(probes, flushes), NULL, &thread) == 0;)
        if (bpf_map_delete_elem(MAP(probes, flushes), &thread) < 0)
            break;
    probes->timer = TIMER_NONE;
}

/* A filesystem may be a module that is loaded late, so its events are tried again each time. */
static int attach(struct probes *probes, enum flush_timer timer)
{
    struct programs programs = programs_of(probes, timer);

    if (timer != probes->timer)
        detach(probes);
    probes->timer = timer;
    for (size_t i = 0; programs.all[i]; i++)
        if (!probes->timer_links[i] &&
            !(probes->timer_links[i] = bpf_program__attach(programs.all[i])) &&
            !(errno == ENOENT && timer == TIMER_SCHEDULER))
            return -errno;
    return 0;
}

/* A failure is reported once. */
int probes_time_flushes(struct probes *probes, enum flush_timer best)
{
    int r = 0;

    for (enum flush_timer timer = best; timer < TIMERS; timer++) {
        if (probes->timer_fails[timer])
            continue;
        if ((r = attach(probes, timer)) == 0)
            return 0;
        probes->timer_fails[timer] = true;
    }
    detach(probes);
    return r;
}

const char *probes_timer_name(const struct probes *probes)
{
    static const char *const names[TIMERS] = {NULL, "ext4", "fentry", "scheduler"};

    return probes ? names[probes->timer] : NULL;
}
