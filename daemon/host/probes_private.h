/* What probes.c, probes_maps.c, probes_timers.c and selftest.c share. */
#pragma once

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "bpf/maps.h"
#include "probes.h"
#include "probes.skel.h"

#define EXT4_PROGRAMS  7
#define TIMER_PROGRAMS 6

struct probes {
    struct probes_bpf *bpf;
    struct probes_bpf *entry_points; /* the same maps with the fentry programs, or NULL */
    enum proof proofs[SIGNALS];
    enum flush_timer timer;
    bool timer_fails[TIMERS];
    struct bpf_link *timer_links[TIMER_PROGRAMS];
    struct bpf_link *ext4_links[EXT4_PROGRAMS];
};

/* With its constants set, and no program chosen. */
struct probes_bpf *probes_open_object(void);

/* Keeps the timers' programs from being attached with the rest of the main object. */
void timers_hold_back(struct probes *probes);

/* Apart from the main object, so that a kernel that refuses them still has the rest. */
void timers_load_entry_points(struct probes *probes);

#define MAP(probes, name) bpf_map__fd((probes)->bpf->maps.name)
