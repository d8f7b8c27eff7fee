/*
 * A volume is the whole block device under a filesystem: a disk, or what device-mapper or md has
 * made of some. Volumes that lie on the same disks make up one device, and share its capacity.
 */
#pragma once

#include <sys/queue.h>

#include "probes.h"

/* Of a larger stack, only so many are known. */
#define MAX_STACKED 64

struct volume {
    LIST_ENTRY(volume) link;
    dev_t disk;
    char name[DISK_NAME_BYTES];
    dev_t stack[MAX_STACKED]; /* itself, and then all that it lies on */
    bool is_at_bottom[MAX_STACKED];
    size_t stack_count;

    struct disk_statistics statistics;
    bool keeps_statistics;
    struct disk_counters counters; /* at the last reading */
};

LIST_HEAD(volumes, volume);

/* `probes` may be NULL, here and below. */
int volume_open(struct probes *probes, dev_t disk, struct volume **out);

/* The probes go on watching its disk, which another device may have too. */
void volume_close(struct volume *volume);

bool volumes_overlap(const struct volume *a, const struct volume *b);

/* The disk or the array that a volume lies on, through every layer that has just one below it. */
dev_t volume_base(const struct volume *volume);

struct volume *volumes_find(const struct volumes *volumes, dev_t disk);

/* What they have completed since the last call, and what is in flight now. */
struct disk_counters volumes_measure(struct probes *probes, struct volumes *volumes);

/* Since watching began. */
void volumes_read_histograms(struct probes *probes, const struct volumes *volumes,
                             struct histogram *reads, struct histogram *writes);
