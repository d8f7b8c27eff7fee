/* What probes.c, probes_maps.c and selftest.c share. */
#pragma once

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "bpf/maps.h"
#include "probes.h"
#include "probes.skel.h"

#define EXT4_PROGRAMS 7

struct probes {
    struct probes_bpf *bpf;
    enum proof proofs[SIGNALS];
    bool can_time_ext4;
    enum flush_timer timer;
    struct bpf_link *timer_links[2];
    struct bpf_link *ext4_links[EXT4_PROGRAMS];
};

#define MAP(probes, name) bpf_map__fd((probes)->bpf->maps.name)
