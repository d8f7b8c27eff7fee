/* What probes.c and probe_maps.c share. */
#pragma once

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "bpf/maps.h"
#include "probes.h"
#include "probes.skel.h"

struct probes {
    struct probes_bpf *bpf;
    enum flush_timer timer;
    struct bpf_link *timer_links[2];
};

#define MAP(probes, name) bpf_map__fd((probes)->bpf->maps.name)
